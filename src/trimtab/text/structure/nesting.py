"""Which line each line stands under: by tags in XML, by headings in Markdown, and otherwise by indentation."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import accumulate

from trimtab.text.structure.layout import indents, unnumbered

_MARKUP = re.compile(r"\ufeff?\s*+(?:1[\t→|:]\s*+)?<[?!\w]")
_TAG = re.compile(r"<(/?)([\w:.-]++)[^<>]*+(?<!/)>")
_HEADING = re.compile(r"#{1,6}(?= \S)")
_NAMING = re.compile(r"""\W*+(?:kind|\w*?(?:name|Name|id|Id|_type)|title|key)["']?\s*[:>]""")
_NAMED_WITHIN = 6  # A record gives its name in its first few lines.
_LONGEST_PATH = 12
_ABOVE_ALL = -100  # The level of a document's marker, and from which headings count.


def is_markup(text: str) -> bool:
    return bool(_MARKUP.match(text))


class Nesting:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines = unnumbered(lines)
        self.parents = _by_tags(lines) if lines and is_markup(lines[0]) else _by_levels(_levels(lines))
        """For each line the one that opens its block, or -1."""

    def path(self, at: int) -> list[int]:
        """The lines that say where this one stands: those that open the blocks around it, and that name them."""
        found: list[int] = []
        while (parent := self.parents[at]) >= 0 and len(found) < _LONGEST_PATH:
            named = [line for line in self.block(parent, _NAMED_WITHIN)[1:] if _NAMING.match(self._lines[line], 0, 80)]
            is_document = self._lines[parent].startswith("---")
            found += [parent, *(line for line in named if is_document or self.parents[line] == parent)]
            at = parent
        return found

    def block(self, at: int, most: int) -> range:
        """The line and those under it, up to this many."""
        end, limit = at + 1, min(at + most, len(self.parents))
        while end < limit and self.parents[end] >= at:
            end += 1
        return range(at, end)

    def around(self, at: int, most: int) -> range:
        """The block that the line opens, or else the one that it is in. The line alone if that is too long."""
        opener = at if len(self.block(at, 2)) > 1 or self.parents[at] < 0 else self.parents[at]
        block = self.block(opener, most + 1)
        return block if len(block) <= most else range(at, at + 1)

    def outline(self) -> list[int]:
        """The lines that open blocks, outermost first."""
        depths = {-1: 0}
        for opener in sorted({*self.parents} - {-1}):
            depths[opener] = depths[self.parents[opener]] + 1
        return sorted(depths, key=depths.__getitem__)[1:]


def _levels(lines: list[str]) -> list[float | None]:
    """None for a line that neither opens nor ends a block."""
    levels: list[float | None] = [*indents(lines)]
    # Comments look like headings, but are not of several levels.
    is_markdown = any(line.startswith("## ") for line in lines[:400])
    fenced = False
    for at, line in enumerate(lines):
        if (level := levels[at]) is None or (first := line[int(level)]) not in "-#`)]}{/":
            continue
        body = line.strip()
        if body.startswith("```"):
            fenced = not fenced
        elif is_markdown and not fenced and (heading := _HEADING.match(line)):
            levels[at] = _ABOVE_ALL + heading.end()
        elif first == "-":  # A YAML list may stand at the indentation of its key.
            levels[at] = _ABOVE_ALL if body == "---" and not is_markdown else level + 0.5
        elif first in ")]}" or (body == "{" and at and lines[at - 1].rstrip()[-1:] not in ",["):
            levels[at] = level + 0.5 if first != "{" and body[-1] not in ":{" else None
        elif first in "#/":
            levels[at] = None
    return levels


def _by_levels(levels: list[float | None]) -> list[int]:
    parents: list[int] = []
    opened: list[tuple[float, int]] = [(_ABOVE_ALL - 1, -1)]
    for at, level in enumerate(levels):
        while level is not None and opened[-1][0] >= level:
            opened.pop()
        parents.append(opened[-1][1] if level is not None or not at else -2)
        if level is not None:
            opened.append((level, at))
    # A blank line or a comment goes with what follows it.
    for at in range(len(parents) - 1, -1, -1):
        if parents[at] == -2:
            parents[at] = parents[at + 1] if at + 1 < len(parents) else -1
    return parents


def _by_tags(lines: list[str]) -> list[int]:
    starts = [*accumulate(map(len, lines))]
    parents = [-1]
    opened, still_open = [("", -1)], Counter[str]()
    for tag in _TAG.finditer("".join(lines)):
        at, name = bisect_right(starts, tag.start()), tag[2]
        parents += [opened[-1][1]] * (at + 1 - len(parents))
        if not tag[1]:
            opened.append((name, at))
            still_open[name] += 1
        elif still_open[name]:
            closed = ""
            while closed != name:  # What only looked like a tag, such as <init> in a stack trace, ends here too.
                closed = opened.pop()[0]
                still_open[closed] -= 1
    return parents + [opened[-1][1]] * (len(lines) - len(parents))
