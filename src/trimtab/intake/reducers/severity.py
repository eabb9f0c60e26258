"""How grave each line of output is, and which lines are of one kind."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import filterfalse
from typing import NamedTuple

from trimtab.intake.reducers.kinds import uncoloured
from trimtab.intake.reducers.search import Parts
from trimtab.lazy import lazy, lazy_pattern


class Severity(IntEnum):
    ROUTINE = 0
    WARNING = 1
    """Also a failure that is worded in a line of a lower level."""
    WORDED = 2
    """It speaks of a failure, and declares no level."""
    ERROR = 3
    FATAL = 4


_LEVELS = {
    word: severity
    for severity, words in {
        Severity.FATAL: "fatal critical crit panic emerg alert severe f 严重 致命",
        Severity.ERROR: "error err fail failed failure e 错误",
        Severity.WARNING: "warning warn w 警告",
        Severity.ROUTINE: "info notice debug trace note pass passed i d v 信息",
    }.items()
    for word in words.split()
}
_LEVEL_WORD = lazy_pattern(rf"(?<![\w/.-])(?:{'|'.join(word for word in _LEVELS if word not in 'fewidv')})\b")
# A level is written in capitals, or stands in brackets, in a tag, under its key, after the time or before a colon.
_BEFORE_LEVEL = lazy_pattern(r"""(?:[\[<|【]|\[\w*:|(?:level|levelname|severity|lvl)["']?[=:] ?["']?|:\d\d\S*\s+)\Z""")
_AFTER_LEVEL = lazy_pattern(r"(?: error)?(?: [a-z]+\d+|\[\w+\])?[:：!]")
# One letter, as Android and glog write it.
_LEVEL_LETTER = lazy_pattern(r"(?:[\d:. -]{12,60} )?([VDIWEF])(?:[ /]|\d{4} )")
_HEAD_CHARS = 240  # A level stands near the start of its line.
_SAMPLE = 20

# A word with a digit or a slash in it is a value. Other signs part words, and all the rest counts as letters.
_WORD_BYTES = bytes(
    48
    if char in "0123456789/\\"
    else code
    if char.isalpha() and code < 128
    else 97 + code % 26
    if code > 127 or char in "._-"
    else 32
    for code, char in enumerate(map(chr, range(256)))
)
_DATE_WORDS = frozenset(b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Mon Tue Wed Thu Fri Sat Sun".split())
_LOOKALIKES = 6  # More kinds than this that share half their words differ only in a name.

_Words = tuple[bytes, ...]


class Kinds(NamedTuple):
    """The first line of each kind, in the order in which they deserve room."""

    distinct: list[int]
    lookalikes: list[int]


class Severities:
    def __init__(self, found: Parts) -> None:
        self._found = found
        self._messages: dict[int, int] = {}
        """Where the level of each line that declares one starts."""

    @lazy
    def of(self) -> dict[int, Severity]:
        """The parts that are more than routine, in order."""
        found, parts = self._found, self._found.parts
        worded = set(found.errors())
        sample = parts[:: len(parts) // _SAMPLE | 1]
        lettered = sum(bool(_LEVEL_LETTER.match(part)) for part in sample) > len(sample) / 2
        judged: dict[bytes | str, Severity | None] = {}
        severities = {}
        for index in range(len(parts)) if lettered else sorted(worded.union(found.alarms())):
            if (alike := parts[index] if lettered else found.skeletons[index]) not in judged:
                judged[alike] = self._declared(index, lettered)
            if (declared := judged[alike]) or index in worded:
                severities[index] = Severity.WORDED if declared is None else declared or Severity.WARNING
        return severities

    def _declared(self, index: int, lettered: bool) -> Severity | None:
        line = uncoloured(self._found.parts[index][:_HEAD_CHARS])
        if lettered and (letter := _LEVEL_LETTER.match(line)):
            return _LEVELS[letter[1].lower()]
        lowered = line.lower()
        for word in _LEVEL_WORD.finditer(lowered):
            start, end = word.span()
            if (
                line[start:end].isupper()
                or _AFTER_LEVEL.match(lowered, end)
                or _BEFORE_LEVEL.search(lowered, max(start - 24, 0), start)
            ):
                self._messages[index] = start
                return _LEVELS[word[0]]
        return None

    def between(self, least: Severity, most: Severity = Severity.FATAL) -> list[int]:
        return [index for index, severity in self.of.items() if least <= severity <= most]

    def kinds(self, indexes: Sequence[int]) -> Kinds:
        """The gravest first, then the rarest. The first error leads, since the others often follow from it."""
        times: Counter[_Words] = Counter()
        firsts: dict[_Words, int] = {}
        for index, repeats in self._found.distinct(indexes).items():
            words = _fixed_words(self._found.parts[index][self._messages.get(index, 0) :])
            times[words] += repeats
            firsts.setdefault(words, index)
        ranked = sorted(firsts, key=lambda words: (-self.of.get(firsts[words], 0), times[words]))
        leader = next((words for words in firsts if self.of.get(firsts[words], 0) >= Severity.ERROR), None)
        if leader is not None:
            ranked.insert(0, ranked.pop(ranked.index(leader)))
        return _without_lookalikes((words, firsts[words]) for words in ranked)


def _fixed_words(line: str) -> _Words:
    """What stays the same each time that a program prints this message."""
    data = line[: 2 * _HEAD_CHARS].encode(errors="replace").replace(b"..", b" ")
    words = data.translate(_WORD_BYTES, b"" if line.isascii() else b"0123456789").split()
    return tuple(filterfalse(_DATE_WORDS.__contains__, filter(bytes.isalpha, words)))


def _without_lookalikes(ranked: Iterable[tuple[_Words, int]]) -> Kinds:
    kinds, seen = Kinds([], []), dict[tuple[int, _Words], int]()
    for words, index in ranked:
        size = len(words)
        opening, ending = (size, words[: (size + 1) // 2]), (-size, words[size // 2 :])
        seen[opening], seen[ending] = seen.get(opening, 0) + 1, seen.get(ending, 0) + 1
        (kinds.lookalikes if max(seen[opening], seen[ending]) > _LOOKALIKES else kinds.distinct).append(index)
    return kinds
