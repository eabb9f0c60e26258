"""The user's own sentences: how much each is worth keeping, and which must be read together."""

from collections import defaultdict
from dataclasses import dataclass, field

from trimtab.intake.passages import numbers
from trimtab.intake.terms import term_set
from trimtab.intake.transcript import Source, Transcript
from trimtab.memory.facts import Fact, facts_in_sentence
from trimtab.memory.scorer import Scores, score

LIKELY = 0.5
_LONGEST_SENTENCE = 1200
_MOST_SENTENCES = 400
_RECENT_USES = 12
_NEARBY_TURNS = 3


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
    needs: list["Statement"] = field(default_factory=list)
    """Sentences without which it would mislead: its corrections, or what it corrects."""
    changed_in: int | None = None
    """The turn that gave the same fact a new value."""

    @property
    def text(self) -> str:
        return self.source.original[self.start : self.end]

    @property
    def one_off(self) -> bool:
        return self.scores.one_off > LIKELY


def _read_sentences(source: Source) -> list[tuple[int, int, Scores, frozenset[str], list[Fact]]]:
    spans = [(start, end) for start, end in source.sentences if end - start <= _LONGEST_SENTENCE]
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
                    if neighbour is not statement:
                        neighbour.needs.append(statement)
                        statement.needs.append(neighbour)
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
                old.needs.append(new)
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
            # The same subject again, perhaps with another value or the opposite sense.
            if len(old.terms & new.terms) * 2 >= min(len(old.terms), len(new.terms)) > 1 and old.worth > LIKELY:
                old.needs.append(new)
        if amends:
            for old in self._amended(new, shared, bool(figures)):
                old.needs.append(new)
                new.needs.append(old)
            new.worth = max(new.worth, new.scores.amendment * LIKELY)

    def _amended(self, new: Statement, shared: dict[Statement, float], has_figures: bool) -> list[Statement]:
        """What a correction may be about: the likeliest sentence on its subject, and the likeliest just before it."""
        targets = [max(shared, key=lambda old: (shared[old] * (old.worth + 0.1), old.turn))] if shared else []
        nearby = [old for old in self.all[-_RECENT_USES:] if new.turn - old.turn <= _NEARBY_TURNS]
        if not targets or targets[0].worth < LIKELY:
            nearby += [old for old in self.all[-200:] if old.worth > LIKELY][-1:]
        if has_figures:
            nearby = [old for old in nearby if numbers(old.text)]
        if nearby:
            targets.append(max(nearby, key=lambda old: (old.worth > LIKELY, old.turn, old.worth)))
        return targets
