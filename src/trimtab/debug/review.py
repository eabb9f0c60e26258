"""What in a request is likely to mislead or to waste room, and what is least needed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

from trimtab.debug.shown import Shown
from trimtab.debug.version import Version
from trimtab.history.archive import Archive
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Source
from trimtab.text.passages import clip
from trimtab.text.terms import term_set

_DROWNING_TOKENS = 2000
"""Less output than this after a rule is a short request, whatever its share."""
_REPEATED_SHARE, _SHORTEST_REPEAT = 0.9, 120
"""Only near copies are flagged, and not short texts such as 'OK', which repeat by nature."""
_FEWEST_UNUSED_CHARS, _FIELDS_NAMED = 200, 12
"""Less waste is not worth a policy's field list, and more names do not fit a line."""
_PIECE = re.compile(r"[^\n。]+?(?:[\n。]|[.!?] |$)")
_INSTRUCTIONS = ("system", "tool", "pin", "goal", "rule", "task")


@dataclass(frozen=True, slots=True)
class Flag:
    kind: Literal["drowned instruction", "failed example", "redundant", "unused fields"]
    block: str
    origin: str
    detail: str


class Rule(NamedTuple):
    text: str
    seq: int
    turn: int
    block: str | None
    """Where the view shows it, if it does."""


class _Reading:
    """The view's own messages, read as the engine reads a history."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self.entries = [entry for entry in version.entries if entry.seq is not None]
        self.archive = Archive(version.transcribe((entry.raw, version.wire.read(entry.raw)) for entry in self.entries))
        self._blocks = {(block.seq, block.part): block for block in version.blocks if not block.fence}

    def block(self, source: Source) -> Shown | None:
        return self._blocks.get((self.entries[source.seq].seq, source.part))

    def results(self) -> Iterator[tuple[Source, Shown]]:
        """The results that the model has already answered, and that are still shown at length."""
        records = self.archive.transcript.records
        for source in (source for record in records if record.step != records[-1].step for source in record.results):
            if (block := self.block(source)) and block.state not in ("expired", "superseded", "masked"):
                yield source, block

    def rules(self) -> Iterator[tuple[str, Shown]]:
        for statement in self.archive.rules.current:
            block = self.block(statement.source)
            if statement.is_firm and not statement.one_off and block and statement.text in block.text:
                yield statement.text, block


def flags(version: Version) -> list[Flag]:
    reading = _Reading(version)
    return [*_drowned(reading), *_failed(reading), *_redundant(reading), *_unused_fields(reading)]


def rules(version: Version) -> list[Rule]:
    """The standing instructions in all that the user has said on this branch."""
    quoted = {block.text: block.id for block in version.blocks if block.fence}
    own = {block.seq: block for block in version.blocks if block.kind == "user"}
    found = []
    for statement in Archive(version.transcript).rules.with_corrections():
        text, block = statement.text, own.get(statement.source.seq)
        place = block.id if block and text in block.text else quoted.get(text)
        found.append(Rule(text, statement.source.seq, statement.turn, place))
    return found


def _drowned(reading: _Reading) -> Iterator[Flag]:
    blocks = reading.version.blocks
    total, output, after = reading.version.tokens, 0, {}
    for block in reversed(blocks):
        after[block.id] = output
        output += block.tokens if block.kind in ("result", "document") else 0
    for text, block in dict(reading.rules()).items():
        if after[block.id] >= max(_DROWNING_TOKENS, total / 2):
            detail = f"{after[block.id]:,} tokens of tool output and documents follow “{clip(text, 100)}”"
            yield Flag("drowned instruction", block.id, block.origin, detail)


def _failed(reading: _Reading) -> Iterator[Flag]:
    lessons = reading.archive.lessons.by_source
    for source, block in reading.results():
        if source.kind == "result" and ending_of(source).went_wrong:
            detail = lessons[source].text if source in lessons else f"it failed with “{ending_of(source).evidence}”"
            yield Flag("failed example", block.id, block.origin, f"the model may copy this call: {detail}")


def _redundant(reading: _Reading) -> Iterator[Flag]:
    fates, outdated = reading.archive.freshness.fates, set()
    for source, block in reading.results():
        fate = fates.get(source)
        if fate and fate.kind in ("superseded", "stale") and (newer := reading.block(fate.by)):
            outdated.add(block.id)
            yield Flag("redundant", block.id, block.origin, f"it is out of date since {newer.origin}")
    later: dict[str, Shown] = {}
    for block in reversed(reading.version.blocks):
        if block.kind in ("result", "document", "passage", "recall", "user") and len(block.text) >= _SHORTEST_REPEAT:
            pieces = [piece.strip() for piece in _PIECE.findall(block.text) if piece.strip()]
            repeated = [piece for piece in pieces if piece in later]
            share = sum(map(len, repeated)) / (sum(map(len, pieces)) or 1)
            if share >= _REPEATED_SHARE and block.id not in outdated:
                detail = f"{share:.0%} of it is shown again, in {later[max(repeated, key=len)].origin}"
                yield Flag("redundant", block.id, block.origin, detail)
            later |= dict.fromkeys(pieces, block)


def _unused_fields(reading: _Reading) -> Iterator[Flag]:
    """A field counts as used if anyone names it or repeats one of its values."""
    version = reading.version
    said = [block.text for block in version.blocks if block.kind in ("user", "assistant", "call")]
    spoken = term_set(" ".join([*said, version.outcome.get("reply", "")]).replace("_", " "))
    values: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    newest = {}
    for source, block in reading.results():
        try:
            leaves = list(_leaves(json.loads(source.original), "")) if source.original[:1] in "[{" else []
        except (ValueError, RecursionError):
            continue
        shown = {name for name in {path.rpartition(".")[2] for path, _ in leaves} if name and name in block.text}
        for path, value in leaves:
            if path.rpartition(".")[2] in shown:
                values[source.tool][path].append(value)
                newest[source.tool] = block

    def is_spoken(text: str) -> bool:
        return bool(terms := term_set(text.replace("_", " "))) and len(terms & spoken) * 3 >= len(terms) * 2

    for tool, fields in values.items():
        sizes = {
            path: sum(map(len, seen))
            for path, seen in fields.items()
            if not is_spoken(path.rpartition(".")[2]) and not any(map(is_spoken, set(seen)))
        }
        if sum(sizes.values()) >= _FEWEST_UNUSED_CHARS:
            names = sorted(sizes, key=lambda path: -sizes[path])
            more = f" and {len(names) - _FIELDS_NAMED} more" if len(names) > _FIELDS_NAMED else ""
            detail = f"nobody used {', '.join(names[:_FIELDS_NAMED])}{more} ({sum(sizes.values()):,} characters)"
            yield Flag("unused fields", newest[tool].id, f"results of {tool}", detail)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for child in value:
            yield from _leaves(child, path)
    else:
        yield path, str(value)


def halve(version: Version) -> list[Shown]:
    """The blocks that would go if only half the tokens could stay: the flagged first, then the unrelated and old.

    Instructions, the live request and the newest step never go, so these may come to less than half.
    """
    reading, blocks = _Reading(version), version.blocks
    required = required_steps(version)
    instructing = {block.id for _, block in reading.rules()}
    flagged = {flag.block for flag in (*_failed(reading), *_redundant(reading))}

    def unit_of(block: Shown) -> int | str:
        return block.id if block.fence or block.message is None else version.entries[block.message].step

    units: dict[int | str, list[Shown]] = defaultdict(list)
    for unit, members in groupby(blocks, unit_of):
        units[unit] += members
    wanted = term_set(" ".join(block.text for step in required for block in units[step]))
    ranked = []
    for age, (unit, own) in enumerate(units.items()):
        if unit not in required and not any(b.kind in _INSTRUCTIONS or b.id in instructing for b in own):
            terms = term_set(" ".join(block.text for block in own))
            worth = len(terms & wanted) / (len(terms) or 1) + age / len(units) / 2
            ranked.append((flagged.isdisjoint(block.id for block in own), worth, age, own))
    excess, going = version.tokens / 2, set()
    for *_, own in sorted(ranked, key=lambda item: item[:3]):
        if excess > 0:
            going |= {block.id for block in own}
            excess -= sum(block.tokens for block in own)
    return [block for block in blocks if block.id in going]


def required_steps(version: Version) -> set[int]:
    """The newest step, the live request, and any block that the provider itself compacted into."""
    entries = version.entries
    requests = [entry for entry in entries if entry.message.role == "user" and entry.seq is not None]
    return {entry.step for entry in (*entries[-1:], *requests[-1:], *(e for e in entries if e.message.anchored))}
