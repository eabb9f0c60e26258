"""What each sentence of a message means for the user's later conversations, read in the light of the others.

A small network: filters over each three tokens and the sum of the sentence so far, the strongest response of each in
the sentence, in those before it and in those after it, and one hidden layer. `training/train_bearing.py` makes the
weights, and shares `inputs_of`.
"""

import json
import math
from array import array
from base64 import b64decode
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, reduce
from itertools import pairwise
from operator import mul
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from trimtab.history.authors import is_mostly_quoted, quotations
from trimtab.history.lanes import Lanes
from trimtab.history.scorer import Scores, token_classes, tokenize

WEIGHTS_FILE = Path(__file__).with_name("bearing_weights.json")
SCALE = 64
"""Weights are stored as signed bytes, in 64ths."""
NEIGHBOURS = 4
"""Sentences read on either side. The message's first and last are read too, since they frame a paste."""
_STEM, _MOST_TOKENS = 6, 80
_FIRST_PERSON = frozenset({"ME", "MY", "WE"})
# The sum of a sentence so far is divided by the root of its length. Lanes only multiply, so that is done in 128ths.
_FINE = 128
_FADING = [round(_FINE / math.sqrt(length)) for length in range(1, _MOST_TOKENS + 3)]

Setting: TypeAlias = Literal["plain", "announced", "played"]
"""What the user's earlier messages make of this one: nothing, a text that they said would follow, or part of a role."""


class Bearing(NamedTuple):
    """Probabilities. Those down to `nothing` add up to 1."""

    pasted: float
    """In someone else's voice: pasted, quoted, dictated or played."""
    change: float
    """Something lasting about the user is no longer as it was."""
    lasting: float
    """About the user, and a later conversation could go wrong without it."""
    passing: float
    """Holds this once, for the work in hand, or for a few days."""
    others: float
    """The user's own words about someone else."""
    background: float
    """True of the user, but harmless to forget."""
    nothing: float
    announces: float
    """The user's next message will be someone else's text."""
    pretends: float
    """In the messages that follow, the user will speak as someone else."""


class Inputs(NamedTuple):
    units: list[tuple[str, ...]]
    """For each token: its stem, its word class, and in Chinese the pair of characters that it ends."""
    signs: list[float]
    """From 0 to 1: what the scorer found, whether the sentence quotes, and in the first person, and the setting."""


def inputs_of(sentence: str, scores: Scores, has_paste: bool, setting: Setting = "plain") -> Inputs:
    quoted = quotations(sentence)
    # What a quotation says would only mislead: that there is one, and how it is introduced, tell whose it is.
    tokens = tokenize(reduce(lambda text, words: text.replace(words, " xquote "), quoted, sentence))[:_MOST_TOKENS]
    pairs = ("" if one.isascii() or two.isascii() else one + two for one, two in pairwise(["", *tokens]))
    units = zip((token[:_STEM] for token in tokens), map("#{}".format, token_classes(tokens)), pairs, strict=True)
    has_speaker = not _FIRST_PERSON.isdisjoint(token_classes(tokenize(" ".join(quoted))))
    signs = [*scores, has_paste, bool(quoted), is_mostly_quoted(sentence), has_speaker]
    signs += [setting == "announced", setting == "played"]
    return Inputs([("^", "", ""), *units, ("$$", "", "")], signs)


def bearings(sentences: Sequence[Inputs]) -> list[Bearing]:
    """For the sentences of one message."""
    network = _network()
    own = [network.responses(sentence) for sentence in sentences]
    found = []
    for at, responses in enumerate(own):
        before = own[: min(at, 1)] + own[max(at - NEIGHBOURS, 1) : at]
        after = own[at + 1 : -1][:NEIGHBOURS] + own[at + 1 :][-1:]
        found.append(network.judge([*responses, *_strongest(before, responses), *_strongest(after, responses)]))
    return found


def _strongest(sentences: list[list[int]], like: list[int]) -> Iterable[int]:
    return sentences[0] if len(sentences) == 1 else map(max, *sentences) if sentences else [0] * len(like)


class _Layer:
    """A matrix, with a row for each input. Its sums are in units of 1 / SCALE², and so is the bias."""

    def __init__(self, rows: list[str], bias: list[int]) -> None:
        self.lanes = Lanes(len(bias))
        self.bias, self._rows = self.lanes.pack(bias), [self.lanes.pack(_numbers(row)) for row in rows]

    def times(self, values: Iterable[int]) -> int:
        return sum(map(mul, values, self._rows))

    def __call__(self, values: Iterable[int]) -> tuple[int, ...]:
        return self.lanes.unpack(self.times(values) + self.bias)


class _Network:
    def __init__(self, vectors: dict[str, str], layers: list[tuple[list[str], list[int]]]) -> None:
        self._vectors = vectors
        *self._filters, self._hidden, self._output = (_Layer(*layer) for layer in layers)
        self._filtered = lru_cache(maxsize=2048)(self._filter)  # About 6 MB.

    def responses(self, sentence: Inputs) -> list[int]:
        """Each filter's strongest, and the signs."""
        middle, known = self._filters[1], self._vectors
        near, so_far, totals = [middle.bias] * (len(sentence.units) + 2), 0, []
        for at, units in enumerate(sentence.units):
            for unit in units:
                if unit in known:
                    as_left, as_middle, as_right, as_earlier = self._filtered(unit)
                    near[at] += as_right
                    near[at + 1] += as_middle
                    near[at + 2] += as_left
                    so_far += as_earlier
            totals.append(so_far * _FADING[at])
        sums = (window * _FINE + total for window, total in zip(near[1:-1], totals, strict=True))
        strongest = middle.lanes.unpack(middle.lanes.greatest(sums))
        return _rectified(strongest, SCALE * _FINE) + [round(sign * SCALE) for sign in sentence.signs]

    def judge(self, responses: list[int]) -> Bearing:
        *logits, announces, pretends = self._output(_rectified(self._hidden(responses), SCALE))
        top = max(logits)
        odds = [math.exp((logit - top) / SCALE**2) for logit in logits]
        total = sum(odds)
        onward = [(1 + math.tanh(logit / SCALE**2 / 2)) / 2 for logit in (announces, pretends)]
        return Bearing(*[each / total for each in odds], *onward)

    def _filter(self, unit: str) -> list[int]:
        vector = _numbers(self._vectors[unit])
        return [layer.times(vector) for layer in self._filters]


def _rectified(sums: Iterable[int], unit: int) -> list[int]:
    half = unit // 2
    return [(total + half) // unit if total > 0 else 0 for total in sums]


def _numbers(stored: str) -> Sequence[int]:
    return array("b", b64decode(stored))


@cache
def _network() -> _Network:
    return _Network(**json.loads(WEIGHTS_FILE.read_bytes()))
