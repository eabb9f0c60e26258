"""What a model wrote about the archived steps."""

from collections.abc import Sequence
from itertools import accumulate

from trimtab.blocks import Block, Offer
from trimtab.history.handovers import handover_in
from trimtab.window.offers.scene import Scene
from trimtab.window.selector import offered

_LABEL = "a model's summary, which grants no approval; the user's words and later steps override it"
_LABEL_TOKENS = 40


def offers(scene: Scene, room: int) -> list[Offer]:
    """The newest summary first. One that is too long loses its last lines."""
    blocks = []
    for segment in (segment for segment in reversed(scene.draft.memo.segments) if segment.by_model):
        if lines := _fitting(scene, segment.lines, room):
            room -= sum(scene.count(line) + 1 for line in lines) + _LABEL_TOKENS
            label = f"{scene.transcript.range_handle(segment.first, segment.last)}, {_LABEL}"
            blocks.append(Block("summary", "\n".join(lines), label, score=1))
    return _clients_own(scene, room) + offered(reversed(blocks), scene.count)


def _clients_own(scene: Scene, room: int) -> list[Offer]:
    """The summary from the client's last compaction, until one of ours reaches past it."""
    records = scene.transcript.records[scene.draft.memo.past :]
    if not (found := handover_in((record.message for record in records), records)):
        return []
    source, end = records[found.at].prose, found.start + len("\n".join(_fitting(scene, found.text.split("\n"), room)))
    if not source or end == found.start or scene.is_summarised(source.seq) or scene.shows(source, found.start, end):
        return []
    return [scene.quote("summary", source, found.start, end, _LABEL, 1.0)]


def _fitting(scene: Scene, lines: Sequence[str], room: int) -> list[str]:
    sizes = accumulate(scene.count(line) + 1 for line in lines)
    return [line for line, size in zip(lines, sizes, strict=True) if size + _LABEL_TOKENS <= room]
