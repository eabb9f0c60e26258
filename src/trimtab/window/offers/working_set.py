"""The working set: the present text of what is in use, in whole functions, rows and objects."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from heapq import nlargest
from itertools import count, repeat
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from trimtab.blocks import Block, Offer
from trimtab.history.actions import action_of, essentials
from trimtab.history.calls import nature_of
from trimtab.history.entities import identity_of
from trimtab.history.fields import Thinned
from trimtab.history.outcomes import ending_of, frame_of, may_change
from trimtab.history.plans import is_planning
from trimtab.history.transcript import NAMED_CHARS, Source
from trimtab.history.turns import is_report
from trimtab.text import identifiers
from trimtab.window.naming import names_in
from trimtab.window.offers import files
from trimtab.window.offers.actions import in_full, line_for
from trimtab.window.offers.files import Part, parts_of
from trimtab.window.offers.heat import STEPS_REMEMBERED
from trimtab.window.offers.labels import (
    call_label,
    confidence_label,
    gist,
    result_label,
    short_output,
)
from trimtab.window.offers.scene import Scene
from trimtab.window.selector import offered

_READ_CHARS_A_TOKEN = 50
"""Going back, this much text is looked at for each token of room: about 12 times what could be shown."""
_CONSIDERED_CHARS_A_TOKEN = 6
_NEAR_AT_HAND = 0.002
"""The worth of a character of the newest text, beside the identifiers in it."""
_WRITTEN, _EDITED, _LAST_OUTPUT = 4, 20, 30
"""How many times over a text counts if the agent wrote it, edited it into a file, or ran a command for it."""
_JUST_WRITTEN = 6
"""Steps for which a new file counts as an edit does, since it is about to be run and revised."""
_ROWS_OF_A_KIND = 24
"""More parts than this from one result are filler: the agent can ask again."""
_TOKENS_A_CALL = 50
_LINE_RANGE = re.compile(r"\d+,\d+p")
_LONGEST_SCRIPT = 4000
_FILES_NAMED = 12
_FIRST = 1000.0
"""A worth that no text earns by its identifiers."""
_VALUES_CONSIDERED, _LONGEST_VALUE = 100, 200


_Quote: TypeAlias = Callable[[int, int, float], Offer]
"""Makes an offer from a start, an end and a score."""
_Candidate: TypeAlias = tuple[float, Part, float, _Quote]
"""With its worth for each character, and its score."""
_DENSITY = itemgetter(0)


def offers(scene: Scene, room: int) -> list[Offer]:
    listed = [*_file_lists(scene), *_latest_values(scene)]
    stated = {block.source.partition(" ")[0] for block in listed if block.kind == "fact" and block.state == "current"}
    budget = room * _READ_CHARS_A_TOKEN
    candidates = [*_from_files(scene, budget), *_from_results(scene, budget, stated)]
    made, chars = offered(listed, scene.count), 0
    # Parts that have a head in common share its offer.
    once = cache(lambda quote, start, end, score: quote(start, end, score))
    for _, (unit, names), score, quote in sorted(candidates, key=_DENSITY, reverse=True):
        if (chars := chars + unit.end - unit.start) > room * _CONSIDERED_CHARS_A_TOKEN + files.UNIT_CHARS * 8:
            break
        made.append(offer := once(quote, unit.start, unit.end, score))
        offer.covers, offer.needs = names, [once(quote, start, end, 0.0) for start, end in unit.heads] or ()
    return [*made, *_calls(scene, room), *_last_scratch_file(scene)]


def _last_scratch_file(scene: Scene) -> Iterator[Offer]:
    """The latest file that the agent wrote, if it has deleted it already. The next is often written on its model."""
    for record in reversed(scene.transcript.records):
        if scene.age(record.seq) > _JUST_WRITTEN:
            return
        for result in record.results:
            if written := [use for use in action_of(result).uses if use.verb == "write" and use.text]:
                path, text = written[-1].path, written[-1].text or ""
                is_gone = any(file.deleted and file.path.endswith(path) for file in scene.archive.files)
                if is_gone and record.seq not in scene.in_view and len(text) <= _LONGEST_SCRIPT:
                    block = Block(
                        "fact", f"\n{text.rstrip()}", f"{(result.asked_by or result).handle} {path}, since deleted"
                    )
                    (offer,) = offered([block], scene.count)
                    offer.covers = sorted(identifiers.names(text) | identifiers.lines(text))
                    offer.score = len(text) * _NEAR_AT_HAND * _WRITTEN
                    yield offer
                return


def _calls(scene: Scene, room: int) -> Iterator[Offer]:
    """Calls that name something in use, since the agent will make their like again. They join the ledger."""
    latest: dict[tuple[str, str], tuple[float, Source, tuple[str, ...]]] = {}
    folded = scene.archive.lessons.by_source
    for record in scene.recent_records(STEPS_REMEMBERED):
        for result in record.results:
            if (named := result.derived(_named_call)) and result not in folded and named.line not in latest:
                is_new = named.has_own_line and record.seq not in scene.in_view and result not in scene.told
                worth = _worth_of(scene, named.names) / len(named.line[1]) if is_new else 0.0
                latest[named.line] = worth, result, named.names
    for worth, result, names in nlargest(room // _TOKENS_A_CALL, latest.values(), key=_DENSITY):
        if worth:
            offer = line_for(scene, result, result.derived(in_full))
            offer.covers = names
            yield offer


def _has_own_line(result: Source) -> bool:
    """What acts on the world, or went wrong, is shown only with the rest of its turn, by the ledger.

    The results of declared read-only tools are stated as latest values.
    """
    return not (nature_of(result).is_effect or ending_of(result).went_wrong or result.declared.read_only)


class _NamedCall(NamedTuple):
    line: tuple[str, str]
    """Its tool, and the text of its line."""
    names: tuple[str, ...]
    has_own_line: bool


def _named_call(result: Source) -> _NamedCall | None:
    if not result.asked_by or is_planning(result):
        return None
    text, has_own_line = f"{result.derived(in_full)} {short_output(result) or ''}", _has_own_line(result)
    # The figures of a shell's line ranges are of no further use.
    names = names_in(_LINE_RANGE.sub("", text.partition("(")[2])) if has_own_line else ()
    return _NamedCall((result.tool, text), names, has_own_line)


def _worth_of(scene: Scene, names: tuple[str, ...]) -> float:
    return sum(filter(None, map(scene.worth.get, names))) if names else 0.0


def _candidates(scene: Scene, parts: list[Part], nearness: Iterable[float], quote: _Quote) -> list[_Candidate]:
    made = []
    for part, near in zip(parts, nearness, strict=False):
        unit, names = part
        chars = unit.end - unit.start
        score = chars * near * _NEAR_AT_HAND
        made.append(((score + _worth_of(scene, names)) / chars, part, score, quote))
    return made


def _without_idle_rows(scene: Scene, parts: list[Part]) -> list[Part]:
    """Of a long table, the first rows show its shape, and the others matter only where someone has named them."""
    if not (rows := [part.unit for part in parts if part.unit.is_row]):
        return parts
    # A header comes with its rows, and says nothing alone.
    headers = {row.heads[-1] for row in rows if row.heads}
    parts = [part for part in parts if part.unit[:2] not in headers]
    if sum(part.unit.is_row for part in parts) <= _ROWS_OF_A_KIND:
        return parts
    # A value that many rows share, such as a region, names none of them.
    uses = Counter(name for part in parts for name in scene.used.intersection(part.names))
    named = {name for name, rows in uses.items() if rows <= _ROWS_OF_A_KIND}
    return [part for at, part in enumerate(parts) if not (at and part.unit.is_row and named.isdisjoint(part.names))]


def _nearness(scene: Scene, seq: int) -> float:
    return scene.freshness(seq) ** 3


def _from_files(scene: Scene, budget: int) -> Iterator[_Candidate]:
    whole = {block.source.partition(" ")[2] for block in scene.taken if block.kind == "file"}
    nearness_by = cache(partial(_nearness_in_changed_file, scene))
    for file in scene.recent_files:
        if budget <= 0:
            return
        is_shown = file.name in whole or (file.last_use in scene.just_cut and not file.changed)
        for passage in () if is_shown or file.deleted else files.passages(scene.archive, file, scene.whole):
            budget -= len(text := passage.text)
            parts = _without_idle_rows(scene, passage.parts)
            parts = [part for part in parts if part.names or text[part.unit.start : part.unit.end].strip()]
            nearness = [nearness_by(passage.origin(part.unit)) for part in parts] if file.changed else repeat(0.0)
            yield from _candidates(scene, parts, nearness, partial(passage.offer, scene, file))


def _nearness_in_changed_file(scene: Scene, origin: Source) -> float:
    nearness = _nearness(scene, origin.seq)
    if origin.kind != "call":
        return nearness
    is_edit = any(use.edits for use in action_of(origin).uses)
    return nearness * (_EDITED if is_edit or scene.age(origin.seq) <= _JUST_WRITTEN else _WRITTEN)


def _from_results(scene: Scene, budget: int, stated: set[str]) -> Iterator[_Candidate]:
    fates, folded = scene.archive.freshness.fates, scene.archive.lessons.by_source
    commands_since = count(1)
    latest: dict[tuple[str, ...], Source] = {}
    for record in scene.recent_records(STEPS_REMEMBERED):
        if budget <= 0:
            return
        for source in record.results:
            if (subject := source.derived(_subject)) and latest.setdefault(subject, source) is not source:
                continue
            if record.seq in scene.whole or record.seq in scene.just_cut:
                continue
            is_current = source not in fates or fates[source].kind == "edited"
            if source.handle in stated or not is_current or source in folded or not _is_data(scene, source):
                continue
            budget -= min(len(source.text), NAMED_CHARS)
            thinned = scene.archive.fields.thinned(source)
            quote = partial(_excerpt, scene, source, thinned)
            nearness = _nearness(scene, source.seq) * (len(source.text) <= 2 * files.UNIT_CHARS)
            if action_of(source).shell and may_change(source):
                # A failure's details are still to be acted on. Of a long run that passed, the ledger says enough.
                nearness = _nearness(scene, source.seq) if ending_of(source).went_wrong else nearness
                nearness *= _LAST_OUTPUT / max(len(source.text) / files.UNIT_CHARS / 2, 1) / next(commands_since)
            parts = _without_idle_rows(scene, _in_use(source.derived(_parts), thinned))
            if source in fates:
                parts = list(_holding(scene, source, parts))
            if scene.quotes(source):
                parts = [part for part in parts if not scene.shows(source, *part.unit[:2])]
            found = _candidates(scene, parts, repeat(nearness), quote)
            yield from sorted(found, key=_DENSITY, reverse=True)[:_ROWS_OF_A_KIND]


def _is_data(scene: Scene, result: Source) -> bool:
    """Whether it holds something that neither the files nor the ledger give."""
    if not result.asked_by:
        return False
    action, ending = action_of(result), ending_of(result)
    if not action.mixed and action.parts == 1 and result in scene.archive.files.used_by:
        return any(use.verb == "run" for use in action.uses)
    if short_output(result) is not None and (_has_own_line(result) or result in scene.told):
        return False
    return ending.status != "refused" and not (is_report(result) or is_planning(result))


def _subject(result: Source) -> tuple[str, ...]:
    """The script or command that it ran, or the record that it holds. A later result on that subject replaces it."""
    action = action_of(result)
    if action.shell and may_change(result) and ending_of(result).ran:
        scripts = tuple(use.path for use in action.uses if use.verb == "run")
        return scripts or tuple(map(str, essentials(result.arguments).values()))
    return identity_of(result)


def _parts(result: Source) -> list[Part]:
    frame = frame_of(result)
    start, end = (frame.start, frame.end) if result.text is result.original else (0, len(result.text))
    text = result.text[start : min(end, NAMED_CHARS)]
    return [Part(unit.moved(start), names) for unit, names in parts_of(text, names_in)] if text.strip() else []


def _holding(scene: Scene, source: Source, parts: list[Part]) -> Iterator[Part]:
    """The lines of these parts that no edit has taken out."""
    freshness = scene.archive.freshness
    runs = freshness.holding_lines(source)
    for part in parts:
        if freshness.holds(source, *part.unit[:2]):
            yield part
            continue
        for first, last in runs:
            if (start := max(first, part.unit.start)) < (end := min(last, part.unit.end)):
                names = tuple(name for name in part.names if name in source.text[start:end])
                yield Part(part.unit._replace(start=start, end=end, heads=()), names)


def _in_use(parts: list[Part], thinned: Thinned) -> list[Part]:
    return [part for part in parts if thinned.text(*part.unit[:2]).strip(",\n ")] if thinned.cuts else parts


def _excerpt(scene: Scene, source: Source, thinned: Thinned, start: int, end: int, score: float) -> Offer:
    label = result_label(scene.archive, source) + thinned.note
    return scene.quote("passage", source, start, end, label, score, thinned.text(start, end))


def _file_lists(scene: Scene) -> Iterator[Block]:
    recent = scene.recent_files
    for label, changed in (("files changed", True), ("files read", False)):
        listed = [file for file in recent if file.changed == changed]
        paths = [file.name + " (deleted)" * file.deleted for file in listed[:_FILES_NAMED]]
        # A shorter list stands by in case the longer has no room; one key admits only one of them.
        for named in {_FILES_NAMED, _FILES_NAMED // 4} if paths else ():
            more = f" and {len(listed) - named} more" if len(listed) > named else ""
            yield Block("progress", ", ".join(paths[:named]) + more, label, key=label, score=_FIRST * named**1.5)


def _latest_values(scene: Scene) -> Iterator[Block]:
    """What each read-only tool last returned, where that still holds, the newest first."""
    current = sorted(scene.archive.freshness.current(), key=lambda result: -result.seq)[:_VALUES_CONSIDERED]
    for rank, result in enumerate(current):
        if result.seq >= scene.archive.hidden_before and result.seq not in scene.in_view:
            is_short = len(result.text) <= _LONGEST_VALUE
            value = result.text.strip() if is_short else gist(scene.archive, result)
            label = f"{result.handle} latest {call_label(result)}{confidence_label(result) * is_short}"
            yield Block("fact", value, label, state="current" if is_short else "shrunk", score=_FIRST / (1 + rank) ** 2)
