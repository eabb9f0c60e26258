"""The gate as it is set for documents, which unlike a conversation hold most common words somewhere by chance."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import log

from trimtab.text.queries import gist, is_bigram, query_terms
from trimtab.text.ranking import Query
from trimtab.text.terms import term_set, terms

_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w++(?: [A-Z]\w++)*+|\b[A-Za-z]++[-_]?\d[\w-]*+", re.ASCII)
# In the weight of a term that one chunk holds: how rare a name, and words that stand together, must be to count alone.
_RARE_NAME, _RARE_PHRASE = 0.5, 1.4
_LEAST_SHARE = 0.1  # A long message has some name or phrase in common with anything.
_OPENING = 12  # Terms: a chunk's headings, or its first sentence.


class Question(Query):
    enough_terms = 5.0

    def __init__(self, text: str, holding: Mapping[str, int], entries: int) -> None:
        # The more text there is, the more it says that a word is nowhere in it, and the less that one is somewhere.
        self._doubt = min(max(0.4 * log(entries), 1.0), 4.0)
        self._sought = query_terms(text)
        super().__init__(self._sought, holding, entries, self._doubt)
        self._names = [name for name in map(term_set, _NAME.findall(gist(text))) if name]
        self._pairs = {pair for pair in pairwise(terms(gist(text))) if pair[0] != pair[1]}

    def is_answered_by(self, chunk: Sequence[str | None]) -> bool:
        """Given a chunk's terms in order, with None for any that is not sought."""
        held = Counter(filter(None, chunk))
        if self.share(held) >= _LEAST_SHARE and self._is_pointed_at(chunk, held):
            return True
        if len(held) == 1 < len(self._sought) and not any(chunk[:_OPENING]):
            return self.is_strong(held, 1 / self._doubt)
        return self.is_strong(held)

    def _is_pointed_at(self, chunk: Sequence[str | None], held: Mapping[str, int]) -> bool:
        """A rare name or phrase finds its row, though a table has none of the words in which people ask about it."""
        if any(name <= held.keys() and self._rarity(name) >= _RARE_NAME for name in self._names):
            return True
        together = {term for pair in self._pairs.intersection(pairwise(chunk)) for term in pair}
        return self._rarity(together) >= _RARE_PHRASE

    def _rarity(self, words: Iterable[str]) -> float:
        return sum(self.weights[term] / (2 if is_bigram(term) else 1) for term in words) / self.unique
