"""Open work: the requests that have had no reply, and the open items of the agent's plan."""

from collections.abc import Iterator
from itertools import accumulate

from trimtab.blocks import Block, Offer
from trimtab.history import plans
from trimtab.history.turns import unanswered
from trimtab.text.passages import clip
from trimtab.window.offers.scene import Scene
from trimtab.window.offers.speech import request_parts
from trimtab.window.selector import offered

_PLAN_STEPS = 100
"""A checklist that has not been touched for this many steps is no longer the plan."""
_ITEM_CHARS = 300
_PLAN_SHARE = 0.4
_REQUEST_WORTH = 3
"""Against 1 for the newest plan."""


def offers(scene: Scene, room: int) -> list[Offer]:
    lists = [*_tracked(scene), *_in_prose(scene), *_in_files(scene)]
    blocks = [
        Block("plan", _first_items(scene, items, room * _PLAN_SHARE), label, score=1 / (1 + rank))
        for rank, (label, items) in enumerate(lists)
    ]
    return [*_requests(scene), *offered(blocks, scene.count)]


def _requests(scene: Scene) -> Iterator[Offer]:
    for age, source in enumerate(reversed(unanswered(scene.transcript))):
        if not scene.archive.rules.is_small_talk(source.seq) and source.seq not in scene.in_view:
            lead, rest = request_parts(scene, source, ", no reply yet")
            for offer in (*lead, *rest):
                offer.score *= _REQUEST_WORTH / (1 + age)
                offer.needs = [*offer.needs, *(other for other in lead if other is not offer)]
                yield offer


def _first_items(scene: Scene, items: list[str], room: float) -> str:
    lines = [clip(item, _ITEM_CHARS) for item in items]
    shown = max(sum(size <= room for size in accumulate(scene.count(line) + 1 for line in lines)), 1)
    return "\n".join(lines[:shown] + [f"[…{len(lines) - shown} more]"] * (shown < len(lines)))


def _tracked(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    items = plans.tracked_items(scene.transcript)
    if any(item.source.seq not in scene.in_view for item in items):
        yield f"{items[-1].source.handle} the agent's plan", [f"[{item.status}] {item.text}" for item in items]


def _in_prose(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    """The last checklist that the assistant wrote out, or else what it last said that it would do."""
    transcript = scene.transcript
    for record in reversed(transcript.records[scene.archive.hidden_before :]):
        if transcript[-1].step_number - record.step_number > _PLAN_STEPS:
            break
        if record.message.role == "assistant" and (said := record.prose) and plans.has_boxes(said.text):
            if (items := plans.unticked(said.text.split("\n"))) and said.seq not in scene.whole:
                yield f"{said.handle} unticked in the assistant's list", items
            return
    said, intended = plans.intentions(transcript, transcript.requests[-1] if transcript.requests else 0)
    if said and intended and said.seq not in scene.in_view and said not in scene.archive.lessons.by_source:
        yield f"{said.handle} planned next", [" ".join(intended)]


def _in_files(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    transcript = scene.transcript
    for file in sorted(scene.archive.files, key=lambda file: -file.last_use):
        age = transcript[-1].step_number - transcript[file.last_use].step_number
        if file.last_use <= scene.archive.hidden_before or age > _PLAN_STEPS:
            return
        if any(plans.has_boxes(source.text) for source in file.snapshots):
            archived = (line.text for line in file.lines() if line.source.seq not in scene.whole)
            if items := plans.unticked(archived):
                yield f"{transcript[file.last_use].handle} unticked in {file.name}", items
