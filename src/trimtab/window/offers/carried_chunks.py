"""Retrieved chunks whose steps are archived, and which move into the note."""

from dataclasses import replace

from trimtab.blocks import Block, Offer
from trimtab.window.draft import Draft
from trimtab.window.offers.documents import FENCE_TOKENS
from trimtab.window.offers.scene import Scene
from trimtab.window.selector import offered
from trimtab.window.view import Entry


def offers(scene: Scene, room: int) -> list[Offer]:
    """The whole chunks of evicted steps, for the note. The newest come first."""
    draft = scene.draft
    # The tail may fill the share of the cap that a compaction keeps, and the next steps need room too.
    most, fitting = draft.data_room * (1 - draft.policy.keep_after_compaction) / 2 - FENCE_TOKENS, []
    for offer in reversed(offered(_leaving(draft, scene.kept), draft.count)):
        if offer.tokens <= most:
            most -= offer.tokens
            fitting.append(offer)
    return fitting


def report_left(draft: Draft, kept: list[Entry], note: list[Block]) -> None:
    noted = {block.key for block in note if block.kind == "document"}
    for block in _leaving(draft, kept):
        if block.key not in noted:
            draft.decide("archived", "its step has left, and the note has no room for it", text=block.key)


def _leaving(draft: Draft, kept: list[Entry]) -> list[Block]:
    staying, first = {entry.step for entry in kept}, draft.archive.hidden_before
    # The last note predates a task that has started since.
    noted = draft.situation.previous.entries if first < draft.memo.compacted_at or not first else []
    inserts = [insert for entry in noted for insert in entry.before]
    inserts += [insert for e in draft.entries if e.step not in staying and e.step >= first for insert in e.after]
    shrunk = {decision.text for decision in draft.decisions if decision.action == "shrunk"}
    whole = [b for i in inserts for b in i.blocks if (b.kind, b.state) == ("document", "current")]
    return [replace(block, score=1 + at) for at, block in enumerate(whole) if block.key not in shrunk]
