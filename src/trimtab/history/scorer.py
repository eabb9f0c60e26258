"""Score what a user's sentence does: a linear model over n-grams, for English and Chinese.

The weights come from `training/train.py`, which shares `features` with this module.
"""

import json
import math
import re
from functools import cache, lru_cache
from itertools import combinations, pairwise
from pathlib import Path
from struct import Struct
from typing import NamedTuple

WEIGHTS_FILE = Path(__file__).with_name("scorer_weights.json")
WEIGHT_SCALE = 100  # weights are stored as whole hundredths
LIKELY = 0.5

_LONGEST = 600  # characters read of a sentence
_FOLD = str.maketrans("，。！？；：、％￥０１２３４５６７８９", ",.!?;:,%$0123456789", "'’`\"“”*")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_CODE = re.compile(r"(?<![\w./@-])[\w./@-]*?(?:[a-z]{2}[A-Z]|[a-z]_\w|\w{2}\.[a-z]{2}|\w/\w+[/.]\w)[\w./@-]*", re.A)
_TOKEN = re.compile(r"[a-z]+|[一-鿿0,?;:%$]")
_ENDINGS = {"ed": "_ed", "ng": "_ing", "ly": "_ly", "ss": "_"}
_ORDER_OPENINGS = {"ACT", "AVOID", "DONT", "KEEP", "MAKE", "NOT", "ONLY", "PLEASE", "STYLE", "SHOULD"}
_SIGNS_OF_LASTING = frozenset(
    {"ALL", "ALWAYS", "BAN", "CONSENT", "HABIT", "HEALTH", "IF", "MY", "ONWARD", "POLICY", "RECURRING", "WE"}
)

WordClasses = dict[str, str]


class Scores(NamedTuple):
    """Independent probabilities: a sentence can be both a rule and an amendment."""

    rule: float
    """A standing instruction, constraint, preference or limitation."""
    amendment: float
    """Corrects, changes or revokes something said earlier."""
    one_off: float
    """A permission or instruction for this time only."""
    task: float
    """Opens a new task or topic with a request."""
    small_talk: float
    """A greeting, thanks, acknowledgement or bare go-ahead."""
    errand: float
    """Asks for one thing to be done, after which it is spent. Trained only to tell these from rules."""
    lasting: float
    """About the speaker, and still true in later conversations: who they are, or a rule, limit, condition or taste."""
    change: float
    """Something lasting about the speaker is no longer as it was."""
    for_now: float
    """Holds only for the work in hand, or for a few days."""
    others: float
    """About someone else, real or imagined."""
    pasted: float
    """Written to the user or the public: a letter, notice, advert, contract or scam."""
    introduces: float
    """Hands over a text that someone else wrote."""


class _Model(NamedTuple):
    bias: list[int]
    classes: WordClasses
    weights: dict[str, str]
    """Each feature's weights, with spaces between. As text they load several times faster than as lists."""


class _Packed(dict[str, int]):
    """A feature's weights in one integer, a lane for each, so that one addition sums them all."""

    def __missing__(self, feature: str) -> int:
        weights = map(int, _model().weights[feature].split())
        packed = self[feature] = sum(weight << lane * _LANE_BITS for lane, weight in enumerate(weights))
        return packed


_packed = _Packed()
_LANE_BITS, _LANES = 32, Struct(f"<{len(Scores._fields)}I")
_ZERO = 1 << _LANE_BITS - 1  # Each lane starts half full, so that a negative sum borrows nothing from the next.
_ZEROS = int.from_bytes(_LANES.pack(*[_ZERO] * len(Scores._fields)), "little")


def score(sentence: str) -> Scores:
    """Score one sentence of a user's message."""
    return _score(sentence[:_LONGEST])


@lru_cache(maxsize=256)  # A new sentence is scored for its author, and then for what it does.
def _score(sentence: str) -> Scores:
    model = _model()
    found = features(sentence, model.classes)
    packed = sum(map(_packed.__getitem__, filter(model.weights.__contains__, found)), _ZEROS)
    totals = [lane - _ZERO for lane in _LANES.unpack(packed.to_bytes(_LANES.size, "little"))]
    value = feature_value(len(found))
    logits = ((bias + total * value) / WEIGHT_SCALE for bias, total in zip(model.bias, totals, strict=True))
    return Scores(*[1 / (1 + math.exp(-logit)) for logit in logits])


def word_classes(sentence: str, classes: WordClasses | None = None) -> list[str]:
    """The classes of a sentence's words, in order, as `training/word_classes.txt` names them."""
    return _kinds(tokenize(sentence), classes or _model().classes)


def is_bare_order(sentence: str, classes: WordClasses | None = None) -> bool:
    """Whether it is an order, such as "Use tabs.", that does not say how long it holds."""
    kinds = word_classes(sentence, classes)
    return not _ORDER_OPENINGS.isdisjoint(kinds[:1]) and _SIGNS_OF_LASTING.isdisjoint(kinds)


def shifted(probability: float, odds: float) -> float:
    """A probability whose odds are multiplied by `odds`, for evidence from outside the sentence."""
    raised = probability * odds
    return raised and raised / (raised + 1 - probability)


def feature_value(count: int) -> float:
    """The value of each feature in a sentence that has `count` of them, so that length alone earns no certainty."""
    return 4 / math.sqrt(count + 10)


def tokenize(sentence: str) -> list[str]:
    """Split into English words, Chinese characters and punctuation marks. Any number is one token, as is code."""
    plain = _CODE.sub(" xcode ", sentence[:_LONGEST]).lower().translate(_FOLD)
    return _TOKEN.findall(_NUMBER.sub("0", plain))


def features(sentence: str, classes: WordClasses) -> set[str]:
    """Name a sentence's features: n-grams of its tokens and of their word classes."""
    tokens = tokenize(sentence)
    # Five letters stand in for a stem, and forgive typos late in a word.
    stems = [token[:5] for token in tokens]
    found = {*stems, *map(" ".join, pairwise(["^", *stems, "$$"])), " ".join(["^", *stems[:2]])}
    found.add(f"LENGTH{len(tokens).bit_length()}")

    # Word classes carry what was learnt about "avoid" over to "shun", in both languages at once.
    kinds = _kinds(tokens, classes)
    found.update(kinds, map(" ".join, pairwise(["^", *kinds, "$$"])))
    found.update(map(" ".join, zip(["^", *kinds], kinds, kinds[1:], strict=False)))
    present = sorted({kind for kind in kinds if kind.isupper()})
    found.update(map("+".join, combinations(present, 2)))
    return found


def _kinds(tokens: list[str], classes: WordClasses) -> list[str]:
    """Replace each known word with its class, longest match first, and any other word with its ending."""
    kinds: list[str] = []
    padded = [*tokens, "", ""]
    skip = 0
    for first, second, third in zip(tokens, padded[1:], padded[2:], strict=False):
        if skip:
            skip -= 1
            continue
        if kind := classes.get(f"{first} {second} {third}"):
            skip = 2
        elif kind := classes.get(f"{first} {second}"):
            skip = 1
        else:
            kind = classes.get(first) or _ENDINGS.get(first[-2:]) or ("_s" if first[-1] == "s" else "_")
        if not kinds or kinds[-1] != kind:
            kinds.append(kind)
    return kinds


@cache
def _model() -> _Model:
    return _Model(**json.loads(WEIGHTS_FILE.read_bytes()))
