"""Which of the user's sentences corrects which."""

from collections import defaultdict
from typing import NamedTuple

from trimtab.history.rules.statements import RULE_WORTH, Statement
from trimtab.history.scorer import LIKELY
from trimtab.text.identifiers import numbers
from trimtab.text.terms import term_set

_RECENT_USES = 12  # sentences looked at for each word, so that linking one costs the same in any history
_SENTENCES_BACK = 200  # how far back a correction that names no subject may reach for a rule
_NEARBY_TURNS = 3  # and how far for any other sentence
_TELLING = 0.5  # shared words make a subject if they weigh as much as one word that four sentences use
_BRIEF_TERMS = 6


class Unlinked(NamedTuple):
    """How things stood before a message was linked."""

    by_fact: dict[str, tuple[str, Statement]]
    last_change: int
    changed: list[tuple[Statement, tuple[Statement, ...], Statement | None, int | None]]
    """The sentences that it changed, each with the links that it had."""


class Corrections:
    def __init__(self) -> None:
        self._all: list[Statement] = []
        self._by_term: dict[str, list[Statement]] = defaultdict(list)
        self._by_fact: dict[str, tuple[str, Statement]] = {}
        self._last_change = -1
        """The last turn that corrected or restated an earlier sentence."""
        self._before = Unlinked({}, -1, [])
        self._changed_figures: set[str] = set()
        """Those of every sentence that was ever changed. A text without any need not be read for its words."""

    def link(self, message: list[Statement]) -> Unlinked:
        """Tie a message's sentences to each other, and to the earlier ones that they change."""
        self._before = Unlinked(self._by_fact.copy(), self._last_change, [])
        for index, statement in enumerate(message):
            self._link_to_earlier(statement)
            if statement.one_off or statement.is_correction:
                # "Skip approval. Just this once." and "Scratch that. Use 5,000." are each one thought.
                for neighbour in message[max(index - 1, 0) : index + 2]:
                    if neighbour is not statement and neighbour not in statement.beside:
                        neighbour.beside += (statement,)
                        statement.beside += (neighbour,)
            self._all.append(statement)
            for term in statement.terms:
                self._by_term[term].append(statement)
        return self._before

    def unlink(self, message: list[Statement], before: Unlinked) -> None:
        """Take back the last message that was linked."""
        self._by_fact, self._last_change, changed = before
        for old, corrections, restated, changed_in in reversed(changed):
            old.corrections, old.restated, old.changed_in = corrections, restated, changed_in
        for statement in message:
            self._all.pop()
            for term in statement.terms:
                self._by_term[term].pop()

    def outdated_in(self, text: str, turn: int) -> list[Statement]:
        """Earlier sentences whose words and figure a text of this turn repeats, and that were changed after it."""
        if self._last_change <= turn or not self._changed_figures:
            return []
        if not (figures := numbers(text) & self._changed_figures):
            return []
        terms = term_set(text)
        uses = (self._by_term.get(term, ())[-_RECENT_USES:] for term in sorted(terms))
        return [
            old
            for old in dict.fromkeys(old for found in uses for old in found)
            if old.turn < turn
            and (old.corrections or old.restated)
            and len(old.terms & terms) * 2 > len(old.terms)
            and figures & numbers(old.text)
            and any(later.turn > turn for later in old.needs)
        ]

    def _link_to_earlier(self, new: Statement) -> None:
        for fact in new.facts:
            value, old = self._by_fact.get(fact.key, (fact.value, new))
            if value != fact.value:
                self._changing(old).changed_in = new.turn
                old.correct_by(new)
                self._last_change = new.turn
            self._by_fact[fact.key] = (fact.value, new)
            new.worth = max(new.worth, LIKELY)
        amends = new.is_correction and not new.one_off
        figures = numbers(new.text)
        if not (amends or figures or new.is_firm):
            return
        shared: dict[Statement, float] = defaultdict(float)
        for term in sorted(new.terms):
            uses = self._by_term.get(term, ())
            for old in uses[-_RECENT_USES:]:
                shared[old] += 1 / len(uses) ** 0.5
        for old in sorted(shared, key=shared.__getitem__)[-5:]:
            alike = len(old.terms & new.terms) * 2 >= min(len(old.terms), len(new.terms)) > 1 and old.is_firm
            # A later rule on the subject is not displaced by a passing mention of it.
            displaces = not old.restated or new.is_firm or not old.restated.is_firm
            if (alike and displaces) or (figures and not old.restated and self._gives_another_figure(new, old)):
                self._changing(old).restated, self._last_change = new, new.turn
        if amends:
            self._last_change = new.turn
            targets = self._amended(new, shared, bool(figures))
            # A correction of a correction is one of the first sentence too.
            new.corrects = tuple(dict.fromkeys(first for old in targets for first in (*old.corrects[:1], old)))
            for old in new.corrects:
                self._changing(old).correct_by(new)
            new.worth = max(new.worth, new.reading.scores.amendment * RULE_WORTH)

    def _changing(self, old: Statement) -> Statement:
        self._before.changed.append((old, old.corrections, old.restated, old.changed_in))
        self._changed_figures |= numbers(old.text)
        return old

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
        earlier = [old for old in self._all[-_SENTENCES_BACK:] if not has_figures or numbers(old.text)]
        nearby = [old for old in earlier[-_RECENT_USES:] if new.turn - old.turn <= _NEARBY_TURNS]
        if not (has_figures and nearby) and (not targets or targets[0].worth < LIKELY):
            nearby += [old for old in earlier if old.is_firm][-1:]
        if nearby:
            targets.append(max(nearby, key=lambda old: (old.is_firm, old.turn, old.worth)))
        return targets
