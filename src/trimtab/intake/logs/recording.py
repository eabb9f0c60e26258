"""Building a conversation from a log. Logs without a wire format become Anthropic's, which has a place for errors."""

from datetime import UTC, datetime
from typing import Any

from trimtab.jsonio import as_text
from trimtab.messages import Json

RECORDED = "recorded"


class Recording:
    def __init__(self) -> None:
        self.fields: Json = {}
        self.messages: list[Json] = []
        self.calls: list[Json] = []

    def add(self, role: str, blocks: list[Json]) -> None:
        """Neighbours from the user's side merge, with results first, as the provider wants them."""
        if not blocks:
            return
        if role == "system" and not self.messages:
            self.fields["system"] = [*self.fields.get("system", ()), *blocks]
        elif role == "user" and self.messages and self.messages[-1]["role"] == role:
            merged = [*self.messages[-1]["content"], *blocks]
            self.messages[-1]["content"] = sorted(merged, key=lambda block: block["type"] != "tool_result")
        else:
            self.messages.append({"role": role, "content": blocks})

    def called(self, **facts: Any) -> None:
        """A model was called with the messages so far."""
        if self.messages and not (self.calls and self.calls[-1]["length"] == len(self.messages)):
            self.calls.append({"length": len(self.messages)} | {k: v for k, v in facts.items() if v is not None})

    def body(self, history_key: str = "messages") -> Json:
        model = next(({"model": call["model"]} for call in reversed(self.calls) if "model" in call), {})
        return {**model, **self.fields, history_key: self.messages, RECORDED: self.calls}


def seconds(stamp: str | None) -> float | None:
    if not stamp:
        return None
    moment = datetime.fromisoformat(stamp)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def text(words: str) -> list[Json]:
    return [{"type": "text", "text": words}] if words else []


def call(call_id: str, name: str, arguments: Any) -> Json:
    given = arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


def result(call_id: str, content: str | list[Json], failed: bool) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content} | ({"is_error": True} if failed else {})


def media(data: Any, media_type: str | None, is_image: bool = False) -> Json:
    """An image or a file, from a URL, a data URL or base64."""
    data = as_text(data)
    if data.startswith("data:"):
        header, _, data = data.partition(",")
        media_type = header.removeprefix("data:").partition(";")[0]
    inline = {"type": "base64", "media_type": media_type or "image/png", "data": data}
    kind = "image" if is_image or (media_type or "").startswith("image/") else "document"
    return {"type": kind, "source": {"type": "url", "url": data} if "://" in data else inline}
