"""The note that stands for everything archived. Its sections are filled in order of rank, and give way in reverse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trimtab.blocks import Block, Offer, Zone
from trimtab.window import sections
from trimtab.window.data_order import by_file
from trimtab.window.draft import Draft
from trimtab.window.offers import (
    carried_chunks,
    files,
    instructions,
    ledger,
    lessons,
    plan,
    rules,
    said,
    summary,
    working_set,
)
from trimtab.window.offers.scene import Scene
from trimtab.window.sections import Section
from trimtab.window.selector import Selector
from trimtab.window.view import Entry, Fence, Insert

_OFFERS: dict[Section, Callable[[Scene, int], list[Offer]]] = {
    sections.INSTRUCTIONS: instructions.offers,
    sections.BRIEFS: said.briefs,
    sections.RULES: rules.offers,
    sections.LESSONS: lessons.offers,
    sections.OPEN_WORK: plan.offers,
    sections.SUMMARY: summary.offers,
    sections.FILES_IN_USE: files.offers,
    sections.LEDGER: ledger.offers,
    sections.DOCUMENTS: carried_chunks.offers,
    sections.WORKING_SET: working_set.offers,
}
_TAG_TOKENS = 14


@dataclass(frozen=True, slots=True)
class Note:
    bundles: tuple[tuple[Section, Sequence[Block]], ...] = ()
    """Blocks that stay or leave together, in the order in which they were taken."""
    spent: tuple[tuple[Zone, int], ...] = ()
    """The tokens that each section took, by estimate."""

    @property
    def tokens(self) -> int:
        return sum(tokens for _, tokens in self.spent)

    @property
    def blocks(self) -> list[Block]:
        return [block for _, bundle in self.bundles for block in bundle]

    def with_section(self, section: Section, draft: Draft, kept: list[Entry], room: int) -> "Note":
        """This note, and the best of what a section offers in `room` tokens. `kept` are the entries that stay."""
        if section.zone in ("state", "history") and (cap := getattr(draft.policy.caps, section.zone)):
            room = min(room, cap - sum(tokens for zone, tokens in self.spent if zone == section.zone))
        is_open = section.fence == "background" or any(other.fence == section.fence for other, _ in self.bundles)
        fence = 0 if is_open else draft.count(section.heading[draft.chinese]) + _TAG_TOKENS
        if room <= fence:
            return self
        scene = Scene(draft, kept, self.blocks)
        offers = _OFFERS[section](scene, room - fence)
        selector = Selector(scene.worth if any(offer.covers for offer in offers) else None)
        if not (used := selector.admit(offers, room - fence, section.thrift)):
            return self
        taken = tuple((section, bundle) for bundle in selector.bundles)
        return Note(self.bundles + taken, (*self.spent, (section.zone, used + fence)))

    def shed(self, tokens: int, draft: Draft) -> "Note":
        """Without about this many tokens of what was taken last."""
        bundles = list(self.bundles)
        while tokens > 0 and bundles:
            tokens -= sum(draft.count(block.text) + 2 for block in bundles.pop()[1])
        return Note(tuple(bundles), self.spent)

    def inserts(self, draft: Draft, kept: list[Entry], horizon: int) -> list[Insert]:
        """The note as text. The messages before `horizon` are archived."""
        scene = Scene(draft, kept)
        fenced: dict[Fence, list[Block]] = {fence: [] for fence in sections.BY_FENCE}
        for section, bundle in self.bundles:
            # The assured sections were chosen before it was known which of the recent steps stay.
            is_early = section not in sections.AS_ROOM_ALLOWS
            for block in bundle:
                if not (is_early and block.span and block.span.seq in scene.whole):
                    fenced["background" if block.kind == "action" else section.fence].append(block)
        laid_out: dict[Fence, list[Block]] = {
            "background": ledger.in_order(scene, fenced["background"], horizon),
            "data": by_file(fenced["data"]),
        }
        return [
            draft.insert(fence, blocks, arranged=fence in laid_out)
            for fence, blocks in (fenced | laid_out).items()
            if blocks
        ]
