"""How far a sentence reaches: this once, this task, or into the user's later conversations."""

from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from trimtab.history.authors import message_voices, quotations, sentences_in
from trimtab.history.rules.clauses import CLAUSE_BREAK, read_clauses, sets_a_scene
from trimtab.history.scorer import LIKELY, Scores, score, shifted
from trimtab.text.terms import term_set

Reach: TypeAlias = Literal["this once", "this task", "lasting"]

_MOST_SENTENCES = 400  # read of one message, half from each end
LONGEST_SENTENCE = 1200  # anything longer is data without full stops
_LASTING = 0.35  # below even odds, since doubts have been counted already
_MAY_CHANGE = 0.1  # enough on a known subject, where showing both statements does no harm
_DOUBT = 2  # a sign that a sentence is passing or another's counts twice: a wrong memory misleads every later call
_CHANGE_ODDS = 3  # a missed change leaves an outdated statement standing alone
# Rules are seldom questions, long sentences, or one of many in a message: reports and plans are.
_UNLIKELY_FORM, _LONG_BYTES, _FEW_SENTENCES = 0.25, 160, 3
_AFTER_A_REQUEST = 0.1  # the least that the odds of lasting fall to after a request, which a sentence may only describe
_DESPITE_A_REQUEST = 0.3  # the same for what is said of the speaker
_CLEARLY_OWN = 0.7
_AFTER_AN_INTRODUCTION = 8  # a power: even a slight sign of a paste counts against all that follows
_AFTERTHOUGHT_BYTES = 24  # as short as "Just for today.", which limits the sentence before it


class Reading(NamedTuple):
    scores: Scores
    worth: float
    """As a rule in this conversation."""
    lasting: float
    """As a statement about the user, for later conversations."""
    changes: float
    """As a change to such a statement."""
    is_borrowed: bool
    is_about_another: bool
    is_passing: bool
    is_doubtful: bool
    """It shows some sign of being either, if too little to say so."""

    @property
    def is_change(self) -> bool:
        return self.changes > LIKELY

    @property
    def may_be_change(self) -> bool:
        return self.changes > _MAY_CHANGE

    @property
    def reach(self) -> Reach:
        return "this once" if self.scores.one_off > LIKELY else "lasting" if self.lasting > _LASTING else "this task"


class Lasting(NamedTuple):
    """A statement about the user themself: who they are, or a lasting rule, limit, condition or taste."""

    start: int
    end: int
    text: str
    worth: float
    """From 0 to 1, for ranking."""
    is_change: bool
    """It says that something about them is no longer as it was."""


def lasting_statements(message: str, known: Iterable[str] = ()) -> list[Lasting]:
    """What a user's message, or a lone sentence, says that their later conversations should know.

    Pasted text, other people's details and passing instructions are left out. Pass the whole message where there is
    one: a sentence's neighbours help to tell. Pass as `known` the statements already kept: on their subjects, a far
    weaker sign of a change is enough.
    """
    voiced = message_voices(message)
    spans = readable(sentences_in(message, voiced))
    texts = [message[start:end] for start, end in spans]
    subjects = cache(lambda: frozenset().union(*map(term_set, known)))
    found = []
    for span, text, reading in zip(
        spans, texts, read(texts, any(span.voice != "user" for span in voiced)), strict=True
    ):
        if reading.reach == "lasting":
            found.append(Lasting(*span, text, reading.lasting, reading.is_change))
        elif reading.may_be_change and any(term.isalpha() for term in subjects() & term_set(text)):
            found.append(Lasting(*span, text, max(reading.changes, LIKELY), is_change=True))
    return found


def readable(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    spans = [(start, end) for start, end in spans if end - start <= LONGEST_SENTENCE]
    half = _MOST_SENTENCES // 2
    return spans[:half] + spans[-half:] if len(spans) > _MOST_SENTENCES else spans


def read(sentences: list[str], has_paste: bool = False) -> list[Reading]:
    """Judge the user's own sentences of one message, each in the light of its neighbours."""
    readings: list[Reading] = []
    crowded = max(_FEW_SENTENCES / max(len(sentences), _FEW_SENTENCES), _UNLIKELY_FORM)
    scored = [score(sentence) for sentence in sentences]
    asked = max((max(scores.task, scores.for_now, scores.one_off) for scores in scored), default=0)
    introduced, requested = 0.0 if has_paste else _handed_back(sentences, scored), 0.0
    for sentence, scores in zip(sentences, scored, strict=True):
        clauses, size = read_clauses(sentence, scores), len(sentence.encode(errors="replace"))
        theirs = max(scores.pasted, scores.introduces, clauses.theirs)
        passing = max(scores.for_now, scores.one_off, clauses.passing)
        own = 1 - max(theirs, scores.others, passing)
        # A bare order serves the request that it comes with, whichever is said first.
        served = max(requested, clauses.requested, asked if clauses.is_order else 0)
        least = _DESPITE_A_REQUEST if clauses.stands_alone else _AFTER_A_REQUEST
        odds = min((1 - introduced) ** _AFTER_AN_INTRODUCTION, max((1 - served) ** _DOUBT, least))
        ceiling = 1 - max(introduced, served if clauses.is_order else 0)

        form = crowded * (_UNLIKELY_FORM if sentence[-1] in "?？" or size > _LONG_BYTES else 1)
        rule = shifted(scores.rule * _unless(scores.errand, scores.task, scores.small_talk), form)
        # What follows the news of a change often says what holds instead.
        change = shifted(scores.change, _CHANGE_ODDS ** (2 if readings and readings[-1].is_change else 1)) * own
        lasting = shifted(scores.lasting, crowded) * _unless(scores.errand) * own**_DOUBT
        if sentence[-1] in "?？" and not CLAUSE_BREAK.search(sentence):  # It only asks.
            lasting, change = shifted(lasting, _UNLIKELY_FORM), shifted(change, _UNLIKELY_FORM)
        if readings and passing > LIKELY and size <= _AFTERTHOUGHT_BYTES:
            limited = readings.pop()
            readings.append(limited._replace(lasting=shifted(limited.lasting, _AFTER_A_REQUEST)))
        readings.append(
            Reading(
                scores,
                worth=max(rule, scores.change * own**_DOUBT),
                lasting=min(shifted(max(lasting, change), odds), ceiling),
                changes=shifted(max(change, scores.amendment * own**_DOUBT), odds),
                is_borrowed=max(theirs, scores.others, introduced) >= LIKELY,
                is_about_another=scores.others >= LIKELY > max(scores.pasted, introduced),
                is_passing=passing > LIKELY,
                is_doubtful=min(own, 1 - introduced) < _CLEARLY_OWN,
            )
        )
        introduced = max(introduced, theirs, scores.others * sets_a_scene(sentence, scores))
        requested = max(requested, passing, scores.others, scores.task)
    return readings


def _handed_back(sentences: list[str], scored: list[Scores]) -> float:
    """How likely the last sentence is to hand over those before it, as "Put that into Welsh." does."""
    if len(sentences) < 2 or scored[-1].introduces < LIKELY or CLAUSE_BREAK.search(sentences[-1]):
        return 0
    # After a request, "that" is the work asked for.
    is_about_work = any(scores.task > LIKELY for scores in scored[:-1])
    return 0 if is_about_work or quotations(sentences[-1]) else scored[-1].introduces


def _unless(*doubts: float) -> float:
    """Squared, so that only a confident verdict counts for much."""
    return 1 - max(doubts) ** 2
