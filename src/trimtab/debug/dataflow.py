"""Where a conversation's data went: from each source, through what was done to it, to the calls and scopes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trimtab.blocks import Block
from trimtab.debug.shown import EDITS, decisions_in, shown_text
from trimtab.debug.version import Version
from trimtab.history.transcript import HANDLE, Source
from trimtab.store.codec import from_stored
from trimtab.text.identifiers import names
from trimtab.window.view import EntryForm

_STRETCHES = 6
"""Calls are grouped into this many nodes, so that the graph stays readable at any length."""
_PILE_ITEMS, _PILE_TOKENS, _PILE_SHARE = 5, 1000, 0.4
"""A source piles up with this many items, tokens and share of a call. Less is ordinary use of a tool."""
_AT_LENGTH = ("verbatim", "densified", "reduced", "retrieved")
_UNSAFE = re.compile(r"[^\w :,.()–-]")
_SOURCES = {"pin": "pins", "task": "the task", "document": "documents", "memory": "memory"}
_TRANSFORMATIONS = {
    "goal": "quoted",
    "rule": "quoted",
    "instruction": "quoted",
    "referent": "quoted",
    "turn": "quoted",
    "plan": "extracted",
    "action": "summarised",
    "file": "excerpted",
    "passage": "excerpted",
    "recall": "recalled",
    "summary": "summarised",
    "progress": "summarised",
    "lesson": "folded",
    "fact": "extracted",
    "document": "retrieved",
    "memory": "retrieved",
}


@dataclass(slots=True)
class Node:
    id: str
    layer: Literal["source", "transformation", "calls", "scope"]
    label: str
    marks: list[str] = field(default_factory=list)
    """Pile-ups, and data seen outside its scope."""


@dataclass(frozen=True, slots=True)
class Edge:
    start: str
    end: str
    items: int
    tokens: int
    outside_scope: bool = False


@dataclass(frozen=True, slots=True)
class Flow:
    nodes: list[Node]
    edges: list[Edge]

    @property
    def marks(self) -> list[str]:
        return [f"{node.label}: {mark}" for node in self.nodes for mark in node.marks]

    def mermaid(self) -> str:
        lines = ["flowchart LR", "  classDef marked stroke:#d33,stroke-width:3px"]
        for node in self.nodes:
            text = "<br>".join(_UNSAFE.sub(lambda found: f"#{ord(found[0])};", t) for t in (node.label, *node.marks))
            shape = {"transformation": '(["{}"])', "scope": '[["{}"]]'}.get(node.layer, '["{}"]')
            lines.append(f"  {node.id}{shape.format(text)}{':::marked' * bool(node.marks)}")
        for edge in self.edges:
            arrow, note = ("-.->", ", outside its scope") if edge.outside_scope else ("-->", "")
            lines.append(f'  {edge.start} {arrow}|"{edge.tokens:,} tokens{note}"| {edge.end}')
        return "\n".join(lines) + "\n"


class _Item(NamedTuple):
    source: str
    transformation: str
    key: object
    tokens: int


class _Graph:
    def __init__(self) -> None:
        self.nodes: dict[tuple[str, str], Node] = {}
        self._carried: dict[tuple[str, str, bool], dict[object, int]] = defaultdict(dict)

    def node(self, layer: Literal["source", "transformation", "calls", "scope"], label: str) -> Node:
        if (layer, label) not in self.nodes:
            self.nodes[layer, label] = Node(f"n{len(self.nodes)}", layer, label)
        return self.nodes[layer, label]

    def carry(self, item: _Item, to: Node, outside: bool = False) -> None:
        source, middle = self.node("source", item.source), self.node("transformation", item.transformation)
        self._carried[source.id, middle.id, outside][item.key] = item.tokens
        self._carried[middle.id, to.id, outside][item.key] = item.tokens

    def flow(self) -> Flow:
        edges = [Edge(a, b, len(items), sum(items.values()), out) for (a, b, out), items in self._carried.items()]
        return Flow(list(self.nodes.values()), edges)


def flow(version: Version) -> Flow:
    """The branch up to this call. Each item counts once on an edge, however many calls saw it."""
    graph, branch = _Graph(), version.branch
    size = -(-len(branch) // _STRETCHES)
    shown: list[list[_Item]] = []
    items, tokens, worst = Counter[str](), Counter[str](), dict[str, tuple[int, str]]()
    edits: dict[tuple[int, int | None], str] = {}
    for at, delta in enumerate(version.timeline.deltas(branch)):
        for found in decisions_in(delta.number, delta.manifest, EDITS):
            edits |= {(seq, found.part): found.action for seq in found.seqs}
        new = [list(_items(version, entry, edits)) for entry in delta.manifest.entries]
        for sign, changed in ((-1, delta.manifest.apply(shown, new)), (1, new)):
            for item in (item for entry in changed for item in entry if item.transformation in _AT_LENGTH):
                items[item.source] += sign
                tokens[item.source] += sign * item.tokens
        first, last = branch[at - at % size], branch[min(at - at % size + size, len(branch)) - 1]
        calls = graph.node("calls", f"call {first}" if first == last else f"calls {first}–{last}")
        for item in (item for entry in (new if at % size else shown) for item in entry):
            graph.carry(item, calls)
        if not at % size or delta.manifest.envelope != version.timeline.manifests[branch[at - 1]].envelope:
            graph.carry(_Item("system prompt and tools", "verbatim", "", delta.manifest.zones["system"]), calls)
        for source in {item.source for entry in new for item in entry} - {"user", "assistant"}:
            least = max(_PILE_TOKENS, _PILE_SHARE * delta.manifest.tokens, worst.get(source, (0, ""))[0] + 1)
            if items[source] >= _PILE_ITEMS and tokens[source] >= least:
                share = min(tokens[source] / delta.manifest.tokens, 1)
                worst[source] = (
                    tokens[source],
                    f"pile-up: {items[source]} items fill {share:.0%} of call {delta.number}",
                )
    for source, (_, mark) in worst.items():
        graph.node("source", source).marks.append(mark)
    _add_scopes(graph, version)
    return graph.flow()


def _name(source: Source) -> str:
    return {"result": f"tool: {source.tool}", "call": "assistant"}.get(source.kind, source.kind)


def _items(version: Version, entry: EntryForm, edits: dict[tuple[int, int | None], str]) -> Iterator[_Item]:
    blocks = entry.blocks
    for block in blocks:
        yield _block_item(version, block)
    for source in version.transcript[entry.seq].sources if entry.seq is not None else ():
        if (text := shown_text(entry, source)) is not None:
            edit = edits.get((source.seq, source.part)) or edits.get((source.seq, None), "verbatim")
            alone = not blocks and len(version.transcript[source.seq].sources) == 1
            size = entry.tokens if alone else version.editor.count(text)
            yield _Item(_name(source), "verbatim" if text == source.original else edit, source, size)


def _block_item(version: Version, block: Block) -> _Item:
    kind, records = block.kind, version.transcript.records
    handle = HANDLE.fullmatch(block.key) or HANDLE.fullmatch(block.source)
    seq, part = block.span[:2] if block.span else (int(handle[1]), int(handle[2] or 0)) if handle else (len(records), 0)
    quotes = kind not in _SOURCES and seq < len(records) and part < len(records[seq].sources)
    source = _name(records[seq].sources[part]) if quotes else _SOURCES.get(kind, "archived steps")
    transformation = "shrunk" if block.state == "shrunk" else _TRANSFORMATIONS.get(kind, "verbatim")
    return _Item(source, transformation, (seq, block.text), version.editor.count(block.text))


def _add_scopes(graph: _Graph, version: Version) -> None:
    """Add each scope that was handed out, marked if it holds an identifier that only undeclared tools printed."""
    on_branch = set(version.branch)
    events = [e for e in version.timeline.log.events(version.conversation) if e["kind"] == "scope"]
    events = [event for event in events if event["call"] in on_branch]
    printed: dict[str, set[str]] = {}
    public: set[str] = set()
    for source in (source for record in version.transcript.records if events for source in record.sources):
        if source.kind == "result":
            for name in set(source.names) - public:
                printed.setdefault(name, set()).add(source.tool)
        else:
            public.update(name for name in source.names if name not in printed)
    declared_in_policy = version.policy.get("scopes", {})
    for event in events:
        scope = graph.node("scope", f"scope: {event['name']}")
        allowed = set(declared_in_policy.get(event["name"], event["declared"])["tools"])
        for stored in event["blocks"]:
            block, slice_name = from_stored(Block, stored), stored["slice"]
            item = _block_item(version, block)
            item = item._replace(transformation="verbatim") if slice_name in ("tools", "turns") else item
            leaked = {n: min(printed[n]) for n in names(block.text) if n in printed and not allowed & printed[n]}
            if not leaked or item.source not in {f"tool: {tool}" for tool in leaked.values()}:
                graph.carry(item, scope)
            for tool in sorted(set(leaked.values())):
                graph.carry(item._replace(source=f"tool: {tool}", transformation="passed on"), scope, outside=True)
                mark = f"saw data of {tool} outside its scope"
                if not any(known.startswith(mark) for known in scope.marks):
                    example = min(name for name in leaked if leaked[name] == tool)
                    scope.marks.append(f"{mark}: {example}, in its {slice_name}")
