"""A format that shares no field name with the others works everywhere, once it is listed in `WIRES`."""

import json

import pytest

from tests.server.serving import in_thread
from tests.upstream import Upstream, eventually, outcomes
from trimtab import Context, Endpoint, recall_tools
from trimtab.messages import Call, Message, Outcome, Result
from trimtab.wire import WIRES, detect
from trimtab.wire.base import Wire, field
from trimtab.wire.replies.base import Reply

RULE = "Never book the night ferry."


class TelegramReply(Reply):
    @staticmethod
    def owns_whole(response):
        return field(response, "said") is not None

    owns_event = owns_whole

    def read_whole(self, response):
        self.add_text(response["said"])
        if "read" in response:
            self.usage, self.ended = Outcome(response["read"]), True

    read_event = read_whole


class Telegram(Wire):
    name, path, reply = "telegram", "telegrams", TelegramReply
    history_key, max_tokens_keys = "lines", ("longest",)
    own_headers = {"telegram-edition": "1"}  # noqa: RUF012

    def key_header(self, key):
        return "telegram-api-key", key

    def user_message(self, text):
        return {"by": "user", "words": text}

    def read(self, raw):
        if "answers" in raw:
            return Message("tool", results=(Result(raw["answers"], raw["words"]),))
        return Message(raw["by"], raw["words"], tuple(Call(*call) for call in raw.get("asks", ())))

    def patch(self, raw, patch):
        words = patch.results.get(0, raw["words"] if patch.text is None else patch.text)
        if words is None:
            return None
        return {**raw, "words": "\n\n".join(filter(None, (patch.prefix, words, patch.suffix)))}

    def asking(self, call):
        return {"by": "assistant", "words": "", "asks": [[call.id, call.name, call.arguments]]}

    def answers(self, calls, asked_in, text):
        return [{"by": "tool", "answers": call.id, "words": text} for call in calls]

    def tool_definition(self, name, description, parameters):
        return {"name": name, "about": description, "takes": parameters}


@pytest.fixture(autouse=True)
def telegram(monkeypatch):
    monkeypatch.setitem(WIRES, "telegram", Telegram())


def long_request():
    wire = WIRES["telegram"]
    lines = [wire.user_message(RULE)]
    for number in range(60):
        call = Call(f"c{number}", "timetable", json.dumps({"pier": number}))
        lines += [wire.asking(call), *wire.answers([call], [], f"Pier {number} has a sailing at noon. " * 12)]
        lines += [{"by": "assistant", "words": "It sails at noon."}, wire.user_message(f"And pier {number + 1}?")]
    return {"model": "m", "longest": 200, "lines": lines}


def test_the_library_fits_and_records_it():
    body = long_request() | {"tools": recall_tools("telegram")}
    assert detect(body).name == "telegram"
    fitted = Context(3000).fit_request(body, wire="telegram", session="s")
    assert fitted.report.compacted and fitted.tokens <= 2800 and RULE in json.dumps(fitted.request)
    assert fitted.messages[-1]["words"].startswith("And pier 60?")
    assert fitted.record({"said": "Noon.", "read": fitted.tokens}) == Outcome(fitted.tokens, reply="Noon.")


def test_the_proxy_fits_it_retries_an_overflow_and_reads_its_stream():
    stream = b'data: {"said": "At "}\n\ndata: {"said": "noon.", "read": 900}\n\n'
    with Upstream() as upstream, in_thread(upstream.url + "/v1", window=4000, upstream_key="k") as server:
        upstream.answer_next({"error": "prompt is too long"}, 400)
        upstream.stream_next(stream)
        response = server.http.post("/v1/telegrams", json=long_request(), headers={"telegram-edition": "1"})
        assert response.content == stream
        first, second = upstream.calls
        assert len(second.raw) < len(first.raw) < len(json.dumps(long_request())) and RULE in second.text
        assert (second.path, second.headers["telegram-api-key"]) == ("/v1/telegrams", "k")
        eventually(lambda: outcomes(server.context)[-1].get("reply") == "At noon.")


def test_an_endpoint_speaks_it():
    with Upstream(answer=lambda received: (200, {"said": "Noon."})) as upstream:
        endpoint = Endpoint(upstream.url + "/v1", "m", "k", "telegram")
        assert endpoint.complete("When?", max_tokens=9, timeout=30) == "Noon."
    (call,) = upstream.calls
    assert (call.path, call.headers["telegram-edition"]) == ("/v1/telegrams", "1")
    assert call.body == {"lines": [{"by": "user", "words": "When?"}], "longest": 9, "model": "m"}
