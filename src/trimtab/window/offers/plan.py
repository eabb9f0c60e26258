"""Open work: the requests that have had no reply, and the open items of the agent's plan."""

from collections.abc import Iterator
from itertools import accumulate

from trimtab.blocks import Block, Offer
from trimtab.history import plans
from trimtab.history.turns import unanswered
from trimtab.text.passages import clip
from trimtab.window.offers.files import is_only_vast
from trimtab.window.offers.scene import Scene
from trimtab.window.selector import offered

_PLAN_STEPS = 100
"""A checklist that has not been touched for this many steps is no longer the plan."""
_ITEM_CHARS = 300
_NEXT_IN_A_FILE = 12
"""Of a checklist in a file, which the agent can read again."""
_LIST_SHARE = 0.4


def offers(scene: Scene, room: int) -> list[Offer]:
    lists = [*_tracked(scene), *_requests(scene), *_in_prose(scene), *_in_files(scene)]
    blocks = [
        Block("plan", _first_items(scene, items, room * _LIST_SHARE), label, score=1 / (1 + rank))
        for rank, (label, items) in enumerate(lists)
    ]
    return offered(blocks, scene.count)


def _requests(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    """The start of each. The ledger has the whole, and what was done about it."""
    for source in unanswered(scene.transcript):
        if source.own_words and source.seq not in scene.in_view and not scene.archive.rules.is_small_talk(source.seq):
            yield f"{source.handle} the user's request, with no closing reply yet", [source.own_words]


def _first_items(scene: Scene, items: list[str], room: float) -> str:
    lines = [clip(item, _ITEM_CHARS) for item in items]
    shown = max(sum(size <= room for size in accumulate(scene.count(line) + 1 for line in lines)), 1)
    return "\n".join(lines[:shown] + [f"[…{len(lines) - shown} more]"] * (shown < len(lines)))


def _tracked(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    items = scene.archive.plan.open_items()
    if any(item.source.seq not in scene.in_view for item in items):
        yield f"{items[-1].source.handle} the agent's plan", [f"[{item.status}] {item.text}" for item in items]


def _in_prose(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    """The last checklist that the assistant wrote out, or else what it last said that it would do."""
    transcript = scene.transcript
    for record in scene.recent_records(_PLAN_STEPS):
        if record.message.role == "assistant" and (said := record.prose) and plans.has_boxes(said):
            if (items := plans.unticked(said.text.split("\n"))) and said.seq not in scene.whole:
                yield f"{said.handle} unticked in the assistant's list", items
            return
    said, intended = plans.intentions(transcript, transcript.requests[-1] if transcript.requests else 0)
    # Words that only announce the calls beside them are carried out already.
    is_done = said and transcript[said.seq].message.calls and len(intended) == 1 and said.derived(plans.only_announces)
    if (
        said
        and intended
        and not is_done
        and said.seq not in scene.in_view
        and said not in scene.archive.lessons.by_source
    ):
        yield f"{said.handle} planned next", [" ".join(intended)]


def _in_files(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    transcript = scene.transcript
    for file in scene.recent_files:
        if scene.age(file.last_use) > _PLAN_STEPS:
            return
        if not is_only_vast(file) and any(map(plans.has_boxes, file.snapshots)):
            archived = (line.text for line in file.lines() if line.source.seq not in scene.whole)
            if items := plans.unticked(archived):
                more = [f"[…{len(items) - _NEXT_IN_A_FILE} more]"] * (len(items) > _NEXT_IN_A_FILE)
                yield f"{transcript[file.last_use].handle} unticked in {file.name}", items[:_NEXT_IN_A_FILE] + more
