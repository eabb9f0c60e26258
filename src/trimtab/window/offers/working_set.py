"""The archived passages that the agent is likely to need again, judged by the identifiers in them."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache
from heapq import nlargest

from trimtab.blocks import Offer
from trimtab.history.archive import Archive
from trimtab.history.search.index import Passage, passages_of
from trimtab.history.transcript import Source
from trimtab.text.identifiers import lines
from trimtab.window.offers.quoting import Quoter

_HEAT = {"user": 1.5, "call": 1.0, "assistant": 1.0, "result": 0.1, "system": 0.0}
_HALF_LIFE, _STEPS_REMEMBERED = 40, 600
_OLD_TASK = 0.5
_LINE_HEAT = 0.35
_PATH_WEIGHT, _FOLDER_SHARE, _MOST_FROM_FOLDER = 2.0, 0.1, 0.5
_SATURATION, _CROWDING = 0.6, 0.5
_PLACES, _TOKENS_PER_NAME = 2, 8
_OPEN_ITEM, _OPEN_ITEM_WORTH, _PLAN_STEPS = "[ ] ", 3.0, 100


def heat(archive: Archive) -> dict[str, float]:
    """How much each identifier has been used lately.

    One use among few counts for more than one among hundreds. A path counts double, since a call can seldom do
    without it or guess it, and it shares in the heat of its folder. Whole lines count where the agent wrote them, since
    an edit quotes them. What belongs to an earlier task counts half, so it is the first to go.
    """
    transcript = archive.transcript
    task_start = max(archive.rules.task_starts, default=0)
    now = transcript[-1].step_number
    total: dict[str, float] = defaultdict(float)
    for record in reversed(transcript.records):
        if (age := now - record.step_number) > _STEPS_REMEMBERED:
            break
        weight = (1 if record.seq >= task_start else _OLD_TASK) / (1 + age / _HALF_LIFE)
        for source in record.sources:
            written = source.derived(_lines) if source.kind == "call" else ()
            for used, worth in ((source.names, _HEAT[source.kind]), (written, _LINE_HEAT)):
                gain = worth * weight * (10 / max(len(used), 3)) ** _CROWDING
                for name in used:
                    total[name] += gain
    paths = {
        name: name.rpartition("/")[0] for name in sorted(name for name in total if "/" in name and name[-1] != "\n")
    }
    folders: dict[str, float] = defaultdict(float)
    for path, folder in paths.items():
        folders[folder] += total[path] * _FOLDER_SHARE
    for path, folder in paths.items():
        total[path] += min(folders[folder], _MOST_FROM_FOLDER)
    return {name: value**_SATURATION * (_PATH_WEIGHT if name in paths else 1) for name, value in total.items()}


def _lines(call: Source) -> tuple[str, ...]:
    return tuple(lines(call.text[:100_000]))


def offers(archive: Archive, quoter: Quoter, worth: dict[str, float], whole: Container[int], room: int) -> list[Offer]:
    """The latest places of the hottest identifiers, and the open items of any plan in use."""
    by_name = archive.index.by_name(len(archive.transcript))
    scores: dict[Passage, float] = {}
    may_quote = cache(quoter.may_quote)
    for _, name in nlargest(room // _TOKENS_PER_NAME, zip(worth.values(), worth, strict=True)):
        places = 0
        for passage in by_name.get(name, [])[: -_PLACES * 12 : -1]:
            if passage.source.seq not in whole and may_quote(passage):
                scores[passage] = 0.0
                if (places := places + 1) == _PLACES:
                    break
    scores |= {p: p.text.count(_OPEN_ITEM) * _OPEN_ITEM_WORTH for p in _open_items(archive) if quoter.may_quote(p)}
    made = [quoter.passage(passage, score) for passage, score in scores.items()]
    for offer, passage in zip(made, scores, strict=True):
        offer.covers = passage.names
    return made


def _open_items(archive: Archive) -> Iterator[Passage]:
    """An unticked box in a file that the agent is using is its own word on what it will come back to."""
    transcript = archive.transcript
    for file in archive.files:
        if transcript[-1].step_number - transcript[file.last_use].step_number < _PLAN_STEPS:
            for source in (source for source in file.snapshots if _OPEN_ITEM in source.text):
                yield from (passage for passage in passages_of(source) if _OPEN_ITEM in passage.text)
