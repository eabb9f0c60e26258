"""How far a sentence reaches: this once, this task, or into the user's later conversations."""

from typing import Literal, NamedTuple, TypeAlias

from trimtab.history.authors import is_mostly_quoted, own_sentences
from trimtab.history.scorer import LIKELY, Scores, score, shifted

Reach: TypeAlias = Literal["this once", "this task", "lasting"]

_MOST_SENTENCES = 400  # read of one message, half from each end
LONGEST_SENTENCE = 1200  # anything longer is data without full stops
_LASTING = 0.4
# The odds that a sentence lasts fall after a request, which it often only describes, and fall far after what may
# introduce a paste.
_AFTER_A_REQUEST, _AFTER_AN_INTRODUCTION = 0.2, 0.01


class Reading(NamedTuple):
    scores: Scores
    worth: float
    """As a rule in this conversation."""
    lasting: float
    """As a statement about the user, for later conversations."""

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


def lasting_statements(message: str) -> list[Lasting]:
    """What a user's message, or a lone sentence, says that their later conversations should know.

    Pasted text, other people's details and passing instructions are left out. Pass the whole message where there is
    one: a sentence's neighbours help to tell.
    """
    spans = readable(own_sentences(message))
    texts = [message[start:end] for start, end in spans]
    return [
        Lasting(*span, text, reading.lasting, max(reading.scores.change, reading.scores.amendment) > LIKELY)
        for span, text, reading in zip(spans, texts, read(texts), strict=True)
        if reading.reach == "lasting"
    ]


def readable(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    spans = [(start, end) for start, end in spans if end - start <= LONGEST_SENTENCE]
    half = _MOST_SENTENCES // 2
    return spans[:half] + spans[-half:] if len(spans) > _MOST_SENTENCES else spans


def read(sentences: list[str]) -> list[Reading]:
    """Judge the user's own sentences of one message, each in the light of those before it."""
    readings, odds = [], 1.0
    for sentence in sentences:
        scores = score(sentence)
        elsewhere = max(scores.for_now, scores.one_off, scores.others, scores.pasted, scores.introduces)
        lasting = 0 if is_mostly_quoted(sentence) else max(scores.lasting, scores.change) * (1 - elsewhere)
        kept = 1 - scores.errand**2  # squared, so that only a confident errand counts against a rule
        readings.append(Reading(scores, scores.rule * kept, shifted(lasting * kept, odds)))
        if max(scores.introduces, scores.pasted) > LIKELY:
            odds = _AFTER_AN_INTRODUCTION
        elif max(elsewhere, scores.task) > LIKELY:
            odds = min(odds, _AFTER_A_REQUEST)
    return readings
