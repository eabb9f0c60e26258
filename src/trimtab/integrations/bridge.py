"""Between a framework's own message objects and the engine.

Messages travel in the Anthropic format, the one with a place for all that frameworks carry: error flags, signed
reasoning, compaction blocks, and media inside tool results. Each carries its position, which the engine passes
untouched, so that what comes back leads to the object that it came from.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.engine.conversation import Fitted
from trimtab.engine.envelope import RELAYED
from trimtab.messages import Json
from trimtab.wire.content import blocks_of

WIRE = "anthropic"
_POSITION = "position"


class Item(NamedTuple):
    """A content block, and the framework's object that it stands for."""

    block: Json
    native: Any = None


class Reading(NamedTuple):
    role: str
    content: str | list[Item]
    answers: str | None = None
    """For a tool result: the id of its call."""
    failed: bool = False


class Sent(NamedTuple):
    """One message of the fitted request."""

    at: int | None
    """The index of its reading, or None for a message that the engine made."""
    content: str | list[Item] | None
    """None where it is untouched. Items that the engine wrote are text blocks, and have no native object."""
    answers: str | None = None


class Crossing:
    """Converts one request for the engine, and the result back. `fields` are its other fields, unless None."""

    def __init__(self, readings: Sequence[Reading], **fields: Any) -> None:
        self._readings = readings
        self._lead = next((at for at, reading in enumerate(readings) if reading.role != "system"), len(readings))
        # Positions count from the end of the system prompt, which may change without making this another history.
        self._messages = [{**message_of(reading), _POSITION: at - self._lead} for at, reading in enumerate(readings)]
        self.body: Json = {
            "messages": self._messages,
            RELAYED: True,
            **{key: value for key, value in fields.items() if value},
        }

    def back(self, fitted: Fitted) -> Iterator[Sent]:
        for message in fitted.messages:
            content = message["content"]
            if _POSITION in message:
                at = self._lead + message[_POSITION]
                yield Sent(at, None if message == self._messages[at] else _matched(content, self._readings[at]))
            elif isinstance(content, str):
                yield Sent(None, content)
            else:
                yield from (Sent(None, result["content"], result["tool_use_id"]) for result in content)

    def skill_prompt(self, fitted: Fitted) -> str:
        """What the loaded skills add to the system prompt."""
        return str(fitted.request.get("system", "")).removeprefix(self.body.get("system", "")).strip()

    def hidden_tools(self, fitted: Fitted) -> set[str]:
        """The tools that routing leaves out."""
        declared, kept = (
            {tool.get("name") for tool in tools or ()} for tools in (self.body.get("tools"), fitted.tools)
        )
        return declared - kept


def own_tools(fitted: Fitted) -> dict[str, Json]:
    """Trimtab's tools as the request declares them. The one that finds others describes what there is."""
    return {tool["name"]: tool for tool in fitted.tools or () if tool.get("name") in TOOL_NAMES}


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def call_block(call_id: str, name: str, arguments: Any) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": jsonable(arguments)}


def media_block(data: str, is_image: bool) -> Json:
    """`data` is base64, a link or a file's id."""
    return {"type": "image" if is_image else "document", "source": {"type": "base64", "data": data}}


def reasoning_block(text: str, signature: str | None, bound: bool) -> Json:
    """Only Claude's signatures cover all that came before, so that an edit voids them. Others must come back."""
    if bound and signature:
        return {"type": "thinking", "thinking": text, "signature": signature}
    return {"type": "reasoning", "text": text, "signature": signature}


def is_claude(*names: Any) -> bool:
    return any(word in str(name).lower() for name in names for word in ("anthropic", "claude"))


def jsonable(value: Any) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def message_of(reading: Reading) -> Json:
    content = reading.content if isinstance(reading.content, str) else [item.block for item in reading.content]
    if reading.answers is not None:
        result = {"type": "tool_result", "tool_use_id": reading.answers, "content": content}
        content = [{**result, "is_error": True} if reading.failed else result]
    return {"role": reading.role, "content": content}


def _matched(content: Any, reading: Reading) -> str | list[Item]:
    if reading.answers is not None:
        content = content[0]["content"]
    if isinstance(content, str):
        return content
    known = [] if isinstance(reading.content, str) else list(reading.content)
    items = []
    for block in blocks_of(content):
        at = next((at for at, item in enumerate(known) if item.block == block), None)
        items.append(Item(block) if at is None else known.pop(at))
    return items
