"""The main text of an HTML page."""

import re
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING

from trimtab.errors import InputError
from trimtab.intake.reducers.formulas import SCRIPTS, formula_in, tidy_scripts

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

# The parser's time for each tag grows with its depth.
MAX_NESTING = 4000

# Tags that nest: not those that close themselves, are closed by the next of their kind, or have no content.
_NESTING_TAG = re.compile(
    r"<(/?)(?!(?:[ap]|li|t[dhr]|d[dt]|option|[bh]r|wbr|img|input|meta|link|source|area|col)\b)[a-z][^<>]*+(?<!/)>",
    re.IGNORECASE,
)
_PAGE = re.compile(r"\ufeff?\s*+(?:<(?:\?xml|!--)[^>]*+>\s*+)*+<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_NEVER_CONTENT = frozenset({"script", "style", "noscript", "template", "iframe", "nav", "select", "dialog", "title"})
# Inside an article these hold its title, byline and notes; outside they belong to the site.
_SITE_FRAME = frozenset({"header", "footer"})
_FURNITURE_ROLES = frozenset({"navigation", "banner", "contentinfo", "search", "menu", "dialog"})
_FURNITURE_NAME = re.compile(
    r"(?:^|\s)(?:(?:site|page|top|main|global)[-_]?)?"
    r"(?:nav|navbar|navigation|footer|breadcrumbs?|cookies?[-_](?:banner|notice|consent)|ads?|headerlink)(?:\s|$)",
    re.IGNORECASE,
)
_BLOCK = re.compile(
    r"p|div|br|hr|[uod]l|d[dt]|table|caption|section|article|main|header|footer|aside|blockquote|fig(?:ure|caption)"
    r"|form|fieldset|details|summary|address"
)
_LINE_OPENERS = {f"h{level}": "#" * level + " " for level in range(1, 7)} | {"li": "- ", "tr": ""}
_ASIDES = "aside, [role=complementary], [role=alert], [role=note], .sidebar, #sidebar"
_MOST_LINKED = 0.5  # An aside with more of its text in links is a menu.
_STRUCK = "del, s, strike, [style*=line-through], [class*=line-through], [class*=strikethrough], .strike"
_MOST_STYLE_RULES = 20  # Each costs a pass over the page.
_WIDEST_SPAN, _LONGEST_REPEAT = 30, 80  # These bound what a merged cell can add.

_Attributes = dict[str, str | None]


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
    lines = _Reader(page, main if main and main.text().strip() else None).read()
    title = page.css_first("head > title")
    if title and not any(line.startswith("# ") for line in lines) and (words := title.text().split()):
        lines.insert(0, " ".join(["#", *words]))
    return "\n".join(lines)


class _Reader:
    """One walk through a page. Where it has a main element, only that and the asides are written down."""

    def __init__(self, page: "LexborHTMLParser", main: "LexborNode | None") -> None:
        self._body, self._main = page.body, main.mem_id if main else None
        self._asides, self._struck = {node.mem_id for node in page.css(_ASIDES)}, _struck_out(page)
        self._around_main: set[int] = set()
        while main:
            self._around_main.add(main.mem_id)
            main = main.parent
        self._lines: list[str] = []
        self._pieces: list[str] = []
        self._opener = ""
        self._inside = dict.fromkeys(("main", "article", "aside", "struck", "cell"), 0)
        self._numbers: list[int | None] = []
        """For each open list, its next item's number."""
        self._tables = [_Table()]

    def read(self) -> list[str]:
        # A stack and not recursion, because pages nest deeper than Python does.
        pending: list[tuple[LexborNode, list[str] | None]] = [(self._body, None)] if self._body else []
        while pending:
            node, entered = pending.pop()
            if entered is not None:
                self._close(node, entered)
            elif node.is_text_node:
                self._write(node.text_content or "")
            elif node.is_element_node and (entered := self._open(node)) is not None:
                pending.append((node, entered))
                pending += [(child, None) for child in node.iter(include_text=True)][::-1]
        self._end_line()
        return self._lines

    @property
    def _is_wanted(self) -> bool:
        return bool(self._main is None or self._inside["main"] or self._inside["aside"])

    def _write(self, text: str) -> None:
        if self._is_wanted:
            if self._inside["struck"] and (words := text.strip()):
                text = text.replace(words, f"~~{words}~~")
            self._pieces.append(text)

    def _end_line(self) -> None:
        if line := " ".join("".join(self._pieces).replace("~~~~", "").split()).removesuffix(" |"):
            self._lines.append(self._opener + tidy_scripts(line))
            self._opener = ""
        self._pieces.clear()

    def _open(self, node: "LexborNode") -> list[str] | None:
        """What the element puts its content inside of, or None if that is not to be read."""
        tag, inside, attributes = node.tag or "", self._inside, node.attributes
        if formula := formula_in(node, tag, attributes):
            self._write(formula)
            return None
        is_aside = node.mem_id in self._asides and not inside["aside"]
        # A frame that holds the main element is not furniture, whatever it is called.
        is_furniture = _is_furniture(node, tag, attributes, bool(inside["main"] or inside["article"]))
        if (is_furniture or (is_aside and _is_menu(node))) and node.mem_id not in self._around_main:
            return None
        if tag in ("img", "svg", "input"):
            self._write(_picture(node, tag, attributes))
            return None
        if tag == "pre" and self._is_wanted:
            self._end_line()
            self._lines.append(f"```\n{node.text().rstrip()}\n```")
            return None
        if tag in ("td", "th"):
            self._pieces.append(self._tables[-1].enter_cell() * self._is_wanted)
            self._tables[-1].cell_start = len(self._pieces)
        elif tag in _LINE_OPENERS or _BLOCK.fullmatch(tag):
            self._open_block(tag, attributes)
        elif self._pieces and self._pieces[-1][-1:].isdigit() and (before := node.prev) and before.is_element_node:
            # Figures in neighbouring elements, such as a price and its cents, are not one number.
            self._write(" " * (node.text(deep=False)[:1].isdigit()))
        states = (
            ("main", node.mem_id == self._main),
            ("article", tag == "article"),
            ("aside", is_aside),
            ("struck", node.mem_id in self._struck),
            ("cell", tag in ("td", "th")),
        )
        entered = [state for state, holds in states if holds]
        if tag in SCRIPTS:
            self._pieces.append(SCRIPTS[tag] * self._is_wanted)
        for state in entered:
            inside[state] += 1
        return entered

    def _open_block(self, tag: str, attributes: _Attributes) -> None:
        self._break(tag)
        self._opener = _LINE_OPENERS.get(tag, self._opener)
        if tag in ("ol", "ul"):
            self._numbers.append(_whole_number(attributes.get("start")) if tag == "ol" else None)
        elif tag == "li" and self._numbers and (number := self._numbers[-1]) is not None:
            self._opener, self._numbers[-1] = f"{number}. ", number + 1
        elif tag == "table":
            # Straight after another, its rows would be read under that one's header.
            self._lines += [""] * (self._is_wanted and not self._inside["cell"] and " | " in "".join(self._lines[-1:]))
            self._tables.append(_Table())
        elif tag == "tr":
            self._tables[-1].start_row()

    def _break(self, tag: str) -> None:
        if self._inside["cell"] and tag not in _LINE_OPENERS:
            self._pieces.append(" ")
        else:
            self._end_line()

    def _close(self, node: "LexborNode", entered: list[str]) -> None:
        tag = node.tag or ""
        for state in entered:
            self._inside[state] -= 1
        if tag in SCRIPTS:
            self._pieces.append("}" * self._is_wanted)
        elif "cell" in entered:
            table = self._tables[-1]
            text = "".join(self._pieces[table.cell_start :]).strip()
            self._pieces.append(table.leave_cell(node.attributes, text) * self._is_wanted)
        elif tag in _LINE_OPENERS or _BLOCK.fullmatch(tag):
            self._break(tag)
            self._opener = "" if tag in _LINE_OPENERS else self._opener
            if tag in ("ol", "ul"):
                self._numbers.pop()
            elif tag == "table":
                self._tables.pop()


class _Table:
    """Keeps each cell under its own heading where cells are merged."""

    def __init__(self) -> None:
        self._row = self._column = self.cell_start = 0
        self._from_above: dict[int, tuple[int, str]] = {}
        """By column: the row before which a merged cell ends, and its text."""

    def start_row(self) -> None:
        self._row, self._column = self._row + 1, 0

    def enter_cell(self) -> str:
        """The cells before it that reach down from earlier rows."""
        repeated = ""
        while (above := self._from_above.get(self._column)) and self._row < above[0] and self._column < _WIDEST_SPAN:
            repeated += f"{above[1]} | "
            self._column += 1
        return repeated

    def leave_cell(self, attributes: _Attributes, text: str) -> str:
        """Its border, and its text again for each further column that it covers."""
        text = text if len(text) <= _LONGEST_REPEAT else "(same)"
        columns = min(_whole_number(attributes.get("colspan")), _WIDEST_SPAN) or 1
        for _ in range(columns):
            self._from_above[self._column] = self._row + _whole_number(attributes.get("rowspan")), text
            self._column += 1
        return " | " + f"{text} | " * (columns - 1)


def _whole_number(attribute: str | None) -> int:
    return int(attribute[:9]) if attribute and attribute.isdecimal() else 1


def _struck_out(page: "LexborHTMLParser") -> set[int]:
    """The elements that a tag, a class or the page's own style sheet strikes through."""
    from selectolax.lexbor import SelectolaxError

    rules = (rule.split("{") for style in page.css("style") for rule in style.text().split("}"))
    selectors = [rule[-2] for rule in rules if len(rule) > 1 and "line-through" in rule[-1]]
    struck: set[int] = set()
    for selector in [_STRUCK, *selectors[:_MOST_STYLE_RULES]]:
        with suppress(SelectolaxError):
            struck.update(node.mem_id for node in page.css(selector.strip()))
    return struck


def _picture(node: "LexborNode", tag: str, attributes: _Attributes) -> str:
    """The words for what is drawn: a tick in a table may be all that a cell says."""
    if tag == "input":
        return ("[x] " if "checked" in attributes else "[ ] ") * (attributes.get("type") == "checkbox")
    title = node.css_first("title")
    words = attributes.get("alt") or attributes.get("aria-label") or (title.text() if title else "")
    return f" [image: {words}] " if words.strip() else ""


def _is_menu(node: "LexborNode") -> bool:
    linked = sum(len("".join(link.text().split())) for link in node.css("a"))
    return linked > _MOST_LINKED * len("".join(node.text().split()))


def _is_furniture(node: "LexborNode", tag: str, attributes: _Attributes, in_article: bool) -> bool:
    if tag in _NEVER_CONTENT or (tag in _SITE_FRAME and not in_article):
        return True
    if tag == "button":  # One that unfolds an answer holds the question.
        return not (node.parent and node.parent.tag in (*_LINE_OPENERS, "dt") and "aria-expanded" in attributes)
    return bool(attributes) and (
        "hidden" in attributes
        or attributes.get("role") in _FURNITURE_ROLES
        or "display:none" in (attributes.get("style") or "").replace(" ", "")
        or bool(_FURNITURE_NAME.search(attributes.get("class") or ""))
        # A section's id is made from its heading, so "navigation" there is a topic.
        or (tag == "div" and not in_article and bool(_FURNITURE_NAME.search(attributes.get("id") or "")))
    )
