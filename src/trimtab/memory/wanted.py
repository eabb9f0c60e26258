"""Other people's words and passing instructions must not pass for the user's standing ones."""

from dataclasses import dataclass

from trimtab.history.rules import names_a_text, sets_up
from trimtab.history.search.stretches import REACH
from trimtab.lazy import lazy
from trimtab.memory.records import is_users
from trimtab.store.memory_rows import MemoryRow
from trimtab.text.interest import Interest, has_speaker, names_known
from trimtab.text.queries import is_bigram, query_terms
from trimtab.text.ranking import Query
from trimtab.text.sentences import sentence_spans

_WORDS_TO_BE_SURE = 3  # More than name a detail of the user's, as "phone number" does.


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
        if self._names_a_text:
            return True
        named = self._shared_with(introduction) if introduction else set[str]()
        if named and self.interest != "themself":
            return True
        if not has_speaker(self.text):
            return self._names_someone or bool(self._shared_with(paste))
        # To a question in the first person, a paste's "I" would seem to give the answer. Two bigrams make a word.
        return sum(0.5 if is_bigram(term) else 1 for term in named | self._shared_with(paste)) >= _WORDS_TO_BE_SURE

    def _shared_with(self, row: MemoryRow) -> set[str]:
        """Single Chinese characters are shared by chance."""
        return {term for term in query_terms(row.text) if len(term) > 1 and term in self.query.weights}

    @lazy
    def _names_someone(self) -> bool:
        return names_known(self.text, self.query.weights)

    @lazy
    def _names_a_text(self) -> bool:
        return names_a_text(self.text, is_past=self.interest == "the past")


def introduction_of(row: MemoryRow, by_place: dict[int | None, MemoryRow]) -> MemoryRow | None:
    """Of a paste: the user's own words in its message, or else those shortly before it that set it up."""
    if row.role != "pasted" or row.place is None:
        return None
    near = filter(None, (by_place.get(row.place + step) for step in (-1, 1, *range(-2, -REACH - 1, -1))))
    own = (other for other in near if is_users(other) and other.conversation == row.conversation)
    return next((other for other in own if other.seq == row.seq or (other.seq < row.seq and _sets_up(other))), None)


def _sets_up(row: MemoryRow) -> bool:
    return sets_up([row.text[start:end] for start, end in sentence_spans(row.text)])
