"""The tools that a caller passed, read once for as long as they stay the same."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from trimtab.engine.receiving import Kept
from trimtab.errors import InputError
from trimtab.intake.counting import Count, value_tokens
from trimtab.jsonio import plain
from trimtab.lazy import lazy
from trimtab.messages import Json
from trimtab.policy import Policy
from trimtab.routing.catalogue import Catalogue
from trimtab.routing.finder import FIND_FIELDS, FIND_TOOL
from trimtab.window.render import EXPAND_TOOL, RECALL_TOOL
from trimtab.window.view import Routed
from trimtab.wire.base import Wire
from trimtab.wire.content import markers_of

# Conversations with the same tools share one index of them, which goes with the last of those conversations.
_catalogues: WeakValueDictionary[tuple[str, str], Catalogue] = WeakValueDictionary()


class ToolList:
    def __init__(self, wire: Wire, kept: Kept | None) -> None:
        self._wire, self._digest = wire, kept.digest if kept else ""
        self._tools: list[Json] = (kept and kept.value) or []
        if not all(isinstance(tool, dict) for tool in self._tools):
            raise InputError("Each tool must be a dict that declares it.")
        self.positions: dict[str, list[int]] = {}
        """By name. Hosted tools may share one."""
        for at, tool in enumerate(self._tools):
            self.positions.setdefault(wire.tool_name(tool), []).append(at)
        self.defers = any(tool.get("defer_loading") for tool in self._tools)
        """The caller uses its provider's tool search."""
        self.expand_tools = [name for name in self.positions if name.endswith(EXPAND_TOOL)]
        """MCP clients put their own prefix on the name."""
        self._sizes: dict[str, int] = {}
        self._kept: list[str] | None = None

    @lazy
    def catalogue(self) -> Catalogue:
        """The tools that may be hidden: plain functions, other than Trimtab's."""
        if (known := _catalogues.get((self._wire.name, self._digest))) is None:
            named = ((name, self._wire.function_of(self._tools[at[0]])) for name, at in self.positions.items())
            own = (EXPAND_TOOL, RECALL_TOOL, FIND_TOOL)
            known = Catalogue({name: function for name, function in named if function and not name.endswith(own)})
            _catalogues[self._wire.name, self._digest] = known
        return known

    @lazy
    def never_hidden(self) -> list[str]:
        return [name for name in self.positions if name not in self.catalogue and name != FIND_TOOL]

    def kept_by(self, policy: Policy) -> list[str]:
        if self._kept is None:
            self._kept = [name for name in self.positions if policy.tool(name).always_declared]
        return self._kept

    def size(self, name: str, count: Count) -> int:
        if name not in self._sizes:
            self._sizes[name] = sum(value_tokens(self._tools[at], count) for at in self.positions[name])
        return self._sizes[name]

    def shown(self, routed: Routed) -> Sequence[int]:
        """The positions of the tools that the model reads from the start."""
        if routed.declared is None:
            hidden = {at for name in routed.hidden_tools for at in self.positions.get(name, ())}
            return [at for at in range(len(self._tools)) if at not in hidden]
        return sorted(at for name in routed.declared for at in self.positions.get(name, ()))

    def routed(self, routed: Routed, theirs: Sequence[Json] | None) -> list[Json]:
        """The list to send: of the caller's own objects if `theirs` is given, and otherwise of copies."""
        shown = self.shown(routed)
        tools = [theirs[at] if theirs else plain(self._tools[at]) for at in shown]
        if routed.finder:
            schema = {"type": "object", "properties": plain(FIND_FIELDS), "required": list(FIND_FIELDS)}
            tools.append(self._wire.tool_definition(FIND_TOOL, routed.finder, schema))
        if tools and self._marked is not None and self._marked not in shown:
            tools[-1] = {**tools[-1], **plain(markers_of(self._tools[self._marked]))}
        if routed.deferred:
            hidden = sorted({self.positions[name][0] for name in self.catalogue}.difference(shown))
            tools += [self._wire.deferring(theirs[at] if theirs else plain(self._tools[at])) for at in hidden]
        return tools

    @lazy
    def _marked(self) -> int | None:
        """The last tool with a cache marker. If it is hidden, the marker moves to the end of the list."""
        return next((at for at in reversed(range(len(self._tools))) if markers_of(self._tools[at])), None)
