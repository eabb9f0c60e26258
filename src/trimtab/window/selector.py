"""The one selector: it admits the offers worth most for the room they take."""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import filterfalse, pairwise

from trimtab.blocks import Block, Offer
from trimtab.intake.counting import Count
from trimtab.window.draft import Draft
from trimtab.window.view import Fence, Insert

REPEAT_WORTH = 0.15
"""What an identifier is still worth each time that it is shown again."""
_SMALLEST_OFFER, _FENCE_TOKENS = 8, 24


class Selector:
    """No block or label is paid for twice."""

    def __init__(self, worth: dict[str, float] | None = None) -> None:
        self._worth = dict(worth or {})
        """Of each identifier that offers cover."""
        self._taken: set[Offer] = set()
        self._groups: set[Hashable] = set()
        self._keys: set[str] = set()
        self._said: set[tuple[str, str]] = set()
        """Each term that was taken, with the next. Two texts that share most of these say the same."""
        self._pairs: dict[Offer, set[tuple[str, str]]] = {}
        self.bundles: list[list[Block]] = []
        """Blocks that stay or leave together, in order of admission."""

    @property
    def blocks(self) -> list[Block]:
        return [block for bundle in self.bundles for block in bundle]

    def admit(self, offers: Sequence[Offer], room: float, thrift: float = 1.0) -> int:
        """Take offers by worth ÷ tokens^thrift while they fit, and return the tokens taken."""
        heap = [(-self._merit(offer, thrift), at) for at, offer in enumerate(offers)]
        heapify(heap)
        used = 0
        while heap and room - used >= _SMALLEST_OFFER:
            _, at = heappop(heap)
            offer = offers[at]
            if used + offer.tokens > room or offer in self._taken or (merit := self._merit(offer, thrift)) <= 0:
                continue
            # Worth falls as others are taken, so an offer that still leads is the best.
            if heap and merit < -heap[0][0] * 0.95:
                heappush(heap, (-merit, at))
                continue
            bundle, cost = self._with_needs(offer)
            if used + cost <= room and self._take(bundle):
                used += cost
        return used

    def _with_needs(self, offer: Offer) -> tuple[list[Offer], int]:
        """What must be taken with an offer, itself first, and the cost of it all."""
        if not offer.needs or self._taken.issuperset(offer.needs):
            return [offer], offer.tokens + (0 if offer.group in self._groups else offer.label_tokens)
        bundle = [offer, *filterfalse(self._taken.__contains__, dict.fromkeys(offer.needs))]
        labels = {o.group: o.label_tokens for o in bundle if o.group not in self._groups}
        return bundle, sum([o.tokens for o in bundle]) + sum(labels.values())

    def _merit(self, offer: Offer, thrift: float) -> float:
        worth = offer.score + sum(filter(None, map(self._worth.get, offer.covers))) if offer.covers else offer.score
        if offer.terms is not None and self._said:
            pairs = self._pairs_of(offer)
            worth *= REPEAT_WORTH + (1 - REPEAT_WORTH) * len(pairs - self._said) / max(len(pairs), 1)
        # Others of the group will probably share the label.
        tokens = offer.tokens if offer.group in self._groups else offer.tokens + offer.label_tokens / 5
        return float(worth / tokens**thrift)

    def _take(self, bundle: list[Offer]) -> bool:
        blocks = [offer.make() for offer in bundle]
        # Chunks from different retrievals may share an id.
        key = blocks[0].key if blocks[0].kind != "document" else ""
        if key and key in self._keys:
            return False
        self._keys.add(key)
        self.bundles.append(blocks)
        for offer in bundle:
            self._taken.add(offer)
            self._groups.add(offer.group)
            for name in offer.covers:
                if name in self._worth:
                    self._worth[name] *= REPEAT_WORTH
            if offer.terms:
                self._said |= self._pairs_of(offer)
        return True

    def _pairs_of(self, offer: Offer) -> set[tuple[str, str]]:
        if offer not in self._pairs:
            self._pairs[offer] = set(pairwise(offer.terms or ()))
        return self._pairs[offer]


def offered(blocks: Iterable[Block], count: Count) -> list[Offer]:
    """Offers for blocks that are already made."""
    return [Offer(partial(copy, block), count(block.text) + count(block.source) + 4, block.score) for block in blocks]


def fitted_insert(draft: Draft, fence: Fence, offers: Sequence[Offer], room: float) -> Insert | None:
    """The best offers, fenced, in no more than `room` tokens."""
    selector = Selector()
    selector.admit(offers, room - _FENCE_TOKENS, thrift=0)
    while selector.bundles:
        insert = draft.insert(fence, selector.blocks)
        if draft.count(insert.text) + 4 <= room:
            return insert
        selector.bundles.pop()
    return None
