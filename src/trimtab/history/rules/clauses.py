"""What the parts of a sentence say about its author and its reach, which the score of the whole can drown."""

import re
from typing import NamedTuple

from trimtab.history.authors import is_mostly_quoted, quotations
from trimtab.history.scorer import LIKELY, Scores, is_bare_order, score, word_classes

CLAUSE_BREAK = re.compile(r"[,，;；:：–—]| - | (?:so|and|but) |[^\x00-\x7f] ")
_PAUSE = re.compile(r"[，；：–—]|[,;:] | - ")
_LEAD = re.compile(r".{2,150}?(?:：|:(?= )|—| [-–](?= ))(?=.)")
_MOST_CLAUSES = 6
_MAY_LAST, _SURELY_LASTS = 0.2, 0.8
_SPEAKER = frozenset({"ME", "MY", "WE"})
_FOR_GOOD = frozenset({"ONWARD", "HABIT", "RECURRING"})
_WISH = frozenset({"WANT", "SHOULD", "REQUEST"})


class Clauses(NamedTuple):
    theirs: float
    """How likely the sentence is to report someone else's words or details."""
    passing: float = 0
    requested: float = 0
    """How likely it is to ask for a piece of work, which its other clauses then only describe."""
    stands_alone: bool = False
    """A clause is about the speaker or says that it lasts, so it outlives a request beside it."""
    is_order: bool = False
    """It only says what to do or what is wanted, and not for how long."""


def read_clauses(sentence: str, whole: Scores) -> Clauses:
    theirs = _speaker_named(sentence)
    if max(whole.lasting, whole.change) < _MAY_LAST:
        return Clauses(theirs)
    clauses = [clause for part in _PAUSE.split(sentence, _MOST_CLAUSES) if (clause := part.strip())] or [sentence]
    scores = [score(clause) for clause in clauses]
    if len(clauses) > 1:
        # Chinese hands a text over after a comma too. English would take a colon.
        handed_over = scores[0].introduces if "，" in sentence else 0
        theirs = max(theirs, _if_likely(handed_over), _if_likely(scores[0].others))
    if any(map(_stands_alone, clauses, scores)):
        return Clauses(theirs, stands_alone=True)
    return Clauses(
        theirs,
        passing=_if_likely(max(max(each.for_now, each.one_off) for each in scores)),
        requested=_if_likely(max(each.task for each in scores)),
        is_order=is_bare_order(sentence),
    )


def sets_a_scene(sentence: str, scores: Scores) -> bool:
    """Whether it opens a role-play or a story, in which "I" is no longer the user."""
    return scores.others > LIKELY and "FICTION" in word_classes(sentence)


def _stands_alone(clause: str, scores: Scores) -> bool:
    kinds = set(word_classes(clause))
    is_about_speaker = kinds & _SPEAKER and not kinds & _WISH and scores.lasting > _SURELY_LASTS
    return bool(is_about_speaker or kinds & _FOR_GOOD) and scores.for_now < LIKELY


def _if_likely(probability: float) -> float:
    """A clause is scored without its context, so a weak sign in it is noise."""
    return probability if probability > LIKELY else 0


def _speaker_named(sentence: str) -> float:
    """How likely it is that the sentence reports someone else's words, in quotation marks or after a colon."""
    if is_mostly_quoted(sentence) or any(map(_speaks_of_self, quotations(sentence))):
        return LIKELY
    if not (lead := _LEAD.match(sentence)):
        return 0
    said, kinds = score(lead[0]), word_classes(lead[0])
    is_handed_over = "REWORK" in kinds and _FOR_GOOD.isdisjoint(kinds) and said.rule < LIKELY
    return max(said.introduces, said.others, LIKELY * is_handed_over)


def _speaks_of_self(quotation: str) -> bool:
    return not _SPEAKER.isdisjoint(word_classes(quotation)) and score(quotation).lasting > LIKELY
