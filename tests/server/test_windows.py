from tests.upstream import history


def fit(server, model):
    return server.http.post("/fit", json={"request": {"model": model, "messages": history(0)}})


def test_ollama_names_ignore_case(serve, upstream):
    upstream.pages["/api/ps"] = {"models": [{"name": "qwen3:8b", "context_length": 32768}]}
    assert fit(serve(window=None), "Qwen3:8B").json()["report"]["window"] == 32768
    assert not upstream.calls


def test_an_ollama_cloud_model_has_its_whole_window_and_is_not_loaded(serve, upstream):
    upstream.pages["/api/ps"] = {"models": []}
    upstream.answer_next({"model_info": {"general.architecture": "gptoss", "gptoss.context_length": 131072}})
    assert fit(serve(window=None), "gpt-oss:120b-cloud").json()["report"]["window"] == 131072
    assert [call.path for call in upstream.calls] == ["/api/show"]


def test_a_hosted_qwen_model_is_served_without_a_window(serve, upstream):
    upstream.pages["/compatible-mode/v1/models"] = {"data": [{"id": "qwen-plus"}, {"id": "qwen3-max"}]}
    server = serve("/compatible-mode/v1", window=None)
    response = server.http.post("/v1/chat/completions", json={"model": "qwen3-max", "messages": history(1)})
    assert response.status_code == 200 and upstream.calls[0].path == "/compatible-mode/v1/chat/completions"
