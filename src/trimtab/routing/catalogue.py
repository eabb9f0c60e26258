"""A request's tools, searched by what they say of themselves."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from trimtab.history.actions import is_verb
from trimtab.lazy import lazy, lazy_pattern
from trimtab.messages import Json
from trimtab.routing.leaders import EvenRanker, all_scores, leaders
from trimtab.text.meaning import Meaning, Texts
from trimtab.text.queries import gist, index_terms, query_terms
from trimtab.text.terms import terms

_BETWEEN_WORDS = lazy_pattern(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+")
_PIECE = 4  # Letters. Pieces match names that are written as one word, and words that only share a root.
_HEADLINE_CHARS = 400  # What a tool is for comes first, and how to call it afterwards.
_KINDS, _LONGEST_KIND = 40, 24  # They keep the list of kinds to about 200 tokens.


class Hit(NamedTuple):
    name: str
    is_strong: bool


class Catalogue:
    """`functions` has each tool's description and schema, under its name."""

    def __init__(self, functions: Mapping[str, Json]) -> None:
        self._functions, self._names = functions, list(functions)

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def search(self, words: str, limit: int, meaning: Meaning | None, *, rough: bool = False) -> list[Hit]:
        """The best first. A rough search goes by whole words, which takes far less time."""
        (by_word, by_piece), end = self._rankers, len(self._names)
        sought = query_terms(words) | query_terms(_spaced(gist(words)))
        query = by_word.query(sought, end)
        weighed = by_word.terms(query)
        weighed += [] if rough else by_piece.terms(by_piece.query(dict.fromkeys(_pieces(" ".join(sought)), 1), end))
        likeness = meaning(self.headlines, end, words) if meaning else None
        best = likeness.fused(all_scores(weighed), end, limit=limit) if likeness else leaders(weighed, limit)
        near = set(likeness.strong() if likeness else ())
        return [Hit(self._names[at], at in near or query.is_strong(by_word.held(query, at, at + 1))) for at in best]

    def fellows(self, name: str) -> list[str]:
        """The tools of the same server, if its name gives one."""
        server = name.rpartition("__")[0]
        prefix = f"{server}__"
        return [other for other in self._names if other.startswith(prefix)] if server else []

    @lazy
    def headlines(self) -> Texts:
        described = ((_spaced(name), tool.get("description") or "") for name, tool in self._functions.items())
        return Texts([f"{name}: {description}"[:_HEADLINE_CHARS] for name, description in described])

    @lazy
    def kinds(self) -> str:
        """The commonest servers or subjects in the names, each with its number of tools."""
        counts = Counter(map(_kind, self._names))
        listed = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        shown = [f"{kind} ({count})" for kind, count in listed if kind][:_KINDS]
        return ", ".join(shown + ["others"] * (len(shown) < len(counts)))

    @lazy
    def _rankers(self) -> tuple[EvenRanker, EvenRanker]:
        texts = (" ".join([name, _spaced(name), *_prose(tool)]) for name, tool in self._functions.items())
        return EvenRanker(map(index_terms, texts)), EvenRanker(map(_pieces, self.headlines.texts))


def _spaced(name: str) -> str:
    return _BETWEEN_WORDS.sub(" ", name).strip()


def _prose(value: Any) -> Iterator[str]:
    """The descriptions, fields' names and choices in a declaration, without JSON Schema's own words."""
    if isinstance(value, list):
        for child in value:
            yield from _prose(child)
    for key, child in value.items() if isinstance(value, dict) else ():
        if key == "description" and isinstance(child, str):
            yield child
        elif key in ("properties", "enum") and isinstance(child, dict | list):
            yield from (_spaced(name) for name in child if isinstance(name, str))
        yield from _prose(child)


def _pieces(text: str) -> list[str]:
    words = (f" {word} " for word in terms(text) if word.isascii() and word.isalpha())
    return [word[at : at + _PIECE] for word in words for at in range(len(word) - _PIECE + 1)]


def _kind(name: str) -> str:
    """The server in `mcp__github__list_issues`, or else the first word that is no verb."""
    server = name.removeprefix("mcp__").rpartition("__")[0]
    words = (word for word in _spaced(name).lower().split() if word != "mcp" and terms(word) and not is_verb(word))
    return (_spaced(server) or next(words, ""))[:_LONGEST_KIND]
