"""The main text of an HTML page."""

import re
from itertools import accumulate
from typing import TYPE_CHECKING

from trimtab.errors import InputError

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

# The parser's time for each tag grows with its depth.
MAX_NESTING = 4000

# Tags that nest: not those that close themselves, are closed by the next of their kind, or have no content.
_NESTING_TAG = re.compile(
    r"<(/?)(?!(?:[ap]|li|t[dhr]|d[dt]|option|[bh]r|wbr|img|input|meta|link|source|area|col)\b)[a-z][^<>]*+(?<!/)>",
    re.IGNORECASE,
)
_PAGE = re.compile(r"\ufeff?\s*+(?:<(?:\?xml|!--)[^>]*+>\s*+)*+<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_NEVER_CONTENT = frozenset(
    {"script", "style", "noscript", "template", "svg", "iframe", "nav", "button", "select", "dialog", "title"}
)
# Inside an article these hold its title, byline and notes; outside they belong to the site.
_SITE_FRAME = frozenset({"header", "footer", "aside"})
_FURNITURE_ROLES = frozenset({"navigation", "banner", "contentinfo", "complementary", "search", "menu", "dialog"})
_FURNITURE_NAME = re.compile(
    r"(?:^|\s)(?:(?:site|page|top|main|global)[-_]?)?"
    r"(?:nav|navbar|navigation|footer|sidebar|breadcrumbs?|cookies?[-_](?:banner|notice|consent)|ads?|headerlink)(?:\s|$)",
    re.IGNORECASE,
)
_BLOCK = re.compile(
    r"p|div|br|hr|[uod]l|d[dt]|table|caption|section|article|main|header|footer|aside|blockquote|fig(?:ure|caption)"
    r"|form|fieldset|details|summary|address"
)
_LINE_OPENERS = {f"h{level}": "#" * level + " " for level in range(1, 7)} | {"li": "- ", "tr": ""}


def is_page(text: str) -> bool:
    return bool(_PAGE.match(text))


def html_text(html: str) -> str:
    """The main text, one block a line, with Markdown headings and without scripts, menus or the site's frame."""
    from selectolax.lexbor import LexborHTMLParser

    steps = (-1 if tag[1] else 1 for tag in _NESTING_TAG.finditer(html))
    if html.count("<") > MAX_NESTING and max(accumulate(steps, initial=0)) > MAX_NESTING:
        raise InputError(f"The HTML nests more than {MAX_NESTING:,} elements deep.")
    page = LexborHTMLParser(html.removeprefix("\ufeff"))
    main = page.css_first("main:not([hidden]), [role=main]")
    lines = (_lines(main, True) if main else []) or (_lines(page.body, False) if page.body else [])
    title = page.css_first("head > title")
    if title and not any(line.startswith("# ") for line in lines) and (words := title.text().split()):
        lines.insert(0, " ".join(["#", *words]))
    return "\n".join(lines)


def _lines(root: "LexborNode", in_main: bool) -> list[str]:
    lines: list[str] = []
    pieces: list[str] = []
    opener = ""

    def end_line() -> None:
        nonlocal opener
        if line := " ".join("".join(pieces).split()).removesuffix(" |"):
            lines.append(opener + line)
            opener = ""
        pieces.clear()

    # A stack and not recursion, because pages nest deeper than Python does. A string is the closing tag of that name.
    pending: list[LexborNode | str] = [*root.iter(include_text=True)][::-1]  # type: ignore[assignment]
    articles, cells = int(in_main), 0
    while pending:
        node = pending.pop()
        closing = isinstance(node, str)
        tag = node if isinstance(node, str) else node.tag or ""
        if not isinstance(node, str):
            if node.is_text_node:
                pieces.append(node.text_content or "")
                continue
            if not node.is_element_node or _is_furniture(node, articles > 0):
                continue
            if tag == "pre":
                end_line()
                lines.append(f"```\n{node.text().rstrip()}\n```")
                continue
            pending.append(tag)
            pending += [*node.iter(include_text=True)][::-1]
        step = -1 if closing else 1
        articles += step * (tag == "article")
        if tag in ("td", "th"):
            cells += step
            pieces.append(" | " if closing else "")
        elif tag in _LINE_OPENERS:
            end_line()
            opener = "" if closing else _LINE_OPENERS[tag]
        elif _BLOCK.fullmatch(tag):
            pieces.append(" ") if cells else end_line()
    end_line()
    return lines


def _is_furniture(node: "LexborNode", in_article: bool) -> bool:
    if node.tag in _NEVER_CONTENT or (node.tag in _SITE_FRAME and not in_article):
        return True
    if not (attributes := node.attributes):
        return False
    return (
        "hidden" in attributes
        or attributes.get("role") in _FURNITURE_ROLES
        or "display:none" in (attributes.get("style") or "").replace(" ", "")
        or bool(_FURNITURE_NAME.search(attributes.get("class") or ""))
        # A section's id is made from its heading, so "navigation" there is a topic.
        or (node.tag == "div" and not in_article and bool(_FURNITURE_NAME.search(attributes.get("id") or "")))
    )
