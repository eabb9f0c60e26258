"""Everything in a request but its history: the system prompt, the tools and the other fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from trimtab.engine.receiving import Kept, Receiver, keep
from trimtab.engine.tool_list import ToolList
from trimtab.errors import TOOL_SCHEMAS, InputError
from trimtab.intake.counting import PER_REQUEST, Count, message_tokens, value_tokens
from trimtab.jsonio import compact, digest, encode, plain
from trimtab.messages import Json, Request
from trimtab.window.view import Entry, Routed
from trimtab.wire.base import Wire
from trimtab.wire.stored_fields import stored_field

RELAYED = "trimtab:relayed"
"""A field of a request that a framework will put into its own form, so that no provider's extras may be added."""
_LEAD = "trimtab:lead"
_TOOL_KEYS = ("tools", "tool_choice", "parallel_tool_calls")


@dataclass(eq=False)
class Envelope:
    wire: Wire
    fields: dict[str, Kept]
    tools: ToolList
    _sizes: dict[tuple[Routed, frozenset[str]], dict[str, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.snapshot = {key: kept.snapshot for key, kept in self.fields.items()}
        self.index = compact({key: kept.digest for key, kept in self.fields.items()})
        self.digest = digest(self.index)
        self._passed: list[Any] | None = None

    @classmethod
    def of(cls, request: Request, wire: Wire, last: "Envelope | None", routed: Routed | None = None) -> "Envelope":
        """Only the fields that changed since the last call cost any work. `routed` is that call's."""
        # The history's own field keeps its place in the order, and its value where that is just a string.
        values: Json = {k: v if k != wire.history_key or isinstance(v, str) else [] for k, v in request.body.items()}
        values[_LEAD] = request.lead
        if last and routed and last._shows_the_same(request.tools, routed):
            values["tools"] = last.snapshot["tools"]
        envelope = last if last and last.snapshot == values else cls._changed(values, wire, last)
        envelope._passed = request.tools
        return envelope

    def _shows_the_same(self, tools: list[Any] | None, routed: Routed) -> bool:
        """Thousands of hidden tools are not searched for edits made in place, until the choice of tools changes."""
        if not tools or routed.declared is None or routed.deferred or tools != self._passed:
            return False
        return all(self.snapshot["tools"][at] == tools[at] for at in self.tools.shown(routed))

    @classmethod
    def _changed(cls, values: Json, wire: Wire, last: "Envelope | None") -> "Envelope":
        known, fields = last.fields if last else {}, {}
        for key, value in values.items():
            try:
                fields[key] = known[key] if key in known and known[key].snapshot == value else keep(value)
            except InputError as error:
                raise InputError(f"Cannot read {'the system prompt' if key == _LEAD else key}: {error}.") from None
        same_tools = last and fields.get("tools") is known.get("tools")
        tools = last.tools if last and same_tools else ToolList(wire, fields.get("tools"))
        counted = (_LEAD, "tools", *wire.prompt_keys)
        same_size = last and all(fields.get(key) is known.get(key) for key in counted)
        return cls(wire, fields, tools, last._sizes if last and same_size else {})

    @classmethod
    def restored(cls, wire: Wire, values: Mapping[str, Any]) -> "Envelope":
        fields = {key: keep(value) for key, value in values.items()}
        return cls(wire, fields, ToolList(wire, fields.get("tools")))

    def same_prompt(self, other: "Envelope") -> bool:
        """Whether the model reads the same before the history."""
        return self._sizes is other._sizes

    def can_expand(self, routed: Routed) -> bool:
        """Whether the agent has the tool that reads a handle."""
        return not all(map(routed.hides, self.tools.expand_tools))

    def can_defer(self, model: str | None) -> bool:
        return not self.value(RELAYED) and self.wire.can_defer(model or "")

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
        rerouted = routed.hides_any and bool(self.value("tools"))

        def own(key: str, kept: Kept) -> Any:
            given = theirs.get(key) if kept.snapshot is kept.value else None
            if key == "tools" and rerouted:
                return self.tools.routed(routed, given)
            return plain(kept.value) if given is None else given

        body = {key: own(key, kept) for key, kept in self.fields.items()}
        body = self.wire.build(body, body.pop(_LEAD) + messages, max_tokens)
        if rerouted and not body["tools"]:
            body = {key: value for key, value in body.items() if key not in _TOOL_KEYS}
        return self.wire.instruct(body, routed.prompt) if routed.prompt else body

    def sizes(self, routed: Routed, count: Count, shown: Iterable[Entry] = ()) -> dict[str, int]:
        """A deferred tool counts only where one of the entries `shown` loads it."""
        defers = self.tools.defers or routed.deferred
        found = frozenset(name for entry in shown for name in entry.message.defines) if defers else frozenset()
        if (routed, found) not in self._sizes:
            request = self.wire.parse(self.assemble([], routed))
            try:
                system = sum(message_tokens(self.wire.read(raw), count) for raw in request.lead)
            except InputError as error:
                raise InputError(f"Cannot read the system prompt: {error}.") from None
            system += sum(value_tokens(value, count) for value in self.wire.prompt_texts(request.body))
            tools = value_tokens(self.wire.tools_read(request.tools, found), count) if request.tools else 0
            self._sizes[routed, found] = {"the system prompt": system + PER_REQUEST, TOOL_SCHEMAS: tools}
        return self._sizes[routed, found]

    def system_text(self) -> str:
        prompts = [text for text in self.wire.prompt_texts(self.assemble([], Routed())) if isinstance(text, str)]
        return "\n\n".join([*prompts, *(self.wire.read(raw).text for raw in self.value(_LEAD))])
