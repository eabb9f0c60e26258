"""Which lines a sed script prints or changes. Its patterns are never run."""

import re

from trimtab.history.actions.model import Touch
from trimtab.lazy import lazy_pattern

_RANGE = r"\s*(?:(?P<first>\d{1,9})(?:,(?P<last>\d{1,9}|\$))?)?\s*"
_BY_NUMBER = lazy_pattern(rf"(?s){_RANGE}(?P<command>[acdipr])(?P<text>.*)")
_BY_PATTERN = lazy_pattern(r"(?s)\s*/(?P<old>(?:\\.|[^\\/])++)/\s*(?:(?P<adds>[air].*)|c.*|d\s*)")
_SUBSTITUTE = lazy_pattern(
    rf"(?s){_RANGE}s(?P<mark>[^\w\s\\])(?P<old>(?:\\.|(?!(?P=mark))[^\\])*+)(?P=mark)"
    r"(?P<new>(?:\\.|(?!(?P=mark))[^\\])*+)(?P=mark)[g\d]*\s*(?:;|\Z)"
)
_LITERAL = lazy_pattern(r"\\.|\[[^\]]*\]?|\{[^}]*\}?|((?:[\w =,:'\"/<>@#%!~-](?![*?{]|\\[?{]))+)")
_SHORTEST_LITERAL = 3  # Less than this is in nearly every line.


def take_apart(arguments: list[str]) -> tuple[list[str], list[str], bool]:
    """The scripts, the files, and whether those are changed in place."""
    scripts, others, in_place = [], [], False
    for before, word in zip(["", *arguments], arguments, strict=False):
        if before in ("-e", "--expression"):
            scripts.append(word)
        elif word.startswith("-"):
            in_place |= bool(re.match(r"-[nErsz]*i|--in-place", word))
        elif word and not (before == "-i" and re.fullmatch(r"\.\w+", word)):
            others.append(word)
    return (scripts, others, in_place) if scripts else (others[:1], others[1:], in_place)


def first_printed(scripts: list[str]) -> int | None:
    """Where the output starts, if it is one run of lines."""
    found = _BY_NUMBER.fullmatch(scripts[0]) if len(scripts) == 1 else None
    return int(found["first"]) if found and found["first"] and found["command"] + found["text"] == "p" else None


def touches(scripts: list[str]) -> tuple[Touch, ...]:
    """The lines that may change. Nothing where that cannot be told."""
    found = []
    for script in scripts:
        at = 0
        while at < len(script):
            if command := _SUBSTITUTE.match(script, at):
                touch = _substitution(command)
            elif command := _BY_PATTERN.fullmatch(script, at):
                touch = Touch(1, 0, shift=None) if command["adds"] else _matching(command["old"], None)
            else:
                command = _BY_NUMBER.fullmatch(script, at)
                touch = _by_number(command) if command else None
            if not (command and touch):
                return ()
            found.append(touch)
            at = command.end()
    # Every number in a script counts from the file as it was, so the later lines are changed first.
    return tuple(sorted(found, key=lambda touch: -touch.first))


def _lines(command: re.Match[str]) -> tuple[int, int | None]:
    first = int(command["first"] or 0)
    return first, None if command["last"] == "$" or not first else int(command["last"] or first)


def _matching(pattern: str, shift: int | None) -> Touch | None:
    """A line that matches contains the pattern's longest plain run, unless that is one of several choices."""
    has_choices = "|" in pattern or re.search(r"\)\\?[*?{]", pattern)
    literal = "" if has_choices else max(_LITERAL.findall(pattern), key=len, default="")
    return Touch(containing=literal, shift=shift) if len(literal) >= _SHORTEST_LITERAL else None


def _substitution(command: re.Match[str]) -> Touch | None:
    first, last = _lines(command)
    shift = None if "\\n" in command["new"] or "\n" in command["new"] else 0
    touch = _matching(command["old"], shift)
    return Touch(first, last, touch.containing if touch else "", shift) if first else touch


def _by_number(command: re.Match[str]) -> Touch | None:
    first, last = _lines(command)
    letter, text = command["command"], command["text"].removeprefix("\\").removeprefix("\n")
    if not first or letter == "p" or (letter == "d" and text) or (letter in "air" and last != first):
        return None
    if last is None or letter == "r":
        return Touch(first) if last is None else Touch(first + 1, first, shift=None)
    added = len(re.findall(r"\n(?!\Z)|\\n(?!\Z)", text)) + bool(text)
    first, last = {"a": (first + 1, first), "i": (first, first - 1)}.get(letter, (first, last))
    return Touch(first, last, shift=added - (last - first + 1))
