"""The one text analyser: stemmed words and CJK bigrams."""

import re
from functools import lru_cache
from itertools import filterfalse

import Stemmer

from trimtab.text._stop_words import UNINDEXED
from trimtab.text.runs import blanking

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"

_WORD = re.compile(rf"[^\W{CJK}]+")
_LETTER = re.compile(rf"[\w{CJK}]")
_ASCII = bytes(range(128))
_KANA_OR_HANGUL = re.compile("[\u3041-\u30fa\uac00-\ud7af]")
_CJK_RUN = re.compile(rf"[{CJK}]+")
_WORD_BYTES = blanking(lambda byte: byte > 127 or chr(byte).isalnum() or chr(byte) == "_")
_LONGEST_TERM = 80  # Longer runs of letters are data, such as base64.


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    """The term for a word in lower case, or nothing for a stop word."""
    if word.isdigit():
        return word[:_LONGEST_TERM]
    # A stemmer is not thread-safe, and costs about a microsecond to make.
    return "" if word in UNINDEXED else str(Stemmer.Stemmer("english", 0).stemWord(word[:_LONGEST_TERM]))


def beyond_ascii(text: str) -> str:
    """The other characters. Most code has few, and this drops the rest far faster than a pattern passes over it."""
    return "" if text.isascii() else text.encode(errors="replace").translate(None, _ASCII).decode()


def without_signs(text: str) -> str:
    """The text in ASCII if the rest of it is only signs, such as arrows and dashes. It has the same terms."""
    if text.isascii() or _LETTER.search(beyond_ascii(text)):
        return text
    return text.encode("ascii", "replace").decode()


def _pieces(text: str) -> list[str]:
    text = without_signs(text)
    runs = text.lower().encode(errors="replace").translate(_WORD_BYTES).decode().split()
    if text.isascii():
        return runs
    found = [word for run in runs for word in ((run,) if run.isascii() else _WORD.findall(run))]
    for run in _CJK_RUN.findall(" ".join(filterfalse(str.isascii, runs))):
        found += map(str.__add__, run, run[1:]) if len(run) > 1 else run
    return found


def terms(text: str) -> list[str]:
    """Search terms, with repeats: words first, then CJK bigrams."""
    return list(filter(None, map(stem, _pieces(text))))


def term_set(text: str) -> frozenset[str]:
    """The distinct search terms."""
    return frozenset(filter(None, map(stem, set(_pieces(text)))))


def is_chinese(text: str) -> bool:
    """Whether CJK characters outnumber the other words, and none of them is Japanese kana or Korean."""
    return not _KANA_OR_HANGUL.search(text) and sum(map(len, _CJK_RUN.findall(text))) > len(_WORD.findall(text))


def find_whole(text: str, wanted: str) -> int:
    """As `text.find`, but no figure is cut: ORD-4 is not found in ORD-42, nor 200 euros in 1200 euros."""
    if (at := text.find(wanted)) < 0:
        return at
    before, after = r"(?<!\d)" * wanted[0].isdigit(), r"(?!\d)" * wanted[-1].isdigit()
    found = re.compile(before + re.escape(wanted) + after).search(text, at)
    return found.start() if found else -1
