"""What a wire format must provide."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from trimtab.errors import InputError
from trimtab.messages import Call, Json, Message, Patch, Request
from trimtab.wire.content import simplest, without_markers, without_noise

if TYPE_CHECKING:
    from trimtab.wire.replies.base import Reply

_MOST_IMAGES = 500  # OpenAI's limit.


class Wire(ABC):
    """One provider's format. No method changes its arguments."""

    name: ClassVar[str]
    reply: ClassVar[type["Reply"]]
    path: ClassVar[str]
    """Where requests are posted, after the version."""
    adds_version: ClassVar[bool] = False
    """Its clients add `/v1` to their base URL. Others are given a base URL that ends in the version."""
    own_headers: ClassVar[Mapping[str, str]] = {}
    """What every request must carry. They also tell its clients from others."""
    models_query: ClassVar[str] = ""
    """The query that makes `/v1/models` list them all."""
    history_key: ClassVar[str] = "messages"
    max_tokens_keys: ClassVar[tuple[str, ...]] = ("max_tokens",)
    needs_max_tokens: ClassVar[bool] = False
    system_key: ClassVar[str | None] = None
    """The field that holds the system prompt, where that is not a message."""
    prompt_keys: ClassVar[tuple[str, ...]] = ()
    """Fields besides the messages and tools that the model reads."""
    itemised: ClassVar[bool] = False
    """One assistant turn may be several messages in a row, all answered afterwards."""
    places_system_messages: ClassVar[bool] = False
    """A later system message must follow a user message, and precede an assistant message or end the list."""
    read_before_compaction: ClassVar[tuple[str, ...]] = ()
    """The roles that the model may still read ahead of a provider's compaction block."""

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

    def assistant_message(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def serves(self, path: str) -> bool:
        """Whether requests that are posted to this URL path are in this format."""
        return path.endswith(f"/{self.path}")

    def key_header(self, key: str) -> tuple[str, str]:
        return "authorization", f"Bearer {key}"

    def forbidding_tools(self, body: Mapping[str, Any]) -> Json:
        """The body with its tools still declared, but not to be called."""
        return {**body, "tool_choice": "none"}

    def repaired(self, body: Json, refusal: bytes) -> Json | None:
        """A body to try instead, where the provider refused this one because of an edit."""
        return None

    def tools_read(self, tools: Sequence[Json], found: Container[str]) -> list[Json]:
        """The declarations as far as the model reads them. `found` names the tools that a search has loaded."""
        return list(tools)

    def most_images(self, window: int, any_large: bool) -> int:
        """How many images one request may hold."""
        return _MOST_IMAGES

    def tool_name(self, tool: Json) -> str:
        return str(tool.get("name") or tool.get("type") or "")

    def function_of(self, tool: Json) -> Json | None:
        """What holds the name, description and schema of a tool that the caller wrote. None for a provider's own."""
        return tool if tool.get("name") and tool.get("type") in (None, "function", "custom") else None

    def can_defer(self, model: str) -> bool:
        """Whether this model loads a deferred tool from `Patch.references`."""
        return False

    def deferring(self, tool: Json) -> Json:
        """The tool, kept from the model until it is referred to. It is no part of what is cached."""
        return {**without_markers(tool), "defer_loading": True}

    @abstractmethod
    def read(self, raw: Json) -> Message:
        """The neutral reading. Raises InputError for a shape that the format does not have."""

    @abstractmethod
    def patch(self, raw: Json, patch: Patch) -> Json | None:
        """A changed copy, or None where nothing of the message is left."""

    @abstractmethod
    def asking(self, call: Call) -> Json:
        """An assistant message that makes this call, whose arguments are a JSON object."""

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
