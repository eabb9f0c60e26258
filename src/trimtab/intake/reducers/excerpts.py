"""One entry point for every kind of excerpt, and the search that makes it fit a budget of tokens."""

from collections.abc import Callable, Collection
from contextlib import suppress

from trimtab.errors import InputError
from trimtab.intake.reducers.blobs import blobs
from trimtab.intake.reducers.items import ItemExcerpts
from trimtab.intake.reducers.lines import SHORT_LINE, LineExcerpts, marker
from trimtab.intake.reducers.pages import html_text, is_page
from trimtab.intake.reducers.search import needles
from trimtab.intake.reducers.tree import TooDeepError, parse

_ATTEMPTS = 10
_FULL_ENOUGH = 0.93


def excerpt(
    text: str,
    *,
    budget: int,
    count: Callable[[str], int],
    handle: str,
    query: str = "",
    verbatim: bool = False,
    unused: Collection[str] = (),
) -> str:
    """The most useful part of `text` in at most `budget` tokens, with each omission marked in place.

    With `verbatim`, JSON and HTML are treated as source: the lines shown are exact. Otherwise JSON loses the
    fields named in `unused` before it loses any item.
    """
    if len(text) <= 8 * budget and count(text) <= budget:
        return text
    wanted = needles(query)

    def fit(render: Callable[[int], str]) -> tuple[int, str]:
        return _fit(render, budget, count, len(text))

    def fit_lines(source: str, notice: str = "") -> str:
        """Whole lines if they use the room well, and else with long lines in pieces."""
        best = 0, ""
        for longest_line in (max(2 * budget, SHORT_LINE), SHORT_LINE):
            lines = LineExcerpts(source, wanted, handle, longest_line, ranges=source is text)
            best = max(best, fit(lambda room, lines=lines: notice + lines.render(room)))  # type: ignore[misc]
            if best[0] >= 0.6 * budget or not lines.has_long_lines:
                break
        return best[1]

    shown = ""
    if not verbatim and (tree := parse(_without_blobs(text, handle))) is not None:
        with suppress(TooDeepError):
            _, shown = fit(ItemExcerpts(tree, wanted, handle, unused).render)
    elif not verbatim and is_page(text):
        with suppress(InputError):
            main = html_text(text)
            # A page that a script draws has its content in the source.
            if len(main) < len(text) and (len(main) > SHORT_LINE or "\n" in main):
                notice = marker(f"{len(text) - len(main)} chars of markup and furniture", handle)
                shown = fit_lines(main, f"{notice}\n")
    if shown := shown or fit_lines(text):
        return shown
    if count(nothing := marker(f"chars 0-{len(text)}", handle)) > budget:
        raise InputError(f"A budget of {budget} tokens cannot hold even the marker {nothing}.")
    return nothing


def _without_blobs(text: str, handle: str) -> str:
    pieces, after = list[str](), 0
    for start, end in blobs(text):
        pieces += text[after:start], marker(f"{end - start} chars of base64", handle)
        after = end
    return "".join([*pieces, text[after:]])


def _fit(render: Callable[[int], str], budget: int, count: Callable[[str], int], longest: int) -> tuple[int, str]:
    """The fullest rendering that fits and its tokens, by a search over its room in characters; empty if none does."""
    best = 0, ""
    fits, overflows = 0, 0
    room = 3 * budget
    for _ in range(_ATTEMPTS):
        shown = render(room)
        tokens = count(shown)
        if tokens > budget or len(shown) > longest:
            overflows = room
        else:
            fits, best = room, max(best, (tokens, shown))
            if tokens >= _FULL_ENOUGH * budget or room > 2 * longest:
                break
        room = int(room * min(0.98 * budget / max(tokens, 1), 4))
        if overflows and not fits + (overflows - fits) // 16 < room < overflows - (overflows - fits) // 16:
            room = (fits + overflows) // 2
    return best
