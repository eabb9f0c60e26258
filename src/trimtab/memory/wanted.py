"""Other people's words and passing instructions must not pass for the user's standing ones."""

from dataclasses import dataclass

from trimtab.history.scorer import token_classes, tokenize
from trimtab.history.search.stretches import REACH
from trimtab.lazy import lazy
from trimtab.memory.records import is_users
from trimtab.store.memory_rows import MemoryRow
from trimtab.text.interest import Interest, has_speaker, names_known
from trimtab.text.queries import query_terms
from trimtab.text.ranking import Query

_OF_A_TEXT = frozenset({"TEXT", "REWORK", "FICTION"})  # word classes


@dataclass
class Wanted:
    """Which excerpts one turn may be shown."""

    text: str
    interest: Interest | None
    query: Query

    def __call__(self, row: MemoryRow, introduction: MemoryRow | None = None) -> bool:
        if row.role == "pasted" and self.interest not in (None, "an errand", "a task"):
            return self._refers_to(row, introduction)
        if self.interest in (None, "the past") or row.role not in ("pasted", "others", "passing", "for now"):
            return True
        # A sentence about someone else opens by saying who.
        if row.role == "others" and next(iter(query_terms(row.text)), "") in self.query.weights:
            return True
        # A question may be about a state that held for a while. The hit's date says when.
        if row.role == "for now" and self.interest == "themself":
            return True
        return self.interest in ("a subject", "a known name") and row.role != "passing"

    def _refers_to(self, paste: MemoryRow, introduction: MemoryRow | None) -> bool:
        """Being recent, or beside a match, is not enough for a paste."""
        if self._names_a_text or (self.interest != "themself" and introduction and self._shares_a_word(introduction)):
            return True
        # To a question in the first person, a paste's "I" would seem to give the answer.
        return not has_speaker(self.text) and (self._names_someone or self._shares_a_word(paste))

    def _shares_a_word(self, row: MemoryRow) -> bool:
        """Single Chinese characters are shared by chance."""
        return any(len(term) > 1 and term in self.query.weights for term in query_terms(row.text))

    @lazy
    def _names_someone(self) -> bool:
        return names_known(self.text, self.query.weights)

    @lazy
    def _names_a_text(self) -> bool:
        return not _OF_A_TEXT.isdisjoint(token_classes(tokenize(self.text)))


def introduction_of(row: MemoryRow, by_place: dict[int | None, MemoryRow]) -> MemoryRow | None:
    """Of a paste: the nearest of the user's own words, in its message or before it, which say whose it is."""
    if row.role != "pasted" or row.place is None:
        return None
    near = filter(None, (by_place.get(row.place + step) for step in (-1, 1, *range(-2, -REACH - 1, -1))))
    earlier = (other for other in near if other.conversation == row.conversation and other.seq <= row.seq)
    return next(filter(is_users, earlier), None)
