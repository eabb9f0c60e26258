"""What a wire format must provide, and the content-block handling that the formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from trimtab.errors import InputError
from trimtab.messages import Call, Json, Message, Patch, Request

GAP = "\n\n"
CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")
TEXT_TYPES = ("text", "input_text", "output_text")
_ADDED_BY_CLIENTS = frozenset({*CACHE_MARKERS, "parsed", "parsed_output", "parsed_arguments"})
_DEFAULTS: Json = {
    "annotations": [],
    "caller": {"type": "direct"},
    "citations": [],
    "is_error": False,
    "logprobs": [],
    "tool_calls": [],
}


class Wire(ABC):
    """One provider's request format. No method changes its arguments."""

    name: ClassVar[str]
    history_key: ClassVar[str] = "messages"
    max_tokens_keys: ClassVar[tuple[str, ...]] = ("max_tokens",)
    prompt_keys: ClassVar[tuple[str, ...]] = ()
    """Fields besides the messages and tools that the model reads."""
    itemised: ClassVar[bool] = False
    """One assistant turn may be several messages in a row, all answered afterwards."""

    def parse(self, body: Mapping[str, Any]) -> Request:
        """Take a request body apart. This runs on every call, so it does not walk the history."""
        messages, tools = self.messages_of(body), body.get("tools")
        if tools is not None and not isinstance(tools, list | tuple):
            raise InputError(f"tools must be a list, not {type(tools).__name__}.")
        max_tokens = next((body[key] for key in self.max_tokens_keys if body.get(key) is not None), None)
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < -1):
            raise InputError(f"max_tokens must be a whole number of tokens, not {max_tokens!r}.")
        start = 0
        while start < len(messages) and field(messages[start], "role") in ("system", "developer"):
            start += 1
        model = body.get("model")
        return Request(
            body=body,
            history=messages[start:],
            lead=messages[:start],
            tools=None if tools is None else list(tools),
            # Local servers take -1 for "no limit".
            max_tokens=None if max_tokens == -1 else max_tokens,
            model=model if isinstance(model, str) else None,
            remote=self.is_remote(body),
        )

    def messages_of(self, body: Mapping[str, Any]) -> list[Any]:
        messages = body.get(self.history_key)
        if not isinstance(messages, list | tuple):
            raise InputError(f"{self.history_key} must be a list, not {type(messages).__name__}.")
        return messages if isinstance(messages, list) else list(messages)

    def is_remote(self, body: Mapping[str, Any]) -> bool:
        return False

    def build(self, body: Mapping[str, Any], messages: list[Json], max_tokens: int | None = None) -> Json:
        """The body with these messages (the lead included), and with a lower output limit if one is given."""
        lowered = {key: max_tokens for key in self.max_tokens_keys if max_tokens and body.get(key) is not None}
        return {**body, self.history_key: messages, **lowered}

    def instruct(self, body: Mapping[str, Any], text: str) -> Json:
        """The body with text added to the end of its system prompt."""
        request = self.parse(body)
        if not request.lead:
            return self.build(body, [{"role": "system", "content": text}, *request.history])
        last = self.patch(request.lead[-1], Patch(suffix=text)) or request.lead[-1]
        return self.build(body, [*request.lead[:-1], last, *request.history])

    def prompt_texts(self, body: Mapping[str, Any]) -> list[Any]:
        """What the model reads in `prompt_keys`: strings, or JSON values to be counted as compact JSON."""
        return [body[key] for key in self.prompt_keys if body.get(key)]

    def identity(self, raw: Json) -> Json:
        """The message without what clients change freely between calls. It is still a valid message."""
        bare = without_noise(raw)
        if isinstance(bare.get("content"), list):
            bare["content"] = simplest(bare["content"])
        return bare

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def tool_name(self, tool: Json) -> str:
        return str(tool.get("name") or tool.get("type") or "")

    @abstractmethod
    def read(self, raw: Json) -> Message:
        """The neutral reading. Raises InputError for a shape that the format does not have."""

    @abstractmethod
    def patch(self, raw: Json, patch: Patch) -> Json | None:
        """A changed copy, or None where nothing of the message is left."""

    @abstractmethod
    def answers(self, calls: Sequence[Call], asked_in: Sequence[Json], text: str) -> list[Json]:
        """Messages that answer these calls, made in the messages `asked_in`, with this text."""

    @abstractmethod
    def tool_definition(self, name: str, description: str, parameters: Json) -> Json:
        """A function tool as this format declares it."""


def field(holder: Any, key: str) -> Any:
    """A field of a mapping or an SDK object, or None."""
    return holder.get(key) if isinstance(holder, dict | Mapping) else getattr(holder, key, None)


def listed(holder: Any, key: str) -> Sequence[Any]:
    """A field that holds a list, or nothing."""
    value = field(holder, key)
    return value if isinstance(value, list | tuple) else ()


def without_noise(raw: Json) -> Json:
    """A shallow copy without nulls, spelt-out defaults, cache markers and what SDKs attach."""
    return {
        key: value
        for key, value in raw.items()
        if value is not None and key not in _ADDED_BY_CLIENTS and value != _DEFAULTS.get(key)
    }


def without_markers(raw: Json) -> Json:
    """A message or block without its cache markers, at any depth."""
    return {
        key: [without_markers(item) if isinstance(item, dict) else item for item in value]
        if key in ("content", "output") and isinstance(value, list)
        else value
        for key, value in raw.items()
        if key not in CACHE_MARKERS
    }


def simplest(content: list[Any]) -> Any:
    """Content blocks without noise, and as a string where they are one plain text."""
    blocks = [without_noise(block) if isinstance(block, dict) else block for block in content]
    for block in blocks:
        if isinstance(block, dict) and isinstance(inner := block.get("content"), list):
            cleaned = [without_noise(item) if isinstance(item, dict) else item for item in inner]
            block["content"] = simplest(inner) if block.get("type") == "tool_result" else cleaned
    only = blocks[0] if len(blocks) == 1 else None
    if isinstance(only, dict) and only.keys() == {"type", "text"} and only["type"] in TEXT_TYPES:
        return only["text"]
    return blocks


def string(holder: Any, key: str, what: str) -> str:
    """A field that must be a string."""
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, str):
        raise InputError(f"{what} needs a string in {key!r}, not {type(value).__name__}")
    return value


def blocks_of(content: Any, text_type: str = "text") -> list[Json]:
    """Content as a list of blocks."""
    if content is None or isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise InputError("content must be a string, null or a list of content blocks")
    return content


def patch_content(
    content: Any, text: str | None, patch: Patch, is_media: Callable[[Json], bool], text_type: str = "text"
) -> Any:
    """Content with its text replaced, and the patch's media marker, prefix and suffix applied."""
    if content is None or isinstance(content, str):
        return GAP.join(filter(None, (patch.prefix, content if text is None else text, patch.suffix)))
    blocks = list(content)
    # Clients switch between a string and one text block to move a cache marker, and both must give the same prompt.
    if isinstance(only := simplest(blocks), str) and (joined := patch_content(only, text, patch, is_media)):
        return [{**blocks[0], "text": joined}]
    if text is not None:
        places = [index for index, block in enumerate(blocks) if block.get("type") in TEXT_TYPES]
        # The first marker has the longest lifetime, and must not move ahead of any other.
        place = next((index for index in places if _markers(blocks[index])), places[0] if places else 0)
        new = [{"type": text_type, "text": text, **(_markers(blocks[place]) if places else {})}] if text else []
        before, after = (
            [b for b in part if b.get("type") not in TEXT_TYPES] for part in (blocks[:place], blocks[place:])
        )
        blocks = [*before, *new, *after]
    if patch.media_marker:
        marker = {"type": text_type, "text": patch.media_marker}
        blocks = [{**marker, **_markers(block)} if is_media(block) else block for block in blocks]
    return [*blocks_of(patch.prefix, text_type), *blocks, *blocks_of(patch.suffix, text_type)]


def _markers(block: Json) -> Json:
    return {key: block[key] for key in CACHE_MARKERS if block.get(key)}
