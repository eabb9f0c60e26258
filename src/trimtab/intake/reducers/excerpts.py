"""One entry point for every kind of excerpt, and the search that makes it fit a budget of tokens."""

from collections.abc import Callable
from contextlib import suppress

from trimtab.errors import InputError
from trimtab.intake.reducers.items import ItemExcerpts
from trimtab.intake.reducers.lines import LineExcerpts, marker
from trimtab.intake.reducers.pages import html_text, is_page
from trimtab.intake.reducers.search import needles
from trimtab.intake.reducers.tree import TooDeepError, parse

_ATTEMPTS = 10
_FULL_ENOUGH = 0.93


def excerpt(
    text: str, *, budget: int, count: Callable[[str], int], handle: str, query: str = "", verbatim: bool = False
) -> str:
    """The most useful part of `text` in at most `budget` tokens, with each omission marked in place.

    With `verbatim`, JSON and HTML are treated as source: the lines shown are exact.
    """
    if len(text) <= 8 * budget and count(text) <= budget:
        return text
    wanted = needles(query)
    longest_line = max(budget, 200)

    def fit(render: Callable[[int], str]) -> str | None:
        return _fit(render, budget, count, len(text))

    if not verbatim and (tree := parse(text)) is not None:
        with suppress(TooDeepError):
            if shown := fit(ItemExcerpts(tree, wanted, handle).render):
                return shown
    elif not verbatim and is_page(text) and "\n" in (main := html_text(text)):
        page = LineExcerpts(main, wanted, handle, longest_line, ranges=False)
        notice = marker(f"{len(text) - len(main)} chars of markup and page furniture", handle)
        if shown := fit(lambda room: f"{notice}\n{page.render(room)}"):
            return shown
    if shown := fit(LineExcerpts(text, wanted, handle, longest_line).render):
        return shown
    if count(nothing := marker(f"chars 0-{len(text)}", handle)) > budget:
        raise InputError(f"A budget of {budget} tokens cannot hold even the marker {nothing}.")
    return nothing


def _fit(render: Callable[[int], str], budget: int, count: Callable[[str], int], longest: int) -> str | None:
    """Search for the room, in characters, at which the rendering just fits. Only renderings are counted."""
    best, best_tokens = None, 0
    fits, overflows = 0, 0
    room = 3 * budget
    for _ in range(_ATTEMPTS):
        shown = render(room)
        tokens = count(shown)
        if tokens > budget or len(shown) > longest:
            overflows = room
        else:
            fits = room
            if tokens > best_tokens:
                best, best_tokens = shown, tokens
            if tokens >= _FULL_ENOUGH * budget or room > 2 * longest:
                break
        room = int(room * min(0.98 * budget / max(tokens, 1), 4))
        if overflows and not fits + (overflows - fits) // 16 < room < overflows - (overflows - fits) // 16:
            room = (fits + overflows) // 2
    return best
