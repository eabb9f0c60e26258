"""Everything in a request but its history: the system prompt, the tools and the other fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from trimtab.engine.receiving import Kept, Receiver, keep
from trimtab.engine.stored_fields import stored_field
from trimtab.errors import InputError
from trimtab.intake.counting import PER_REQUEST, Count, message_tokens, value_tokens
from trimtab.jsonio import compact, digest, encode, plain
from trimtab.messages import Json, Request
from trimtab.window.render import EXPAND_TOOL
from trimtab.window.view import Entry, Routed
from trimtab.wire.base import Wire

_LEAD = "trimtab:lead"


@dataclass(eq=False)
class Envelope:
    wire: Wire
    fields: dict[str, Kept]
    _sizes: dict[tuple[Routed, frozenset[str]], dict[str, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.snapshot = {key: kept.snapshot for key, kept in self.fields.items()}
        self.index = compact({key: kept.digest for key, kept in self.fields.items()})
        self.digest = digest(self.index)
        self.tool_names = frozenset(self.wire.tool_name(tool) for tool in self.value("tools") or ())
        self._defers = any(tool.get("defer_loading") for tool in self.value("tools") or ())
        self._expand_tools = [name for name in self.tool_names if name.endswith(EXPAND_TOOL)]

    @classmethod
    def of(cls, request: Request, wire: Wire, last: "Envelope | None") -> "Envelope":
        """Only the fields that changed since the last call cost any work."""
        # The history's own field keeps its place in the order, and its value where that is just a string.
        values: Json = {k: v if k != wire.history_key or isinstance(v, str) else [] for k, v in request.body.items()}
        values[_LEAD] = request.lead
        if last and last.snapshot == values:
            return last
        known, fields = last.fields if last else {}, {}
        for key, value in values.items():
            try:
                fields[key] = known[key] if key in known and known[key].snapshot == value else keep(value)
            except InputError as error:
                raise InputError(f"Cannot read {'the system prompt' if key == _LEAD else key}: {error}.") from None
        if not all(isinstance(tool, dict) for tool in (fields["tools"].value or () if "tools" in fields else ())):
            raise InputError("Each tool must be a dict that declares it.")
        counted = (_LEAD, "tools", *wire.prompt_keys)
        same_size = last and all(fields.get(key) is known.get(key) for key in counted)
        return cls(wire, fields, last._sizes if last and same_size else {})

    @classmethod
    def restored(cls, wire: Wire, values: Mapping[str, Any]) -> "Envelope":
        return cls(wire, {key: keep(value) for key, value in values.items()})

    def same_prompt(self, other: "Envelope") -> bool:
        """Whether the model reads the same before the history."""
        return self._sizes is other._sizes

    def can_expand(self, routed: Routed) -> bool:
        """Whether the agent has the tool that reads a handle. MCP clients put their own prefix on its name."""
        return any(name not in routed.hidden_tools for name in self._expand_tools)

    def value(self, key: str) -> Any:
        return self.fields[key].value if key in self.fields else None

    def bodies(self, receiver: Receiver) -> dict[str, bytes]:
        """For the store, which never gets a credential."""
        stored = {self.digest: encode(self.index)}
        prompt = (_LEAD, self.wire.history_key, *self.wire.prompt_keys)
        for key, kept in self.fields.items():
            safe = receiver.redacted(kept.value if key in prompt else stored_field(key, kept.value))
            stored[kept.digest] = kept.data if safe == kept.value else encode(compact(safe))
        return stored

    def assemble(
        self, messages: list[Json], routed: Routed, max_tokens: int | None = None, request: Request | None = None
    ) -> Json:
        """The body to send. It holds the caller's own objects where they serve as they are, and never ours."""
        theirs = {**request.body, _LEAD: request.lead} if request else {}
        body = {
            key: theirs[key] if key in theirs and kept.snapshot is kept.value else plain(kept.value)
            for key, kept in self.fields.items()
        }
        body = self.wire.build(body, body.pop(_LEAD) + messages, max_tokens)
        if routed.hidden_tools and body.get("tools"):
            body["tools"] = [tool for tool in body["tools"] if self.wire.tool_name(tool) not in routed.hidden_tools]
            if not body["tools"]:
                body = {
                    key: value
                    for key, value in body.items()
                    if key not in ("tools", "tool_choice", "parallel_tool_calls")
                }
        return self.wire.instruct(body, routed.prompt) if routed.prompt else body

    def sizes(self, routed: Routed, count: Count, shown: Iterable[Entry] = ()) -> dict[str, int]:
        """A deferred tool counts only where one of the entries `shown` loads it."""
        found = frozenset(name for entry in shown for name in entry.message.defines) if self._defers else frozenset()
        if (routed, found) not in self._sizes:
            request = self.wire.parse(self.assemble([], routed))
            try:
                system = sum(message_tokens(self.wire.read(raw), count) for raw in request.lead)
            except InputError as error:
                raise InputError(f"Cannot read the system prompt: {error}.") from None
            system += sum(value_tokens(value, count) for value in self.wire.prompt_texts(request.body))
            tools = value_tokens(self.wire.tools_read(request.tools, found), count) if request.tools else 0
            self._sizes[routed, found] = {"the system prompt": system + PER_REQUEST, "tool schemas": tools}
        return self._sizes[routed, found]

    def system_text(self) -> str:
        prompts = [text for text in self.wire.prompt_texts(self.assemble([], Routed())) if isinstance(text, str)]
        return "\n\n".join([*prompts, *(self.wire.read(raw).text for raw in self.value(_LEAD))])
