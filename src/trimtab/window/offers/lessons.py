"""The lesson of each corrected call that has left the view."""

from trimtab.blocks import Block, Offer
from trimtab.window.offers.scene import Scene
from trimtab.window.selector import offered


def offers(scene: Scene, room: int) -> list[Offer]:
    """Each distinct lesson once, the newest first."""
    blocks: dict[str, Block] = {}
    for lesson in reversed(scene.archive.lessons.by_source.values()):
        # One bad call of several is folded out of a message that stays.
        shares_message = len(scene.transcript[lesson.failed.seq].results) > 1
        if lesson.text not in blocks and (shares_message or lesson.failed.seq not in scene.in_view):
            blocks[lesson.text] = Block("lesson", lesson.text, lesson.failed.handle, score=1 / (1 + len(blocks)))
    return offered(blocks.values(), scene.count)
