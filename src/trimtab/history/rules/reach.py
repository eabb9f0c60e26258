"""How far a sentence reaches: this once, this task, or into the user's later conversations."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from trimtab.history.rules.bearing import Bearing, Setting, bearings, inputs_of
from trimtab.history.scorer import LIKELY, Scores, score, shifted, token_classes, tokenize
from trimtab.lazy import lazy

Reach: TypeAlias = Literal["this once", "this task", "lasting"]

_MOST_SENTENCES = 400  # read of one message, half from each end
LONGEST_SENTENCE = 1200  # anything longer is data without full stops
_MAY_CHANGE = 0.25  # enough on a known subject, where showing both statements does no harm
# Rules are seldom questions, long sentences, or one of many in a message: reports and plans are.
_UNLIKELY_FORM, _LONG_BYTES, _FEW_SENTENCES = 0.25, 160, 3
_CLEARLY_OWN = 0.7
_FACT_WORTH = 0.38  # as a rule, at most: a fact about the user ranks below their instructions
_ABSOLUTE, _OF_A_TEXT = frozenset({"ALWAYS", "BAN"}), frozenset({"TEXT", "REWORK", "FICTION"})  # word classes
_FAINT, _WORTH_ASKING, _SURE = 0.2, 0.3, 0.8


@dataclass
class _Message:
    sentences: list[str]
    scores: list[Scores]
    has_paste: bool
    setting: Setting = "plain"

    @property
    def crowding(self) -> float:
        return max(_FEW_SENTENCES / max(len(self.sentences), _FEW_SENTENCES), _UNLIKELY_FORM)

    @lazy
    def bearings(self) -> list[Bearing]:
        """Lazy, since without long-term memory only a message with a rule or a fact needs them."""
        scored = zip(self.sentences, self.scores, strict=True)
        found = bearings([inputs_of(*each, self.has_paste, self.setting) for each in scored])
        return [_for_good(found[0])] if len(found) == 1 and _is_absolute(self.sentences[0], self.scores[0]) else found

    @lazy
    def in_setting(self) -> "dict[Setting, _Message]":
        return {"announced": replace(self, setting="announced"), "played": replace(self, setting="played")}

    @lazy
    def next_setting(self) -> Setting:
        """A role goes on until the user clearly ends a message as themself."""
        if self.setting == "played" and self.bearings[-1].pasted > _FAINT:
            return "played"
        if max(bearing.pretends for bearing in self.bearings) > LIKELY:
            return "played"
        return "announced" if max(bearing.announces for bearing in self.bearings) > LIKELY else "plain"


class Reading(NamedTuple):
    scores: Scores
    worth: float
    """As a rule in this conversation."""
    message: _Message
    at: int

    @property
    def bearing(self) -> Bearing:
        return self.message.bearings[self.at]

    def within(self, setting: Setting) -> "Reading":
        return self if setting == "plain" else self._replace(message=self.message.in_setting[setting])

    @property
    def lasting(self) -> float:
        """From 0 to 1: how much it deserves a place in the user's later conversations."""
        # Chat is full of sentences that the scorer finds nothing in, so one of those needs a surer verdict.
        # So does one in which it finds a limit.
        sign = max(self.scores.rule, self.scores.lasting, self.scores.change, self.scores.amendment)
        odds = self.message.crowding * min(max(sign / _FAINT, _FAINT / 2), 1)
        return shifted(self.bearing.lasting + self.bearing.change, odds / 2 if self.limits_itself else odds)

    @property
    def reach(self) -> Reach:
        return "lasting" if self.lasting > LIKELY else "this once" if self.scores.one_off > LIKELY else "this task"

    @property
    def may_be_change(self) -> bool:
        """Something about the user, or a rule of theirs, may no longer be as it was."""
        return max(self.bearing.change, self.scores.amendment * self._own**2) > _MAY_CHANGE

    @property
    def is_borrowed(self) -> bool:
        """It is about someone else, reports their words, or may belong to a paste."""
        return self._own < LIKELY and not self.is_passing

    @property
    def is_surely_borrowed(self) -> bool:
        return self.bearing.pasted + self.bearing.others > _SURE

    @property
    def is_about_another(self) -> bool:
        """It is borrowed, but the words are the user's own."""
        return self.is_borrowed and self.bearing.others > self.bearing.pasted

    @property
    def is_passing(self) -> bool:
        """It holds this once, for the work in hand, or for a few days."""
        return self._own < LIKELY and self.bearing.passing > self.bearing.pasted + self.bearing.others

    @property
    def is_doubtful(self) -> bool:
        """It shows some sign of being borrowed or passing, if too little to say so."""
        return self._own < _CLEARLY_OWN

    @property
    def limits_itself(self) -> bool:
        """It says that it is passing, as "for this letter" does."""
        return _limits_itself(self.scores)

    @property
    def _own(self) -> float:
        return 1 - self.bearing.pasted - self.bearing.others - self.bearing.passing


def readable(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    spans = [(start, end) for start, end in spans if end - start <= LONGEST_SENTENCE]
    half = _MOST_SENTENCES // 2
    return spans[:half] + spans[-half:] if len(spans) > _MOST_SENTENCES else spans


def read(sentences: list[str], has_paste: bool) -> list[Reading]:
    """Judge the user's own sentences of one message."""
    message = _Message(sentences, list(map(score, sentences)), has_paste)
    return [
        _reconsidered(Reading(scores, _worth(sentence, scores, message.crowding), message, at))
        for at, (sentence, scores) in enumerate(zip(sentences, message.scores, strict=True))
    ]


def sets_up(sentences: list[str]) -> bool:
    """Whether a message of these sentences announces a text or begins a role."""
    return bool(sentences) and read(sentences, False)[0].message.next_setting != "plain"


def names_a_text(question: str, is_past: bool) -> bool:
    """One that exists, and not one that is to be written."""
    classes = set(token_classes(tokenize(question)))
    return bool(classes & _OF_A_TEXT) and (is_past or "MAKE" not in classes)


def _limits_itself(scores: Scores) -> bool:
    return max(scores.for_now, scores.one_off) > LIKELY


def _is_absolute(sentence: str, scores: Scores) -> bool:
    """A clear rule that says always or never, and names no limit."""
    is_clear = scores.lasting > _SURE and not _limits_itself(scores)
    return is_clear and not _ABSOLUTE.isdisjoint(token_classes(tokenize(sentence)))


def _for_good(found: Bearing) -> Bearing:
    """With no other sentence to limit it, such a rule is taken at its word, whatever its subject suggests."""
    return found._replace(lasting=found.lasting + found.passing + found.background, passing=0.0, background=0.0)


def _reconsidered(reading: Reading) -> Reading:
    """Where the scorer is unsure of a rule, the whole message has a say. That takes several times as long."""
    if reading.worth > LIKELY or max(reading.scores.rule, reading.scores.lasting) < _WORTH_ASKING:
        return reading
    return reading._replace(worth=max(reading.worth * (1 - reading.bearing.nothing**2), reading.lasting * _FACT_WORTH))


def _worth(sentence: str, scores: Scores, crowding: float) -> float:
    is_unlikely = sentence[-1] in "?？" or len(sentence.encode(errors="replace")) > _LONG_BYTES
    # Squared, so that only a confident verdict counts for much.
    rule = scores.rule * (1 - max(scores.errand, scores.task, scores.small_talk) ** 2)
    own = 1 - max(scores.pasted, scores.introduces, scores.others, scores.for_now, scores.one_off)
    return max(shifted(rule, crowding * (_UNLIKELY_FORM if is_unlikely else 1)), scores.change * own**2)
