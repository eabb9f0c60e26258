"""Whether a text was in a call's view, and if not, what became of it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from trimtab.blocks import Block
from trimtab.debug.needle import Needle, normalized
from trimtab.debug.shown import Decided, Shown, decisions_in, label, shown_text
from trimtab.debug.timeline import Delta
from trimtab.debug.version import Version
from trimtab.errors import InputError
from trimtab.history.transcript import Source
from trimtab.jsonio import compact, strings_in
from trimtab.text.terms import find_whole
from trimtab.window.view import EntryForm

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


@dataclass(frozen=True, slots=True)
class Loss:
    """How one occurrence of the text left the view."""

    action: str
    call: int
    reason: str
    origin: str
    arrived: int | None
    excerpt: str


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
    found = _trace(version, text, Needle(text, find_whole))
    if found.verdict == "never arrived" and normalized(text).strip("0123456789") != normalized(text):
        # It may be meant as a part, such as the start of a hash.
        return _trace(version, text, Needle(text, str.find))
    return found


def _trace(version: Version, text: str, needle: Needle) -> Why:
    number = version.number
    places = list(_places(version, needle))
    # An observed call sent the whole history, whatever the policy would have done to it.
    lost = _lost_prompts(version, needle) if version.observed else _losses(version, needle)
    losses = sorted(lost, key=lambda loss: (-loss.call, loss.origin.startswith("message")))
    densified = [loss for loss in losses if loss.action == "densified"]
    if places:
        more = f", and in {len(places) - 1} more" if len(places) > 1 else ""
        verdict, said = "in view", f"Call {number} saw it in the {places[0].zone} zone: {places[0].origin}{more}."
    elif densified:
        verdict, said = "densified", f"Call {number} saw it in a denser spelling: {densified[0].origin}."
    elif losses:
        loss = losses[0]
        came = f"It arrived at call {loss.arrived}" if loss.arrived else "It was known"
        verdict = loss.action
        said = f"Call {number} did not see it. {came} ({loss.origin}) and was {verdict} at call {loss.call}: "
        said += f"{loss.reason}."
    elif elsewhere := _arrival_elsewhere(version, needle):
        verdict, said = "not on this branch", f"Call {number} did not see it. It first arrives at call {elsewhere}."
    else:
        verdict, said = "never arrived", "It never arrived: no message, prompt or added block holds this text."
    return Why(text, number, verdict, said, places[:_MOST_LISTED], losses[:_MOST_LISTED])


def _places(version: Version, needle: Needle) -> Iterator[Place]:
    def written(block: Shown) -> str:
        return f"{block.tool} {block.text}" if block.kind == "call" else block.before + block.text + block.after

    for _, group in groupby(version.blocks, lambda block: block.message):
        blocks = list(group)
        hits = [(block, excerpt) for block in blocks if (excerpt := needle.find(block.text))]
        # A text may be in a label, or run from one quotation into the next.
        hits = hits or [(block, excerpt) for block in blocks if (excerpt := needle.find(written(block)))]
        if not hits and len(blocks) > 1 and (excerpt := needle.find("".join(map(written, blocks)))):
            hits = [(blocks[0], excerpt)]
        for block, excerpt in hits:
            yield Place(block.id, block.zone, block.origin, block.state, block.message, excerpt)


def _losses(version: Version, needle: Needle) -> Iterator[Loss]:
    deltas = list(version.timeline.deltas(version.branch))
    yield from _lost_messages(version, needle, deltas)
    yield from _lost_additions(needle, deltas)
    yield from _lost_prompts(version, needle)
    for delta in deltas:
        for decision in delta.manifest.decisions:
            if decision.action == "rejected" and normalized(decision.text).lower() == needle.text:
                yield Loss("rejected", delta.number, decision.reason, f"document {decision.text}", None, "")


def _lost_messages(version: Version, needle: Needle, deltas: list[Delta]) -> Iterator[Loss]:
    hits: dict[int, list[tuple[Source, str]]] = {}
    for record in version.transcript.records:
        reasoning = [Source(record.seq, _REASONING, "assistant", text, "") for text in record.message.fixed]
        for source in (*record.sources, *reasoning):
            if excerpt := needle.find(source.original) or (source.kind == "call" and needle.find(source.tool)):
                hits.setdefault(record.seq, []).append((source, excerpt))
    lost: dict[Source, Loss] = {}
    arriving = 0
    for delta in deltas:
        first, arriving = arriving, arriving + len(version.timeline.calls[delta.number].added)
        now, about = {entry.seq: entry for entry in delta.manifest.entries}, _decisions_by_message(delta)
        for seq in hits.keys() & {*range(first, arriving), *now, *(entry.seq for entry in delta.removed)}:
            for source, excerpt in hits[seq]:
                if seq in now and _shows(now[seq], source, needle):
                    lost.pop(source, None)
                    continue
                action, reason = _cause(delta, about, source)
                if source.part == _REASONING and seq in now:
                    action, reason = "removed", "an edit before this reasoning invalidated its signature"
                # A densified result is still readable, so what happens to it later is the loss.
                if source not in lost or (lost[source].action == "densified" and (action or seq not in now)):
                    reason = reason or delta.manifest.reason or "no reason was logged"
                    origin, arrived = label(seq, source.kind, source.tool), version.arrival_of(seq)
                    action = action or ("reduced" if seq in now else "archived")
                    lost[source] = Loss(action, delta.number, reason, origin, arrived, excerpt)
    yield from (lost[source] for source in sorted(lost, key=lambda source: -source.seq))


def _shows(entry: EntryForm, source: Source, needle: Needle) -> bool:
    if source.part == _REASONING:
        return not entry.patch.drop_reasoning
    if source.kind == "call":
        return source.call is None or source.call.id not in entry.patch.dropped_calls
    return bool(needle.find(shown_text(entry, source) or ""))


def _decisions_by_message(delta: Delta) -> dict[int | None, list[Decided]]:
    about: dict[int | None, list[Decided]] = defaultdict(list)
    for found in decisions_in(delta.number, delta.manifest):
        for seq in found.seqs:
            about[seq].append(found)
        # A fold is logged under the failed result, and takes the call before it along.
        if found.action == "folded":
            about[None].append(found)
    return about


def _cause(delta: Delta, about: dict[int | None, list[Decided]], source: Source) -> tuple[str, str]:
    """What this call decided about a source. The more specific of several decisions wins."""
    own = [found for found in about[source.seq] if found.part in (None, source.part)]
    if not own and source.kind in ("call", "assistant"):
        own = about[None][:1]
    if not own:
        return "", ""
    best = max(reversed(own), key=lambda found: (found.action != "densified", found.action != "archived"))
    whole = best.action == "archived" and delta.manifest.reason
    return best.action, f"{best.reason} ({delta.manifest.reason})" if whole else best.reason


def _lost_additions(needle: Needle, deltas: list[Delta]) -> Iterator[Loss]:
    def holding(entry: EntryForm) -> list[tuple[Block | None, str]]:
        """For each insert that holds the text: the block that does, or else its first."""
        found = []
        for insert in entry.inserts:
            if excerpt := needle.find(insert.text):
                holders = [block for block in insert.blocks if needle.find(block.text)] or insert.blocks
                found.append((holders[0] if holders else None, excerpt))
        return found

    since = None
    shown: dict[int, list[tuple[Block | None, str]]] = {}
    for delta in deltas:
        was = [hit for entry in delta.removed for hit in shown.pop(id(entry), ())]
        shown |= {id(entry): hits for entry in delta.manifest.entries if (hits := holding(entry))}
        if shown:
            since = since or delta.number
        elif was:
            block, excerpt = was[-1]
            kind = block.kind if block else "note"
            action, reason = "removed", delta.manifest.reason or "it was replaced"
            for decision in delta.manifest.decisions:
                if block and decision.action == "shrunk" and decision.text == block.key:
                    action, reason = "superseded" if "replaced" in decision.reason else "reduced", decision.reason
                elif block and decision.action == "rule left" and decision.text == block.text:
                    action, reason = "archived", decision.reason
            if action == "removed" and kind not in ("pin", "task"):
                action, reason = "archived", f"it was not chosen again when the view was rebuilt ({reason})"
            origin = f"added as {kind}" + (f", {block.source}" if block and block.source else "")
            yield Loss(action, delta.number, reason, origin, since, excerpt)
            since = None


def _lost_prompts(version: Version, needle: Needle) -> Iterator[Loss]:
    timeline = version.timeline
    manifests = [timeline.manifests[number] for number in version.branch]
    indexes = timeline.log.bodies(timeline.row.family, {manifest.envelope for manifest in manifests})
    values = timeline.log.bodies(timeline.row.family, {key for index in indexes.values() for key in index.values()})
    found = {key: needle.find(compact(value)) for key, value in values.items() if isinstance(value, str | list | dict)}
    since, excerpt = None, ""
    for number, manifest in zip(version.branch, manifests, strict=True):
        own = [(name, found[key]) for name, key in indexes[manifest.envelope].items() if found.get(key)]
        routed = manifest.routed
        if own and own[0][0] == "tools" and routed.hides_any and number == version.number:
            tools = values[indexes[manifest.envelope]["tools"]]
            for name in (version.wire.tool_name(tool) for tool in tools if needle.find(compact(tool))):
                if routed.hides(name):
                    why = "its skill is not loaded" if routed.declared is None else "nothing has matched or found it"
                    yield Loss("routed away", number, why, f"the tool {name}", since, own[0][1])
        if now := own[0][1] if own else needle.find(manifest.routed.prompt):
            since, excerpt = since or number, now
        elif since:
            yield Loss("removed", number, "the system prompt or the tools changed", "the prompt", since, excerpt)
            since = None


def _arrival_elsewhere(version: Version, needle: Needle) -> int | None:
    timeline, own = version.timeline, set(version.branch)
    others = [number for number in timeline.calls if number not in own]
    digests = {number: [entry.body for entry in timeline.manifests[number].entries] for number in others}
    bodies = timeline.log.bodies(timeline.row.family, {key for keys in digests.values() for key in keys})
    holding = {key for key, body in bodies.items() if any(map(needle.find, strings_in(body)))}
    return next((number for number in others if holding.intersection(digests[number])), None)
