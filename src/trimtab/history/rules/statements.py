"""The user's own sentences: how much each is worth keeping, and which must be read together."""

from collections import defaultdict
from dataclasses import dataclass

from trimtab.history.facts import Fact, facts_in_sentence
from trimtab.history.rules.scorer import Scores, score
from trimtab.history.transcript import Source, Transcript
from trimtab.text.identifiers import numbers
from trimtab.text.terms import term_set

LIKELY = 0.5
LONGEST_SENTENCE = 1200
_MOST_SENTENCES = 400
_RECENT_USES, _SENTENCES_BACK, _TELLING = 12, 200, 0.5
_NEARBY_TURNS, _LAST_CORRECTIONS, _BRIEF_TERMS = 3, 3, 6


@dataclass(eq=False, slots=True)
class Statement:
    source: Source
    start: int
    end: int
    turn: int
    scores: Scores
    terms: frozenset[str]
    facts: list[Fact]
    worth: float
    corrects: tuple["Statement", ...] = ()
    corrections: tuple["Statement", ...] = ()
    restated: "Statement | None" = None
    """The latest sentence on the same subject, which may give another value without saying so."""
    beside: tuple["Statement", ...] = ()
    """Neighbours in its message that make one thought with it."""
    changed_in: int | None = None
    """The turn that gave the same fact a new value."""

    @property
    def text(self) -> str:
        return self.source.original[self.start : self.end]

    @property
    def one_off(self) -> bool:
        return self.scores.one_off > LIKELY

    @property
    def needs(self) -> list["Statement"]:
        """Sentences without which it would mislead: what it corrects, and what corrects either.

        Links are followed a short way only. Followed to their end, they would tie a rule to half of a long
        conversation, and it could never be quoted.
        """
        if not (self.corrects or self.corrections or self.restated or self.beside):
            return []
        found = dict.fromkeys((self, *self.beside, *self.corrects))
        found |= dict.fromkeys(later for s in found for later in (*s.corrections, s.restated) if later)
        found |= dict.fromkeys(s.corrections[-1] for s in found if s.corrections)
        found |= dict.fromkeys(neighbour for s in found for neighbour in s.beside)
        return list(found)[1:]

    def correct_by(self, later: "Statement") -> None:
        """The first correction and the last few are kept."""
        if later not in self.corrections:
            self.corrections = (*self.corrections[:1], *self.corrections[1:][1 - _LAST_CORRECTIONS :], later)


def _read_sentences(source: Source) -> list[tuple[int, int, Scores, frozenset[str], list[Fact]]]:
    spans = [(start, end) for start, end in source.sentences if end - start <= LONGEST_SENTENCE]
    if len(spans) > _MOST_SENTENCES:
        spans = spans[: _MOST_SENTENCES // 2] + spans[-_MOST_SENTENCES // 2 :]
    texts = [source.original[start:end] for start, end in spans]
    return [(*span, score(t), term_set(t), facts_in_sentence(t)) for span, t in zip(spans, texts, strict=True)]


class Statements:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._read = transcript, 0
        self.all: list[Statement] = []
        self.by_turn: dict[int, list[Statement]] = defaultdict(list)
        self.task_starts: list[int] = []
        """The position of each user message that opened a task."""
        self._by_term: dict[str, list[Statement]] = defaultdict(list)
        self._by_fact: dict[str, tuple[str, Statement]] = {}

    def catch_up(self) -> None:
        for record in self._transcript.records[self._read :]:
            if record.message.text and (source := record.prose) and source.sentences:
                self._add_message(source, record.turn)
        self._read = len(self._transcript)

    def outdated_in(self, text: str, turn: int) -> list[Statement]:
        """Earlier sentences whose words and figure a text of this turn repeats, and that were changed after it."""
        if not (figures := numbers(text)):
            return []
        terms = term_set(text)
        uses = (self._by_term.get(term, ())[-_RECENT_USES:] for term in sorted(terms))
        return [
            old
            for old in dict.fromkeys(old for found in uses for old in found)
            if old.turn < turn
            and (old.corrections or old.restated)
            and len(old.terms & terms) > len(old.terms) * LIKELY
            and figures & numbers(old.text)
            and any(later.turn > turn for later in old.needs)
        ]

    def _add_message(self, source: Source, turn: int) -> None:
        added = [
            Statement(source, start, end, turn, scores, terms, facts, scores.rule)
            for start, end, scores, terms, facts in source.derived(_read_sentences)
        ]
        if self._opens_task(added, source):
            self.task_starts.append(source.seq)
        for index, statement in enumerate(added):
            self._link_to_earlier(statement)
            if statement.one_off or statement.scores.amendment > LIKELY:
                # "Skip approval. Just this once." and "Scratch that. Use 5,000." are each one thought.
                for neighbour in added[max(index - 1, 0) : index + 2]:
                    if neighbour is not statement and neighbour not in statement.beside:
                        neighbour.beside += (statement,)
                        statement.beside += (neighbour,)
            self.all.append(statement)
            self.by_turn[turn].append(statement)
            for term in statement.terms:
                self._by_term[term].append(statement)

    def _opens_task(self, added: list[Statement], source: Source) -> bool:
        if not self.task_starts:
            return any(statement.scores.small_talk < LIKELY for statement in added)
        asked = frozenset().union(*(statement.terms for statement in added if statement.scores.task > LIKELY))
        if not asked:
            return False
        earlier = [
            self._transcript[self.task_starts[-1]],
            *self._transcript.records[max(source.seq - 2, 0) : source.seq],
        ]
        known = term_set(" ".join(record.message.text[:2000] for record in earlier))
        return len(asked & known) * 3 <= len(asked)

    def _link_to_earlier(self, new: Statement) -> None:
        for fact in new.facts:
            value, old = self._by_fact.get(fact.key, (fact.value, new))
            if value != fact.value:
                old.changed_in = new.turn
                old.correct_by(new)
            self._by_fact[fact.key] = (fact.value, new)
            new.worth = max(new.worth, LIKELY)
        amends = new.scores.amendment > LIKELY and not new.one_off
        figures = numbers(new.text)
        if not (amends or figures or new.worth > LIKELY):
            return
        shared: dict[Statement, float] = defaultdict(float)
        for term in sorted(new.terms):
            uses = self._by_term.get(term, ())
            for old in uses[-_RECENT_USES:]:
                shared[old] += 1 / len(uses) ** 0.5
        for old in sorted(shared, key=shared.__getitem__)[-5:]:
            alike = len(old.terms & new.terms) * 2 >= min(len(old.terms), len(new.terms)) > 1 and old.worth > LIKELY
            # A later rule on the subject is not displaced by a passing mention of it.
            displaces = not old.restated or new.worth > LIKELY or old.restated.worth <= LIKELY
            if (alike and displaces) or (figures and not old.restated and self._gives_another_figure(new, old)):
                old.restated = new
        if amends:
            targets = self._amended(new, shared, bool(figures))
            # A correction of a correction is one of the first sentence too.
            new.corrects = tuple(dict.fromkeys(first for old in targets for first in (*old.corrects[:1], old)))
            for old in new.corrects:
                old.correct_by(new)
            new.worth = max(new.worth, new.scores.amendment * LIKELY)

    def _gives_another_figure(self, new: Statement, old: Statement) -> bool:
        """As "The launch slipped to April 9" does: both are brief, and share a word that nothing else has used."""
        if max(len(old.terms), len(new.terms)) > _BRIEF_TERMS or not numbers(old.text) - numbers(new.text):
            return False
        return any(term.isalpha() and len(self._by_term[term]) == 1 for term in old.terms & new.terms)

    def _amended(self, new: Statement, shared: dict[Statement, float], has_figures: bool) -> list[Statement]:
        """What a correction may be about: the likeliest sentence on its subject, and the likeliest just before it."""
        targets = [max(shared, key=lambda old: (shared[old] * (old.worth + 0.1), old.turn))] if shared else []
        # One common word in common, such as a currency, does not make a subject.
        targets = [old for old in targets if shared[old] >= _TELLING or len(old.terms & new.terms) * 2 > len(new.terms)]
        earlier = [old for old in self.all[-_SENTENCES_BACK:] if not has_figures or numbers(old.text)]
        nearby = [old for old in earlier[-_RECENT_USES:] if new.turn - old.turn <= _NEARBY_TURNS]
        if not (has_figures and nearby) and (not targets or targets[0].worth < LIKELY):
            nearby += [old for old in earlier if old.worth > LIKELY][-1:]
        if nearby:
            targets.append(max(nearby, key=lambda old: (old.worth > LIKELY, old.turn, old.worth)))
        return targets
