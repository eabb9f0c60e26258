"""What the grammar of a request says about how much of the past it wants."""

import re
from collections.abc import Container
from typing import Literal, TypeAlias

from trimtab.text.queries import gist, query_terms

Interest: TypeAlias = Literal["the past", "themself", "a known name", "a subject", "an errand", "a task"]
"""A question about a subject is about a known name once a search has found that name in the past."""

# Past tenses, and the adverbs that presuppose an earlier time.
_PAST = re.compile(
    r"\b(?:(?:did|was|were|had)(?:n'?t)?(?! wondering| hoping)"
    r"|(?:have|has)(?:n'?t)? (?:i|we|you|it|they|my|our|the|that)"
    r"|(?:you|we) (?:\w+[^e\W]ed|said|told|gave|found|sent|made|wrote)|happened|ago|yesterday|last|previous(?:ly)?"
    r"|earlier|again|still|yet|already|same|usual|remind|remember|recall)\b"
    r"|[之以]前|上[次回周个]|昨天|前天|当时|那[天次]|来着|记得|已经|后来|最后|再[发说给来]|还是上|[了过][吗没么?？]|[^不通经]过的|的那",
    re.IGNORECASE,
)
_SELF = re.compile(r"\b(?:i|my|our|we|mine)\b|(?<![帮给诉])[我咱]", re.IGNORECASE)
_LISTENER = re.compile(r"\b(?:you|your|we|our)\b|[你您咱]|我们", re.IGNORECASE)
_ADVICE = re.compile(
    r"\bhow (?:do|can|should|would) (?:i|we)\b|\b(?:can|should) (?:i|we)\b|怎么|如何|应?该", re.IGNORECASE
)
_QUESTION = re.compile(r"[?？]|[吗呢]。?$|什么|多少|哪|怎么")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_SHORT_BYTES = 120  # A longer message, unless it is a single question, gives its own context.


def interest_of(words: str) -> Interest:
    """`words` has one sentence a line. An errand is a request of one short sentence, and a task is a longer one."""
    sentences = gist(words).splitlines()
    questions = [sentence for sentence in sentences if _QUESTION.search(sentence)]
    if any(map(_PAST.search, sentences if len(sentences) == 1 else questions)):
        return "the past"
    is_short = len(words.encode(errors="replace")) <= _SHORT_BYTES
    if not questions:
        return "an errand" if is_short and len(sentences) == 1 else "a task"
    if not is_short and len(sentences) > 1:
        return "a task"
    return "themself" if is_short and _SELF.search(words) and not _ADVICE.search(words) else "a subject"


def has_speaker(words: str) -> bool:
    return bool(_SELF.search(gist(words)))


def is_about_speaker(words: str) -> bool:
    """As "Where did I park?" is, and "What did you suggest for my knee?" is not."""
    return has_speaker(words) and not _LISTENER.search(gist(words))


def names_known(words: str, known: Container[str]) -> bool:
    """Whether the words have proper names, and these terms hold at least half."""
    named = query_terms(" ".join(_NAME.findall(gist(words))))
    return 2 * sum(term in known for term in named) >= len(named) > 0
