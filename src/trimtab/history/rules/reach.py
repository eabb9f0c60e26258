"""How far a sentence reaches: this once, this task, or into the user's later conversations."""

from typing import Literal, NamedTuple, TypeAlias

from trimtab.history.authors import own_sentences
from trimtab.history.scorer import LIKELY, Scores, score

Reach: TypeAlias = Literal["this once", "this task", "lasting"]


class Reading(NamedTuple):
    scores: Scores
    worth: float
    reach: Reach
    lasting: float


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
    spans = own_sentences(message)
    texts = [message[start:end] for start, end in spans]
    return [
        Lasting(*span, text, reading.lasting, reading.scores.amendment > LIKELY)
        for span, text, reading in zip(spans, texts, read(texts), strict=True)
        if reading.reach == "lasting"
    ]


def read(sentences: list[str]) -> list[Reading]:
    """Judge the user's own sentences of one message."""
    return [
        Reading(s, s.rule, "this once" if s.one_off > LIKELY else "lasting" if s.rule > LIKELY else "this task", s.rule)
        for s in map(score, sentences)
    ]
