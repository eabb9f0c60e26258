"""Finding a file's lines in what a tool printed, and in the call that wrote them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise, repeat

from trimtab.history.outcomes import frame_of
from trimtab.history.transcript import Source
from trimtab.jsonio import compact, parse_or_none
from trimtab.lazy import lazy_pattern

_NUMBERED = lazy_pattern(r" *(\d{1,9})(?:\t|→|\| ?|: ?|$)")
_PADDED = lazy_pattern(r" +(\d{1,9})[\t→]")
_NUMBERED_HIT = lazy_pattern(r" *(?:Line |L)(\d{1,9}): ?| *(\d{1,9})[:\t-]")
_PATH = r"(?:[A-Za-z]:)?[^\s:]{0,300}?(?:\w\.[A-Za-z]\w{0,9}|/\w+|[A-Z]\w+file)"
_HIT = lazy_pattern(rf"({_PATH})(?::(\d{{1,9}}):|-(\d{{1,9}})-|:(?!$))")
_HEADING = lazy_pattern(rf"(?:File: )?({_PATH}):?")
_GAP = lazy_pattern(
    r"(?im)^[\[(<.… -]*(?:\w+ ){0,3}\d+ (?:more )?(?:lines|characters|chars|tokens|bytes)"
    r" (?:truncated|elided|omitted|in file).*|^[\[(<.… -]+(?:showing lines|file has more|(?:\w+ )?truncated).*"
)
_GAP_WORDS = ("truncated", "elided", "omitted", "more lines", "howing lines")
_JSON_TEXT = lazy_pattern(r'"(?:output|stdout|content|text)": ?"((?:[^"\\]++|\\.)*+)"')
_JSON_LINE = lazy_pattern(r"((?:[^\\]++|\\[^n])*+)(?:\\n|\Z)")


@dataclass(slots=True, eq=False)
class Line:
    """A line of a file, and where a source shows it. An edit inside a line shows only the part that it changed."""

    text: str
    source: Source
    start: int
    end: int
    number: int | None = None
    copy: "Line | None" = None
    """The same line in another source."""


def printed(result: Source) -> list[Line]:
    """The lines of a tool's output, without the harness's frame, and unescaped if they came in a JSON string."""
    text, frame = result.text, frame_of(result)
    at, end = (frame.start, frame.end) if text is result.original else (0, len(text))
    lines = []
    if _is_wrapped(result) and (held := _JSON_TEXT.search(text, at, end)):
        for part in _JSON_LINE.finditer(text, *held.span(1)):
            if part[0]:
                lines.append(Line(_unescaped(part[1]).rstrip("\r"), result, *part.span()))
        return lines
    parts = text[at:end].split("\n") if at < end else []
    starts = [*accumulate([len(part) + 1 for part in parts], initial=at)]
    starts[-1] = min(starts[-1], len(text))
    return [*map(Line, map(str.rstrip, parts, repeat("\r")), repeat(result), starts, starts[1:])]


def _is_wrapped(result: Source) -> bool:
    at = frame_of(result).start
    return result.original.startswith('{"', at) and "\\n" in result.original and ".json" not in str(result.arguments)


def _unescaped(text: str) -> str:
    return parse_or_none(f'"{text}"') or text


def is_cut_short(result: Source) -> bool:
    return any(words in result.original for words in _GAP_WORDS) and bool(_GAP.search(result.original))


def listing(result: Source, first: int | None) -> list[Line]:
    """The lines of one file, numbered as they are printed, or else counted from `first` as far as the first gap."""
    lines = printed(result)
    marked = [(line, mark) for line in lines if (mark := _NUMBERED.match(line.text))]
    numbers = [int(mark[1]) for _, mark in marked]
    in_order = sum(after == before + 1 for before, after in pairwise(numbers))
    # A column of figures is not a numbered listing.
    has_text = any(mark.end() < len(mark.string) for _, mark in marked)
    if (
        has_text
        and in_order * 2 >= len(lines) - 2
        and (in_order or numbers[0] == first or _PADDED.match(lines[0].text))
    ):
        return [_after(line, mark.end(), mark[1]) for line, mark in marked]
    kept: list[Line] = []
    has_gaps = is_cut_short(result)
    first = first if result.text is result.original or _is_wrapped(result) else None
    for line in lines:
        if has_gaps and (_GAP.match(line.text) or re.fullmatch(r"</?(?:output|elided)_\w+>", line.text)):
            first = None
            if kept and not kept[-1].text:
                kept.pop()
        else:
            line.number = first and first + len(kept)
            kept.append(line)
    return kept


def _after(line: Line, prefix: int, number: str | None) -> Line:
    line.text, line.number = line.text[prefix:], int(number) if number else None
    return line


def unmarked(text: str) -> str:
    """A printed line without the path or number that may stand before it."""
    mark = _NUMBERED.match(text) or _NUMBERED_HIT.match(text) or _HIT.match(text)
    return text[mark.end() :] if mark else text


def hits(result: Source, one_file: bool) -> Iterator[tuple[str, Line]]:
    """Each line that a search printed, with its file's path as printed. That is empty where only one was searched."""
    heading = ""
    for line in printed(result):
        if (heading or one_file) and (mark := _NUMBERED_HIT.match(line.text)):
            mark = _PADDED.match(line.text, mark.end()) or mark
            yield heading, _after(line, mark.end(), mark[1] or mark[2])
        elif (hit := _HIT.match(line.text)) and (not one_file or hit[2] or hit[3]):
            yield hit[1], _after(line, hit.end(), hit[2] or hit[3])
        elif named := _HEADING.fullmatch(line.text):
            heading = named[1]
        elif (heading or one_file) and line.text.strip("- ") and not _GAP.match(line.text):
            yield heading, line


def written(call: Source, text: str, sign: str) -> list[Line]:
    """The lines of this text where a call spells them: plainly or escaped, and in a patch after `sign`."""
    whole, parts = call.text, text.split("\n")
    find = whole.find if sign == "-" else whole.rfind
    for spell, joint in ((str, "\n"), (_escaped, "\\n")):
        for prefix in ("", sign):
            spelt = [prefix + spell(part) for part in parts]
            if (at := find(joint.join(spelt))) >= 0:
                lines = []
                for part, spelling in zip(parts, spelt, strict=True):
                    end = at + len(spelling) + len(joint) * whole.startswith(joint, at + len(spelling))
                    lines.append(Line(part.rstrip("\r"), call, at, end))
                    at = end
                return lines
    return list(_scattered(call, parts, sign))


def _scattered(call: Source, parts: list[str], sign: str) -> Iterator[Line]:
    """The lines of a hunk, among those of its other side. One that cannot be found has an empty span."""
    whole, at, lost = call.text, 0, False
    spell, joint = (str, "\n") if f"\n{sign}" in whole else (_escaped, "\\n")
    for part in parts:
        found = None
        for mark in () if lost else (sign, " ") if part else (sign, " ", ""):
            spelling = mark + spell(part)
            reach = found[0] if found else len(whole)
            if (start := whole.find(joint + spelling + joint, at, reach + len(spelling) + len(joint))) >= 0:
                found = start + len(joint), start + len(joint) + len(spelling)
        at, lost = (found[1], False) if found else (at, True)
        yield Line(part.rstrip("\r"), call, *((found[0], found[1] + len(joint)) if found else (0, 0)))


def _escaped(text: str) -> str:
    return compact(text)[1:-1]
