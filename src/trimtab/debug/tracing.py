"""Whether a text was in a call's view, and if not, what became of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from trimtab.blocks import Block
from trimtab.debug.causes import Causes
from trimtab.debug.needle import Needle, normalized
from trimtab.debug.shown import Shown, label, section_of, shown_text
from trimtab.debug.timeline import Delta
from trimtab.debug.version import Version
from trimtab.errors import InputError
from trimtab.history.transcript import Source
from trimtab.jsonio import as_text, compact, strings_in
from trimtab.text.terms import find_whole
from trimtab.window.view import EntryForm, Insert

MAX_TEXT_CHARS = 100_000
"""The search runs over the whole history, so a pasted file is refused."""
_MOST_LISTED = 50
"""A common word is in thousands of places, and the first few answer the question."""
_REASONING = -1
"""Stands in `Source.part` for reasoning and other text that has no handle."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where the text stands in the view."""

    block: str
    zone: str
    origin: str
    state: str
    message: int | None
    excerpt: str
    mark: tuple[int, int] = (0, 0)
    """The match's start and end in the excerpt."""
    handle: str = ""
    """Of the message that it is or quotes."""


@dataclass(frozen=True, slots=True)
class Loss:
    """How one occurrence of the text left the view."""

    action: str
    call: int
    reason: str
    origin: str
    arrived: int | None
    """For a quotation, the call at which its message arrived."""
    excerpt: str = ""
    mark: tuple[int, int] = (0, 0)
    handle: str = ""
    """Of the message that held it. `originals` and `Conversation.expand` read it."""
    original: str = ""
    """The whole text, where no handle leads to it."""
    quoted_in: str = ""
    """The section that had quoted the message, where it was the quotation that left."""


@dataclass(frozen=True, slots=True)
class Why:
    text: str
    call: int
    verdict: str
    """`in view`, `never arrived`, `not on this branch`, or the action of the latest loss."""
    explanation: str
    places: list[Place]
    losses: list[Loss]
    """The latest first."""

    @property
    def seen(self) -> bool:
        """Whether the model could read it. A densified result has the same content in another spelling."""
        return self.verdict in ("in view", "densified")


def why(version: Version, text: str) -> Why:
    if not isinstance(text, str) or len(text) > MAX_TEXT_CHARS or not normalized(text):
        raise InputError(f"The text to look for has 1 to {MAX_TEXT_CHARS:,} characters.")
    found = _Trace(version, Needle(text, find_whole)).answer(text)
    if found.verdict == "never arrived" and normalized(text).strip("0123456789") != normalized(text):
        # It may be meant as a part, such as the start of a hash.
        return _Trace(version, Needle(text, str.find)).answer(text)
    return found


_Lost = tuple[Loss, Source | None]
"""A loss whose `original` is the text that left, and the message that held it."""


class _Trace:
    def __init__(self, version: Version, needle: Needle) -> None:
        self._version, self._needle = version, needle
        self._hits: dict[int, list[Source]] = {}
        """The texts of the history that hold it, by message."""
        for record in version.transcript.records:
            reasoning = [
                Source(record.seq, _REASONING, "assistant", text, record.link) for text in record.message.fixed
            ]
            for source in (*record.sources, *reasoning):
                if needle.is_in(source.original) or (source.kind == "call" and needle.is_in(source.tool)):
                    self._hits.setdefault(record.seq, []).append(source)

    def answer(self, text: str) -> Why:
        number, seen = self._version.number, list(self._places())
        lost = sorted(self._losses(), key=lambda pair: (-pair[0].call, bool(pair[1] and not pair[0].quoted_in)))
        places = [self._place(*pair) for pair in seen[:_MOST_LISTED]]
        densified = [loss for loss, _ in lost if loss.action == "densified"]
        if places:
            more = f", and in {len(seen) - 1} more" if len(seen) > 1 else ""
            verdict, said = "in view", f"Call {number} saw it in the {places[0].zone} zone: {places[0].origin}{more}."
        elif densified:
            verdict, said = "densified", f"Call {number} saw it in a denser spelling: {densified[0].origin}."
        elif lost:
            verdict, said = lost[0][0].action, f"Call {number} did not see it. {self._story(lost)}"
        elif other := self._arrival_elsewhere():
            verdict, said = "not on this branch", f"Call {number} did not see it. It first arrives at call {other}."
        else:
            verdict, said = "never arrived", "It never arrived: no message, prompt or added block holds this text."
        return Why(text, number, verdict, said, places, [self._loss(*pair) for pair in lost[:_MOST_LISTED]])

    def _story(self, lost: list[_Lost]) -> str:
        """What became of the message, and then of its last quotation."""
        latest, source = lost[0]
        own = next((loss for loss, held in lost if source and held is source and not loss.quoted_in), latest)
        came = f"It arrived at call {own.arrived}" if own.arrived else "It was known"
        said = f"{came} ({own.origin}) and was {own.action} at call {own.call}: {own.reason}."
        if own is not latest:
            said += f" Its quotation ({latest.quoted_in}) left at call {latest.call}: {latest.reason}."
        if source and len(self._hits) > 1:
            said += (
                f" {len(self._hits)} messages held it, the first at call {self._version.arrival_of(min(self._hits))}."
            )
        return said

    def _place(self, block: Shown, text: str) -> Place:
        source = self._source_of(block.seq, block.part, self._version.number) if block.seq is not None else None
        where = (block.id, block.zone, block.origin, block.state, block.message)
        return Place(*where, *self._needle.excerpt(text), self._handle(source))

    def _loss(self, loss: Loss, source: Source | None) -> Loss:
        (excerpt, mark), handle = self._needle.excerpt(loss.original), self._handle(source)
        return replace(loss, excerpt=excerpt, mark=mark, handle=handle, original="" if handle else loss.original)

    def _handle(self, source: Source | None) -> str:
        return self._version.handle_of(source.seq, source.part) if source and source.part != _REASONING else ""

    def _source_of(self, seq: int, part: int, call: int) -> Source | None:
        """The text that a block of that call took it from. A file's lines and a ledger's come from several."""
        if own := self._hits.get(seq):
            return next((source for source in own if source.part == part), own[0])
        earlier = (at for at in reversed(self._hits) if self._version.arrival_of(at) <= call)
        return next((self._hits[at][0] for at in earlier), None)

    def _places(self) -> Iterator[tuple[Shown, str]]:
        def written(block: Shown) -> str:
            return f"{block.tool} {block.text}" if block.kind == "call" else block.before + block.text + block.after

        holds = self._needle.is_in
        for _, group in groupby(self._version.uncounted_blocks, lambda block: block.message):
            blocks = list(group)
            hits = [(block, block.text) for block in blocks if holds(block.text)]
            # A text may be in a label, or run from one quotation into the next.
            hits = hits or [(block, text) for block in blocks if holds(text := written(block))]
            if not hits and len(blocks) > 1 and holds(text := "".join(map(written, blocks))):
                hits = [(blocks[0], text)]
            yield from hits

    def _losses(self) -> Iterator[_Lost]:
        version = self._version
        yield from ((loss, None) for loss in self._lost_prompts())
        # An observed call sent the whole history, whatever the policy would have done to it.
        if version.observed:
            return
        deltas = list(version.timeline.deltas(version.branch))
        yield from self._lost_messages(deltas)
        yield from self._lost_additions(deltas)
        for delta in deltas:
            for decision in delta.manifest.decisions:
                if decision.action == "rejected" and normalized(decision.text).lower() == self._needle.text:
                    yield Loss("rejected", delta.number, decision.reason, f"document {decision.text}", None), None

    def _lost_messages(self, deltas: list[Delta]) -> Iterator[_Lost]:
        lost: dict[Source, Loss] = {}
        arriving = 0
        for delta in deltas if self._hits else ():
            first, arriving = arriving, arriving + len(self._version.timeline.calls[delta.number].added)
            now = {entry.seq: entry for entry in delta.manifest.entries}
            if not (touched := self._hits.keys() & {*range(first, arriving), *now, *(e.seq for e in delta.removed)}):
                continue
            causes = Causes(delta)
            for source in (source for seq in touched for source in self._hits[seq]):
                seq, kind = source.seq, "other" if source.part == _REASONING else source.kind
                if seq in now and self._shows(now[seq], source):
                    lost.pop(source, None)
                # A densified result is still readable, so what happens to it later is the loss.
                elif source not in lost or (
                    lost[source].action == "densified" and (causes.decided(seq, source.part, kind) or seq not in now)
                ):
                    action, reason = causes.of_message(seq, source.part, kind)
                    origin, arrived = label(seq, kind, source.tool), self._version.arrival_of(seq)
                    text = f"{source.tool} {source.original}" if kind == "call" else source.original
                    lost[source] = Loss(action, delta.number, reason, origin, arrived, original=text)
        yield from ((lost[source], source) for source in sorted(lost, key=lambda source: -source.seq))

    def _shows(self, entry: EntryForm, source: Source) -> bool:
        if source.part == _REASONING:
            return not entry.patch.drop_reasoning
        if source.kind == "call":
            return source.call is None or source.call.id not in entry.patch.dropped_calls
        text = shown_text(entry, source)
        return text is source.original or self._needle.is_in(text or "")

    def _lost_additions(self, deltas: list[Delta]) -> Iterator[_Lost]:
        holds, since = cache(self._needle.is_in), 0
        shown: dict[int, Insert] = {}
        for delta in deltas:
            was = [shown.pop(id(entry)) for entry in delta.removed if id(entry) in shown]
            shown |= {id(e): insert for e in delta.manifest.entries for insert in e.inserts if holds(insert.text)}
            if shown:
                since = since or delta.number
            elif was:
                yield self._lost_addition(was[-1], delta, since)
                since = 0

    def _lost_addition(self, insert: Insert, delta: Delta, since: int) -> _Lost:
        whole = Block("progress", insert.text)
        block = next((block for block in insert.blocks if self._needle.is_in(block.text)), whole)
        action, reason = Causes(delta).of_addition(block.kind, block.key, block.text)
        section = section_of(insert.fence, block.kind)
        origin = f"added to the {section}" + (block.source and f", {block.source}")
        loss = Loss(action, delta.number, reason, origin, since, original=block.text)
        # What the caller gave beside the messages is no quotation, even if a message says the same.
        is_given = insert.fence in ("profile", "pins", "task", "memory", "documents")
        seq, part = block.span[:2] if block.span else (-1, 0)
        if is_given or not (source := self._source_of(seq, part, delta.number - 1)):
            return loss, None
        origin, arrived = label(source.seq, source.kind, source.tool), self._version.arrival_of(source.seq)
        return replace(loss, origin=origin, arrived=arrived, quoted_in=section), source

    def _lost_prompts(self) -> Iterator[Loss]:
        version, holds = self._version, self._needle.is_in
        timeline = version.timeline
        manifests = [timeline.manifests[number] for number in version.branch]
        indexes = timeline.log.bodies(timeline.row.family, {manifest.envelope for manifest in manifests})
        values = timeline.log.bodies(timeline.row.family, {key for i in indexes.values() for key in i.values()})
        found = {key for key, value in values.items() if isinstance(value, str | list | dict) and holds(as_text(value))}
        holders = {name: [as_text(values[k]) for k in index.values() if k in found] for name, index in indexes.items()}
        since, text = None, ""
        for number, manifest in zip(version.branch, manifests, strict=True):
            skills = manifest.routed.prompt
            if now := holders[manifest.envelope] or ([skills] if skills and holds(skills) else []):
                since, text = since or number, now[0]
            elif since:
                reason = "the system prompt or the tools changed"
                yield Loss("removed", number, reason, "the prompt", since, original=text)
                since = None
        if (key := indexes[version.manifest.envelope].get("tools")) in found:
            routed = version.manifest.routed
            read = {block.tool: block.text for block in version.uncounted_blocks if block.kind == "tool"}
            for name, text in ((version.wire.tool_name(tool), compact(tool)) for tool in values[key]):
                if holds(text) and not holds(read.get(name, "")):
                    in_skill = routed.declared is None and routed.hides(name)
                    reason = "its skill is not loaded" if in_skill else "nothing has matched or found it"
                    yield Loss("routed away", version.number, reason, f"the tool {name}", since, original=text)

    def _arrival_elsewhere(self) -> int | None:
        timeline, own = self._version.timeline, set(self._version.branch)
        others = [number for number in timeline.calls if number not in own]
        digests = {number: [entry.body for entry in timeline.manifests[number].entries] for number in others}
        bodies = timeline.log.bodies(timeline.row.family, {key for keys in digests.values() for key in keys})
        holding = {key for key, body in bodies.items() if any(map(self._needle.is_in, strings_in(body)))}
        return next((number for number in others if holding.intersection(digests[number])), None)
