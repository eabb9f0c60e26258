"""Matching by meaning: how like a query some vectors are, and the one way in which that joins a ranking by words."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[np.float32]"


class Likeness(NamedTuple):
    """Of a query to each entry of a collection."""

    cosines: Floats
    """NaN for an entry that has no vector, as the entries past its end have none."""
    bar: float
    """The gate: an entry above it is about what the query is about."""

    def strong(self) -> list[int]:
        return [int(entry) for entry in (self.cosines > self.bar).nonzero()[0]]

    def rearranged(self, sources: Mapping[int, int], entries: int) -> "Likeness":
        """For another collection, whose entries map to some of these."""
        import numpy as np

        cosines = np.full(entries, np.nan, np.float32)
        cosines[list(sources)] = self.cosines[list(sources.values())]
        return Likeness(cosines, self.bar)

    def fused(
        self,
        by_words: Mapping[int, float],
        entries: int,
        among: Collection[int] | None = None,
        limit: int | None = None,
    ) -> dict[int, float]:
        """Entries by the sum of their two z-scores, the best first. One without a vector counts as average."""
        import numpy as np

        words = np.zeros(entries, np.float32)
        words[list(by_words)] = list(by_words.values())
        total = _standardised(words)
        total[: len(self.cosines)] += _standardised(self.cosines)
        chosen = np.arange(entries) if among is None else np.array(sorted(set(among)), int)
        return {int(entry): float(total[entry]) for entry in chosen[np.argsort(-total[chosen], kind="stable")[:limit]]}


class Texts:
    """A list that only grows, with the vectors that have been made for it. An empty text gets none."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        self.embedded: WeakKeyDictionary[object, Any] = WeakKeyDictionary()
        """What each embedder's owner keeps about them."""


Meaning: TypeAlias = Callable[[Texts, int, str], Likeness | None]
"""How like a query the texts before some position are. None if the embedder fails, and then words alone serve."""


def _standardised(scores: Floats) -> Floats:
    import numpy as np

    known = scores[~np.isnan(scores)]
    if not known.size or not (spread := known.std()):
        return np.zeros_like(scores)
    standard: Floats = np.nan_to_num((scores - known.mean()) / spread)
    return standard
