"""Loading only the skills that match the user's intent."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from trimtab.errors import ConfigError
from trimtab.policy import Skill, is_glob, names_tool
from trimtab.text.queries import index_terms, query_terms
from trimtab.text.ranking import Ranker
from trimtab.text.terms import term_set

Router: TypeAlias = Callable[[str], str | Iterable[str] | None]
"""From the user's words to the names of skills, or None when unsure."""

_NEAR_BEST = 0.8  # A skill that scores this share of the best is as likely meant, and is loaded with it.
_example_terms = lru_cache(maxsize=4096)(term_set)


def route(
    skills: Mapping[str, Skill], turns: Iterable[str], loaded: tuple[str, ...], router: Router | None
) -> tuple[str, ...]:
    """The skills for the first of these turns that shows an intent, or else those loaded, or else the defaults."""
    picked = next(filter(None, (router(said) if router else _match(skills, said) for said in turns)), ())
    names = list(picked) if isinstance(picked, Iterable) and not isinstance(picked, str) else [picked]
    if unknown := [name for name in names if not isinstance(name, str) or name not in skills]:
        raise ConfigError(f"The router chose {unknown[0]!r}, but the skills are {', '.join(skills)}.")
    loaded = tuple(name for name in loaded if name in skills)
    if loaded and set(names) <= set(loaded):
        return loaded
    return tuple(name for name, skill in skills.items() if (name in names if names else skill.default))


def _match(skills: Mapping[str, Skill], said: str) -> list[str]:
    terms, lowered = term_set(said), said.lower()
    if named := [name for name, skill in skills.items() if any(_has(word, terms, lowered) for word in skill.keywords)]:
        return named
    names = [name for name, skill in skills.items() for _ in skill.examples]
    examples = tuple(example for skill in skills.values() for example in skill.examples)
    ranker, sought = _ranker(examples), query_terms(said)
    query, scores = ranker.query(sought, len(ranker)), dict[int, float]()
    for at, score in ranker.scores(query, len(ranker)).items():
        held = ranker.held(query, at, at + 1)
        # A change of skills forfeits the cache, so one word in common is enough only where there are hardly more.
        if query.is_strong(held) and (len(held) > 1 or min(len(sought), len(_example_terms(examples[at]))) <= 2):
            scores[at] = score
    bar = max(scores.values(), default=0) * _NEAR_BEST
    return [names[at] for at, score in scores.items() if score >= bar]


@lru_cache(maxsize=64)
def _ranker(examples: tuple[str, ...]) -> Ranker:
    return Ranker(map(index_terms, examples))


def _has(keyword: str, terms: frozenset[str], lowered: str) -> bool:
    if keyword.isascii() and keyword.isalpha() and (stems := _example_terms(keyword)):
        return stems <= terms
    return bool(
        re.search(
            rf"(?<!\w){re.escape(keyword.lower())}(?!\w)" if keyword.isascii() else re.escape(keyword),
            lowered,
            re.ASCII,
        )
    )


def tools_of(skills: Mapping[str, Skill], names: Iterable[str], declared: Collection[str]) -> set[str]:
    """The tools that these skills list, by name or by glob."""
    listed = {tool for name in names for tool in skills[name].tools}
    globs = [tool for tool in listed if is_glob(tool)]
    return listed.difference(globs).union(tool for tool in (declared if globs else ()) if names_tool(globs, tool))
