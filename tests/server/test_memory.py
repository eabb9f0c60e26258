ADA = {"X-Trimtab-User": "ada"}


def test_a_user_reads_searches_and_corrects_their_memory(serve, upstream):
    http = serve(window=8000, model="small").http

    def say(text, session):
        assert http.post(f"/chat/{session}", json={"user_message": text}, headers=ADA).is_success
        return upstream.calls[-1].text

    say("I live in Leeds. Find a ferry to Arran.", "a")
    assert "I live in Leeds." in say("Hello.", "b")
    for path in ("/chat/b/recall", "/memory/search"):
        assert "Arran" in http.get(path, params={"query": "ferry"}, headers=ADA).json()["results"][0]["text"]

    assert http.put("/memory/home", json={"text": "York"}, headers=ADA).is_success
    rule = http.post("/memory", json={"text": "Be brief."}, headers=ADA).json()
    assert [record["text"] for record in http.get("/memory", headers=ADA).json()["profile"]] == ["York", "Be brief."]
    assert http.delete(f"/memory/{rule['id']}", headers=ADA).json() == {"erased": 1}
    request = say("Good morning.", "c")
    assert ("York" in request, "Leeds" in request, "brief" in request) == (True, False, False)

    assert http.get("/memory", headers={"X-Trimtab-User": "bob"}).json() == {"profile": [], "records": []}
    assert (http.get("/memory").status_code, http.delete("/memory/nothing", headers=ADA).status_code) == (400, 404)
