"""Chat Completions replies made into one."""

from collections.abc import Collection
from typing import Any

from trimtab.messages import Json
from trimtab.wire.base import field, listed
from trimtab.wire.content import GAP, without_noise
from trimtab.wire.splicing.base import Splice, folded, summed


class ChatSplice(Splice):
    def __init__(self, request: Json, hidden: Collection[str]) -> None:
        super().__init__(request, hidden)
        self._frame: Json = {}
        """The fields around the choices, from the first chunk that has any."""
        self._has_text = self._needs_gap = False
        self._held: list[Json] = []
        self._closing: list[Json] = []
        self._deltas: list[Json] = []
        self._calls: dict[Any, int | None] = {}
        """For each call of this reply, its index for the client, or None if it is hidden."""
        self._at_index: dict[Any, Any] = {}
        self._stop: str | None = None
        self._usage = None

    @staticmethod
    def can_serve(request: Json) -> bool:
        return request.get("n") in (None, 1) and not request.get("functions")

    def passed(self, event: Json) -> list[Json]:
        self._usage = event.get("usage") or self._usage
        self._stop = "error" if event.get("error") else self._stop
        if not (choices := listed(event, "choices")):
            self._held += [event] if event.get("usage") else []
            return [] if event.get("usage") or (self.replies and "error" not in event) else [event]
        self._frame = self._frame or {key: event[key] for key in ("id", "created") if key in event}
        choice, event = choices[0], event | self._frame
        delta = self._shown(dict(choice.get("delta") or {}))
        if event.get("error") or choice.get("finish_reason") == "error":
            self._stop = "error"
            return [event]
        if stop := choice.get("finish_reason"):
            self._stop = stop
            self._held.append({**event, "choices": [{**choice, "delta": {}}]})
        now = {**event, "choices": [{**choice, "delta": delta, "finish_reason": None}]}
        return [now | {"usage": None} if event.get("usage") else now] if any(delta.values()) else []

    def _shown(self, delta: Json) -> Json:
        calls = [{**call, "index": self._place(call)} for call in delta.pop("tool_calls", None) or ()]
        self._deltas.append({**delta, "tool_calls": calls})
        if shown := [{**call, "index": at} for call in calls if (at := self._calls[call["index"]]) is not None]:
            delta["tool_calls"] = shown
        if self.replies:
            delta.pop("role", None)
        if delta.get("content") and isinstance(delta["content"], str):
            delta["content"] = GAP * self._needs_gap + delta["content"]
            self._has_text, self._needs_gap = True, False
        return delta

    def _place(self, call: Json) -> Any:
        """Gemini gives calls no index, and some servers give them all the same. A new id with a name is a new call."""
        index = call.get("index")
        place = self._at_index[index] = (_name(call) and call.get("id")) or self._at_index.get(index, index)
        if place not in self._calls:
            shown = sum(at is not None for at in self._calls.values())
            self._calls[place] = None if _name(call) in self.hidden else shown
        return place

    def done(self) -> None:
        """Some servers give no finish reason."""
        self._stop = self._stop or ("stop" if self._deltas else None)

    def streamed(self) -> Json | None:
        if self._stop in (None, "error"):
            return None
        message = folded([{"role": "assistant"}, *self._deltas])
        for call in message["tool_calls"]:
            del call["index"]
            call.setdefault("type", "function")
        reply = {"choices": [{"message": message, "finish_reason": self._stop}], "usage": self._usage}
        self._closing, self._needs_gap = self._held, self._has_text
        self._held, self._deltas, self._calls, self._at_index, self._stop, self._usage = [], [], {}, {}, None, None
        return reply

    def closing(self) -> list[Json]:
        stop = self.joined()["choices"][0]["finish_reason"]
        return [
            event
            | self._frame
            | {"choices": [{**choice, "finish_reason": stop} for choice in listed(event, "choices")]}
            | ({"usage": self.usage()} if event.get("usage") else {})
            for event in self._closing
        ]

    def messages(self, reply: Json) -> list[Json]:
        said = [without_noise(choice["message"]) for choice in listed(reply, "choices")[:1]]
        return [{**one, "tool_calls": self._calls_of(one)} if one.get("tool_calls") else one for one in said]

    def _calls_of(self, message: Json) -> list[Json]:
        calls = message["tool_calls"]
        return [
            {**call, "function": self._sendable(call["function"])} if "function" in call else call for call in calls
        ]

    def joined(self) -> Json:
        last, said = self.replies[-1], [reply["choices"][0]["message"] for reply in self.replies]
        choice, message = dict(last["choices"][0]), dict(said[-1])
        if texts := list(filter(None, (one.get("content") for one in said))):
            message["content"] = GAP.join(texts) if all(isinstance(text, str) for text in texts) else summed(texts)
        if calls := [call for call in message.pop("tool_calls", None) or () if _name(call) not in self.hidden]:
            message["tool_calls"] = calls
        else:
            message["content"] = message.get("content") or ""
            choice["finish_reason"] = (
                "stop" if choice.get("finish_reason") == "tool_calls" else choice.get("finish_reason")
            )
        return {**last, "choices": [{**choice, "message": message}], "usage": self.usage()}

    def failure(self, error: Json) -> Json:
        return {"error": error}


def _name(call: Json) -> Any:
    return field(call.get("function") or call.get("custom"), "name")
