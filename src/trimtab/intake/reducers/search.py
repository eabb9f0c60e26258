"""Finding the parts of a big text that matter, with substring searches rather than an index."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, islice, repeat

from trimtab.lazy import lazy
from trimtab.text.identifiers import compounds
from trimtab.text.queries import gist, query_terms
from trimtab.text.ranking import rarity

# These two bound the cost of a search through megabytes.
_QUERY_TERMS, _HITS_A_TERM = 40, 2000
_EVERYWHERE = 0.6  # A needle in more than this share of the parts tells none of them apart.
_NEAR_BEST = 1 / 3  # Parts that score less match only the query's common words.

# Each starts with a literal, which is what makes a search through megabytes quick.
_ERROR_SIGNS = {
    "error": r"(?<!\b0 error)(?<!\bno error)(?!s?['\"]?[:=] ?['\"]?(?:0\b|none|null|false|\[\]|['\"][,}]))",
    "fail": r"(?<!\b0 fail)(?:ed|ing|ures?|s)?+(?![a-z])(?!\w*['\"]?[:=] ?['\"]?(?:0\b|none|null|false|\[\]))",
    "exception": r"(?!al)",
    "traceback": "",
    "fatal": "",
    "panic": "",
    "critical": "",
    "denied": "",
    "refused": "",
    "timed out": "",
    "killed": "",
    "segmentation fault": "",
    "err!": "",
    '" 5': r"\d\d ",
    "status": r"(?:_code)?['\"]?[:= ] ?'?5\d\d\b",
    "错误": "",
    "失败": "",
    "异常": "(?<!无异常)",
    "超时": "",
}
_ERROR_PATTERNS = {sign: re.compile(re.escape(sign) + rest) for sign, rest in _ERROR_SIGNS.items()}
_ALARMS = {
    sign: re.compile(sign)
    for sign in ("warn", "severe", "crit", "emerg", "alert", "err ", "err]", "警告", "严重", "致命")
}
_VARYING = b"0123456789abcdefABCDEF \r\n"


def needles(query: str) -> list[str]:
    """What to look for: the query's terms, those from its two ends if it is long."""
    # The stemmer turns "city" into "citi", which is not a prefix of the word.
    stems = [term.removesuffix("i") if len(term) > 3 else term for term in query_terms(query)]
    found = list(dict.fromkeys(compounds(gist(query), also_joined_by=":") + stems))
    return found if len(found) <= _QUERY_TERMS else found[: _QUERY_TERMS // 2] + found[-_QUERY_TERMS // 2 :]


class Parts:
    """A text as consecutive parts, such as lines. Searches answer with the indexes of parts."""

    def __init__(self, parts: list[str]) -> None:
        self.parts = parts
        self.starts = [0, *accumulate(map(len, parts))]

    @lazy
    def _lowered(self) -> str:
        # U+0130 is the one letter that lower() makes longer, which would shift every offset.
        return "".join(self.parts).replace("\u0130", "i").lower()

    @lazy
    def skeletons(self) -> list[bytes]:
        """Each part without its digits and hex, so that near-repeats are equal."""
        return [part.encode(errors="replace").translate(None, _VARYING) for part in self.parts]

    def index_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def relevant(self, needles: list[str]) -> list[int]:
        """The parts that match, best first. Rare needles count for more, and those found everywhere for nothing."""
        scores: dict[int, float] = {}
        common: list[tuple[re.Pattern[str], float]] = []
        for needle in needles:
            if needle not in self._lowered:
                continue
            pattern = _word_pattern(needle)
            hits = list(islice(self._matching(needle, pattern), _HITS_A_TERM))
            capped = len(hits) == _HITS_A_TERM
            share = len(hits) / (hits[-1] + 1 if capped else len(self.parts))
            if not 0 < share <= _EVERYWHERE:
                continue
            weight = rarity(share * len(self.parts), len(self.parts))
            if capped:
                common.append((pattern, weight))
            for index in hits:
                scores[index] = scores.get(index, 0) + (0 if capped else weight)
        for pattern, weight in common:
            for index in sorted(scores, key=scores.__getitem__, reverse=True)[: 2 * _HITS_A_TERM]:
                if pattern.search(self._lowered, self.starts[index], self.starts[index + 1]):
                    scores[index] += weight
        ranked = sorted(scores, key=lambda index: (-scores[index], index))
        return [index for index in ranked if scores[index] >= scores[ranked[0]] * _NEAR_BEST]

    def errors(self) -> list[int]:
        """The parts that report a failure, in order."""
        return sorted(self._signed(_ERROR_PATTERNS))

    def alarms(self) -> set[int]:
        """The other parts that may have a level above the routine."""
        return self._signed(_ALARMS)

    def distinct(self, indexes: Sequence[int]) -> dict[int, int]:
        """The first of each group of near-repeats, in order, with the size of its group."""
        skeletons = [self.skeletons[index] for index in indexes]
        firsts = dict(zip(reversed(skeletons), reversed(indexes), strict=True))
        return {firsts[skeleton]: times for skeleton, times in Counter(skeletons).items()}

    def _signed(self, signs: dict[str, re.Pattern[str]]) -> set[int]:
        return {index for sign, pattern in signs.items() for index in self._matching(sign, pattern)}

    def _matching(self, literal: str, pattern: re.Pattern[str]) -> Iterator[int]:
        if (at := self._lowered.find(literal)) < 0:
            return iter(())
        offsets = map(re.Match.start, pattern.finditer(self._lowered, at))
        return (after - 1 for after, _ in groupby(map(bisect_right, repeat(self.starts), offsets)))


def _word_pattern(needle: str) -> re.Pattern[str]:
    """A stem matches the start of a word, and a number or very short word only the whole of one."""
    literal = re.escape(needle)
    if not needle.isascii():
        return re.compile(literal)
    before = "0-9" if needle[0].isdigit() else "a-z"
    after = "(?![0-9])" if needle[-1].isdigit() else "(?![a-z])" if len(needle) < 3 else ""
    return re.compile(f"{literal}(?<![{before}]{literal}){after}")
