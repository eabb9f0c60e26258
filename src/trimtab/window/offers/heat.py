"""How likely the agent is to need each identifier again, judged by who has used it and how lately."""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import repeat

from trimtab.blocks import Block
from trimtab.history.archive import Archive
from trimtab.history.transcript import Source
from trimtab.text.identifiers import lines
from trimtab.window.naming import naming_of
from trimtab.window.selector import REPEAT_WORTH
from trimtab.window.view import Entry

_HEAT = {"user": 1.5, "call": 1.0, "assistant": 1.0, "result": 0.1, "system": 0.0}
"""What was only printed by a tool counts for little."""
_LINE_HEAT = 0.35
"""For a whole line that the agent wrote, since a later edit must quote it."""
_HALF_LIFE, STEPS_REMEMBERED = 40, 600
_OLD_TASK = 0.5
_PATH_WEIGHT, _FOLDER_SHARE, _MOST_FROM_FOLDER = 2.0, 0.1, 0.5
"""A call can seldom do without a path or guess it, and work tends to stay within a folder."""
_SATURATION, _CROWDING = 0.6, 0.5
"""The tenth use of a name adds less than the first, and one name among hundreds counts for less than one of few."""
_READ_CHARS = 100_000


def unshown_heat(
    archive: Archive, kept: list[Entry], taken: Sequence[Block], unread: Container[int]
) -> dict[str, float]:
    """Each identifier's heat, lowered if the request will show it anyway."""
    worth = _heat(archive, unread)
    shown = [*(block.text for block in taken), *(text for entry in kept for text in _texts_of(entry) if text)]
    for name in worth.keys() & set().union(*map(naming_of(archive.transcript).names_and_lines, shown)):
        worth[name] *= REPEAT_WORTH
    return worth


def used_names(archive: Archive) -> set[str]:
    """The identifiers that the user or the agent has written lately, as against those that tools only printed."""
    records = archive.transcript.records[-2 * STEPS_REMEMBERED :]
    return set().union(*(source.names for record in records for source in record.sources if source.kind != "result"))


def _heat(archive: Archive, unread: Container[int]) -> dict[str, float]:
    transcript, task_start = archive.transcript, archive.task_start
    now = transcript[-1].step_number
    total: dict[str, float] = {}
    for record in reversed(transcript.records):
        if (age := now - record.step_number) > STEPS_REMEMBERED:
            break
        weight = (1 if record.seq >= task_start else _OLD_TASK) / (1 + age / _HALF_LIFE)
        for source in () if record.seq in unread else record.sources:
            for used, worth, crowding in source.derived(_uses):
                gain = worth * weight * crowding
                for name in used:
                    total[name] = total.get(name, 0.0) + gain
    paths = {name: name.rpartition("/")[0] for name in sorted([n for n in total if "/" in n and n[-1] != "\n"])}
    folders: dict[str, float] = defaultdict(float)
    for path, folder in paths.items():
        folders[folder] += total[path] * _FOLDER_SHARE
    heat = dict(zip(total, map(pow, total.values(), repeat(_SATURATION)), strict=True))
    for path, folder in paths.items():
        heat[path] = (total[path] + min(folders[folder], _MOST_FROM_FOLDER)) ** _SATURATION * _PATH_WEIGHT
    return heat


def _uses(source: Source) -> tuple[tuple[tuple[str, ...], float, float], ...]:
    """Its identifiers, and the lines that it writes: each lot with its heat, and the share that each of them gets."""
    written = tuple(lines(source.text[:_READ_CHARS])) if source.kind == "call" else ()
    lots = ((source.names, _HEAT[source.kind]), (written, _LINE_HEAT))
    return tuple((used, worth, (10 / max(len(used), 3)) ** _CROWDING) for used, worth in lots if used)


def _texts_of(entry: Entry) -> list[str]:
    message = entry.message
    return [message.text, *(r.text for r in message.results), *(c.arguments.replace("\\n", " ") for c in message.calls)]
