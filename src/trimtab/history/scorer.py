"""Score what a user's sentence does: a linear model over n-grams, for English and Chinese.

The weights come from `training/train.py`, which shares `features` with this module.
"""

import json
import math
import re
from functools import cache, lru_cache
from itertools import combinations, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from trimtab.history.lanes import Lanes

WEIGHTS_FILE = Path(__file__).with_name("scorer_weights.json")
WEIGHT_SCALE = 100  # weights are stored as whole hundredths
LIKELY = 0.5

_LONGEST = 600  # characters read of a sentence
_FOLD = str.maketrans("，。！？；：、％￥０１２３４５６７８９", ",.!?;:,%$0123456789", "'’`\"“”*")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_CODE = re.compile(r"(?<![\w./@-])[\w./@-]*?(?:[a-z]{2}[A-Z]|[a-z]_\w|\w{2}\.[a-z]{2}|\w/\w+[/.]\w)[\w./@-]*", re.A)
_TOKEN = re.compile(r"[a-z]+|[一-鿿0,?;:%$]")
_ENDINGS = {"ed": "_ed", "ng": "_ing", "ly": "_ly", "ss": "_"}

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
        packed = self[feature] = _LANES.pack(map(int, _model().weights[feature].split()))
        return packed


_packed, _LANES = _Packed(), Lanes(len(Scores._fields))


def score(sentence: str) -> Scores:
    """Score one sentence of a user's message."""
    return _score(sentence[:_LONGEST])


@lru_cache(maxsize=256)  # A new sentence is scored for its author, and then for what it does.
def _score(sentence: str) -> Scores:
    model = _model()
    found = features(sentence, model.classes)
    totals = _LANES.unpack(sum(map(_packed.__getitem__, filter(model.weights.__contains__, found))))
    value = feature_value(len(found))
    logits = ((bias + total * value) / WEIGHT_SCALE for bias, total in zip(model.bias, totals, strict=True))
    return Scores(*[1 / (1 + math.exp(-logit)) for logit in logits])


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
    kinds = [kind for kind, _ in groupby(token_classes(tokens, classes))]
    found.update(kinds, map(" ".join, pairwise(["^", *kinds, "$$"])))
    found.update(map(" ".join, zip(["^", *kinds], kinds, kinds[1:], strict=False)))
    present = sorted({kind for kind in kinds if kind.isupper()})
    found.update(map("+".join, combinations(present, 2)))
    return found


def token_classes(tokens: list[str], classes: WordClasses | None = None) -> list[str]:
    """Each token's class in `training/word_classes.txt`, by the longest match, or else its ending."""
    known, kinds = classes or _model().classes, list[str]()
    padded = [*tokens, "", ""]
    while (at := len(kinds)) < len(tokens):
        first, second, third = padded[at : at + 3]
        if kind := known.get(f"{first} {second} {third}"):
            kinds += (kind, kind, kind)
        elif kind := known.get(f"{first} {second}"):
            kinds += (kind, kind)
        else:
            kinds.append(known.get(first) or _ENDINGS.get(first[-2:]) or ("_s" if first[-1] == "s" else "_"))
    return kinds


@cache
def _model() -> _Model:
    return _Model(**json.loads(WEIGHTS_FILE.read_bytes()))
