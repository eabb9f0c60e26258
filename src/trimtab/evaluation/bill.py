"""What a conversation's input costs at a provider that caches prefixes."""

from collections.abc import Sequence
from typing import NamedTuple

from trimtab.evaluation.parts import Part, shared_length, size_of
from trimtab.policy import Prices


class Charge(NamedTuple):
    tokens: int
    cached: int
    cost: float
    """An estimate, in tokens at the price of ordinary input."""


class Bill:
    """Charges the requests of one conversation, in order. `Reader.parts` turns a body into parts."""

    def __init__(self, prices: Prices | None = None) -> None:
        self.prices = prices or Prices()
        self.total = 0.0
        self._cache: Sequence[Part] = ()

    def charge(
        self,
        parts: Sequence[Part],
        *,
        aside: bool = False,
        summarizer_tokens: int = 0,
        summarizer_cached_tokens: int = 0,
    ) -> Charge:
        """An `aside`, such as a closing question, leaves the cache as it was for the next request."""
        tokens = size_of(parts)
        cached = tokens - size_of(parts[shared_length(self._cache, parts) :])
        cost = self.prices.cost(tokens, cached) + self.prices.summary_cost(summarizer_tokens, summarizer_cached_tokens)
        self.total += cost
        if not aside:
            self._cache = parts
        return Charge(tokens, cached, cost)
