"""The analyser's terms as a lasting index needs them: with whole identifiers and single CJK characters."""

import re
from unicodedata import normalize

from trimtab.text.terms import CJK, terms

_CHARACTER = re.compile(f"[{CJK}]")
_IDENTIFIER = re.compile(r"\b\w++(?:(?:[-./@]\w++)+|\+\+|#)", re.ASCII)
_CAPITALS = re.compile(r"\b[A-Z]{2,5}\b", re.ASCII)
# Cutting a question at these leaves its content words, and spares the bigrams that straddle them.
_FUNCTION_WORDS = re.compile(
    "请问|请帮|帮我|告诉|谢谢|你好|可以|能不能|有没有|需要|应该|如何|为什么|什么|怎么样?|多少|多久|一下|一个|哪[个里些儿]?"
    "|[这那][个些]?|[我你]们?|[的了吗呢吧啊是在]|[Gg]ood (?:morning|afternoon|evening)"
)
_FILLER = frozenset(
    terms(
        "please help tell want need like get give make know let thanks thank ok okay yes hello hi go use "
        "好 要 有 想 看 说 请 能 会 和 对 不 把 给 到 去 来 做 用 都 也 就 还 再 个 一 上 下 中 里 嗯 行"
    )
)
_EDGE = 600
_WEAK = 0.3


def index_terms(text: str) -> list[str]:
    """What an entry can be found by, with repeats."""
    text = normalize("NFKC", text)
    return terms(text) + _literals(text) + ([] if text.isascii() else list(dict.fromkeys(_CHARACTER.findall(text))))


def gist(query: str) -> str:
    """A long message says what it wants at its start or its end."""
    return query if len(query) <= 2 * _EDGE else f"{query[:_EDGE]} {query[-_EDGE:]}"


def query_terms(query: str) -> dict[str, float]:
    """The terms to look for, with weights. A lone CJK character says little beside whole words."""
    query = normalize("NFKC", gist(query))
    found = [term for term in terms(_FUNCTION_WORDS.sub(" ", query)) + _literals(query) if term not in _FILLER]
    characters = set(filter(_CHARACTER.fullmatch, found))
    return {term: _WEAK if term in characters and len(characters) < len(found) else 1.0 for term in found}


def is_bigram(term: str) -> bool:
    return len(term) == 2 and _CHARACTER.match(term) is not None


def _literals(text: str) -> list[str]:
    """`ORD-42`, `src/a.py` and `C++`, and stop words in capitals such as `NOT` and `IT`."""
    return _IDENTIFIER.findall(text.lower()) + [word for word in _CAPITALS.findall(text) if not terms(word)]
