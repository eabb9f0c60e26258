"""Which lines a sed script prints or changes. Its patterns are never run."""

import re

from trimtab.history.actions.model import Touch

_RANGE = r"\s*(?:(?P<first>\d{1,9})(?:,(?P<last>\d{1,9}|\$))?)?\s*"
_BY_NUMBER = re.compile(rf"{_RANGE}(?P<command>[acdip])(?P<text>.*)", re.DOTALL)
_SUBSTITUTE = re.compile(
    rf"{_RANGE}s(?P<mark>[^\w\s\\])(?P<old>(?:\\.|(?!(?P=mark))[^\\])*+)(?P=mark)"
    r"(?P<new>(?:\\.|(?!(?P=mark))[^\\])*+)(?P=mark)[g\d]*\s*(?:;|\Z)",
    re.DOTALL,
)
_LITERAL = re.compile(r"\\.|\[[^\]]*\]|\{[^}]*\}|((?:[\w =,:'\"/<>@#%!~-](?![*?{]|\\[?{]))+)")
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
            command = _SUBSTITUTE.match(script, at) or _BY_NUMBER.fullmatch(script, at)
            if not command or not (touch := _touch(command)):
                return ()
            found.append(touch)
            at = command.end()
    # Every number in a script counts from the file as it was, so the later lines are changed first.
    return tuple(sorted(found, key=lambda touch: -touch.first))


def _touch(command: re.Match[str]) -> Touch | None:
    first = int(command["first"] or 0)
    last = None if command["last"] == "$" or not first else int(command["last"] or first)
    if command.re is _SUBSTITUTE:
        old, new = command["old"], command["new"]
        has_choices = ("|" in old and command["mark"] != "|") or re.search(r"\)\\?[*?{]", old)
        literal = "" if has_choices else max(_LITERAL.findall(old), key=len, default="")
        shift = None if "\\n" in new or "\n" in new else 0
        return Touch(first or 1, last, literal, shift) if first or len(literal) >= _SHORTEST_LITERAL else None
    letter, text = command["command"], command["text"].removeprefix("\\").removeprefix("\n")
    if not first or last is None or letter == "p" or (letter == "d" and text) or (letter in "ai" and last != first):
        return None
    added = len(re.findall(r"\n(?!\Z)|\\n(?!\Z)", text)) + bool(text)
    first, last = {"a": (first + 1, first), "i": (first, first - 1)}.get(letter, (first, last))
    return Touch(first, last, shift=added - (last - first + 1))
