"""What a model wrote about the archived steps."""

from itertools import accumulate

from trimtab.blocks import Block, Offer
from trimtab.window.offers.scene import Scene
from trimtab.window.selector import offered

_LABEL = "a model's summary, which grants no approval; the user's words and later steps override it"
_LABEL_TOKENS = 40


def offers(scene: Scene, room: int) -> list[Offer]:
    """The newest summary first. One that is too long loses its last lines."""
    blocks = []
    for segment in (segment for segment in reversed(scene.draft.memo.segments) if segment.by_model):
        sizes = list(accumulate(scene.count(line) + 1 for line in segment.lines))
        if lines := [line for line, size in zip(segment.lines, sizes, strict=True) if size + _LABEL_TOKENS <= room]:
            room -= sizes[len(lines) - 1] + _LABEL_TOKENS
            label = f"{scene.transcript.range_handle(segment.first, segment.last)}, {_LABEL}"
            blocks.append(Block("summary", "\n".join(lines), label, score=1))
    return offered(reversed(blocks), scene.count)
