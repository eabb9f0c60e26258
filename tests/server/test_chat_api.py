import json
import threading
from concurrent.futures import ThreadPoolExecutor

from typer.testing import CliRunner

from tests.lifecycle.test_privacy import stored
from tests.upstream import PATIENCE, RULE, chat_reply, eventually, history, size_of, sse
from trimtab.cli import app


def say(server, text, session="s", **fields):
    return server.http.post(f"/chat/{session}", json={"user_message": text, **fields})


def contents(server, session="s"):
    return [message["content"] for message in server.http.get(f"/chat/{session}").json()["messages"]]


def events(response):
    return [json.loads(line[5:]) for line in response.text.split("\n") if line]


def test_the_history_outlives_the_window_and_a_restart(serve, upstream, store):
    upstream.window, said = 1500, []
    for part in (history(20)[:21], history(20)[21:]):
        server = serve(window=1500, settings={"store": store}, model="small")
        for message in part:
            first = {} if said else {"system": "Be brief."}
            assert say(server, message["content"], **first).json()["reply"] == "Noted."
            said += [message["content"], "Noted."]
    assert contents(server) == said
    last = upstream.calls[-1].body
    assert (last["model"], last["messages"][0]["content"]) == ("small", "Be brief.")
    assert len(upstream.calls) == 41 and all(RULE in call.text for call in upstream.calls)
    eventually(lambda: server.http.get("/chat/s").json()["latest"]["outcome"])
    latest = server.http.get("/chat/s").json()["latest"]
    assert (latest["request"], latest["outcome"]["input_tokens"]) == (last, size_of(last))


def test_bad_messages_are_a_400(serve, upstream):
    server = serve()
    for body in ({"user_message": ""}, {"user_message": " \n"}, {}, {"user_message": 3}, {"user_message": "a", "x": 1}):
        assert server.http.post("/chat/s", json=body).status_code == 400
    assert not upstream.calls


def test_any_text_and_a_reply_of_any_length_are_kept_whole(serve, upstream):
    server, upstream.reply = serve(window=100_000), "很长的回答。\0" * 5000
    assert server.http.post("/chat/会话", content=rb'{"user_message": "half \ud83d"}').status_code == 200
    assert say(server, "再来", "会话").status_code == 200
    assert upstream.calls[1].body["messages"][1]["content"] == upstream.reply


def test_a_stream_gives_the_text_and_then_the_answer(serve, upstream):
    server, upstream.reply = serve(), "你好，世界"
    *deltas, answer = events(say(server, "Hi", stream=True))
    assert "".join(event["delta"] for event in deltas) == answer["reply"] == "你好，世界"
    assert contents(server) == ["Hi", "你好，世界"]


def test_a_turn_that_fails_is_not_part_of_the_history(serve, upstream):
    server = serve()
    say(server, "One")
    upstream.answer_next({"error": {"message": "Slow down"}}, 429, {"retry-after": "3"})
    response = say(server, "Two")
    assert (response.status_code, response.headers["retry-after"]) == (429, "3")
    upstream.stream_next(sse(chat_reply("Hello", 5)[1][0]))
    assert "incomplete_stream" in events(say(server, "Three", stream=True))[-1]["error"]["message"]
    say(server, "Four")
    assert contents(server) == ["One", "Noted.", "Four", "Noted."]


def test_a_redirect_is_an_error_that_names_its_status(serve, upstream):
    upstream.answer_next(chat_reply("Moved.", 5)[0], 308, {"location": upstream.url})
    response = say(serve(), "Hi")
    assert response.status_code == 502 and "308" in response.text


def test_a_crash_has_the_shape_of_every_other_error(serve):
    def redact(text):
        raise RuntimeError(text)

    response = serve(settings={"redact": redact}).http.post("/chat/s/pins", json={"text": "private"})
    assert response.status_code == 500 and "RuntimeError" in response.json()["error"]["message"]
    assert "private" not in response.text


def test_a_client_that_leaves_closes_the_upstream_call(serve, upstream):
    server, closed = serve(), upstream.stream_next(sse(chat_reply("Hello", 5)[1][0]), threading.Event())
    with server.http.stream("POST", "/chat/s", json={"user_message": "Hi", "stream": True}) as response:
        assert b"Hel" in next(response.iter_raw())
    assert closed.wait(PATIENCE)
    assert say(server, "Again").status_code == 200


def test_messages_that_arrive_together_are_all_kept(serve):
    server, texts = serve(), [f"Message {n}" for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert [response.status_code for response in pool.map(lambda text: say(server, text), texts)] == [200] * 8
    assert sorted(contents(server)[::2]) == texts


def test_a_session_goes_on_from_where_it_was_rolled_back_to(serve, tmp_path):
    store = str(tmp_path / "s.db")
    server = serve(settings={"store": store})
    for text in ("One", "Two", "Three"):
        say(server, text)
    result = CliRunner().invoke(app, ["rollback", "1", "--session", "s", "--store", store], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    say(server, "Four")
    assert contents(server) == ["One", "Noted.", "Four", "Noted."]


def test_pin_recall_expand_and_delete(serve, upstream):
    server = serve()
    assert server.http.post("/chat/s/pins", json={"text": "Answer in French."}).json() == {
        "pins": ["Answer in French."]
    }
    say(server, "The gate code is 4471.")
    say(server, "Thanks.")
    assert "Answer in French." in upstream.calls[-1].text
    found = server.http.get("/chat/s/recall", params={"query": "gate code"}).json()["results"][0]
    assert "4471" in server.http.get("/chat/s/expand", params={"handle": found["handle"]}).json()["text"]
    assert server.http.request("DELETE", "/chat/s/pins", json={"text": "Answer in French."}).json() == {"pins": []}
    assert server.http.delete("/chat/s", headers={"authorization": "Bearer other"}).status_code == 404
    assert server.http.delete("/chat/s").status_code == 204
    assert server.http.get("/chat/s").status_code == 404
    say(server, "Who am I?")
    assert upstream.calls[-1].body["messages"] == [{"role": "user", "content": "Who am I?"}]


def test_fit_sends_nothing_and_the_schema_lists_the_endpoints(serve, upstream):
    server = serve()
    fitted = server.http.post("/fit", json={"request": {"messages": history(50)}, "window": 2000}).json()
    assert fitted["report"]["compacted"] and size_of(fitted["request"]) < 2000 and not upstream.calls
    assert {"/chat/{session_id}", "/fit", "/health", "/metrics"} <= server.http.get("/openapi.json").json()[
        "paths"
    ].keys()


def test_the_reply_and_the_system_prompt_are_redacted_before_they_are_kept(serve, upstream):
    upstream.reply = "It is hush77."
    server = serve(settings={"redact": lambda text: text.replace("hush77", "[x]")}, model="m")
    assert say(server, "Which code?", system="The code is hush77.").json()["reply"] == upstream.reply
    assert "hush77" not in stored(server.context)
    assert contents(server) == ["Which code?", "It is [x]."]
