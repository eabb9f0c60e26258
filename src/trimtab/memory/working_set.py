"""The archived passages that the agent is likely to need again, judged by the identifiers in them."""

from collections import defaultdict
from collections.abc import Container
from heapq import nlargest

from trimtab.blocks import Offer
from trimtab.memory.archive import Archive
from trimtab.memory.index import Passage
from trimtab.memory.quoting import Quoter

HEAT = {"user": 1.5, "call": 1.0, "assistant": 1.0, "result": 0.25, "system": 0.0}
DECAY = 0.99
SATURATION = 0.5
OLD_TASK = 0.5
"""What is left of an identifier's heat once the user has moved on to another task."""
STEPS_REMEMBERED = 600
PLACES = 3
RECENT = 0.0
RECENT_DECAY = 0.9
FILE = 0.0
FILE_DECAY = 0.9
TOKENS_PER_NAME = 6


def heat(archive: Archive) -> dict[str, float]:
    """How much each identifier has been used lately."""
    transcript = archive.transcript
    task_start = max(archive.statements.task_starts, default=0)
    now = transcript[-1].step_number
    total: dict[str, float] = defaultdict(float)
    for record in reversed(transcript.records):
        if (age := now - record.step_number) > STEPS_REMEMBERED:
            break
        weight = DECAY**age * (1 if record.seq >= task_start else OLD_TASK)
        for source in record.sources:
            gain = HEAT[source.kind] * weight
            for name in source.names:
                total[name] += gain
    return {name: value**SATURATION for name, value in total.items()}


def offers(
    archive: Archive, quoter: Quoter, worth: dict[str, float], whole: Container[int], since: int, room: int
) -> list[Offer]:
    """The latest places of the hottest identifiers, and what has just left the view."""
    by_name, transcript = archive.index.by_name(), archive.transcript
    scores: dict[Passage, float] = {}
    for _, name in nlargest(room // TOKENS_PER_NAME, zip(worth.values(), worth, strict=True)):
        places = 0
        for passage in by_name.get(name, ())[: -PLACES * 8 : -1]:
            if passage.source.seq not in whole:
                scores[passage] = 0.0
                if (places := places + 1) == PLACES:
                    break
    now = transcript[-1].step_number
    for passage in archive.index.between(since, len(transcript))[-room // 4 :]:
        if passage.source.seq not in whole:
            scores[passage] = RECENT * RECENT_DECAY ** (now - transcript[passage.source.seq].step_number)
    for file in archive.freshness.files.values():
        if (bonus := FILE * FILE_DECAY ** (now - transcript[file.last_use].step_number)) > FILE / 20:
            for source in file.snapshots:
                if source.seq not in whole:
                    for passage in archive.index.between(source.seq, source.seq + 1)[: room // 40]:
                        if passage.source is source:
                            scores[passage] = scores.get(passage, 0.0) + bonus
    made = []
    for passage, score in scores.items():
        if (score or passage.names) and quoter.may_quote(passage):
            made.append(quoter.passage(passage, score))
            made[-1].covers = passage.names
    return made
