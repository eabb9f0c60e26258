"""A result's state in one short line."""

import re
from contextlib import suppress
from typing import Any

from trimtab.errors import InputError
from trimtab.intake.reducers.dense import write
from trimtab.intake.reducers.kinds import Kind, kind_of, table_header
from trimtab.intake.reducers.lines import split_lines
from trimtab.intake.reducers.pages import html_text, is_page
from trimtab.intake.reducers.search import Parts
from trimtab.intake.reducers.severity import Severities, Severity
from trimtab.intake.reducers.tree import parse

# In quarters of a token, by the estimate in _cost.
_ROOM = 96
# Prose may speak of errors without reporting one.
_REPORTED = re.compile(
    r"(?:rror|xception|fatal|panic|错误|失败)[:：\[]|rror [A-Z]+\d|ERR|FAIL|FATAL|Traceback|\d failed"
)
_TIMESTAMP = re.compile(r"^\[?\d[\d:.,/+TZ -]{7,}[\] ]")


def describe(text: str) -> str:
    """One line of about 25 tokens at most: what the result is and how it ended, or the text itself if short."""
    if len(text) <= _ROOM and _cost(short := " ".join(text.split())) <= _ROOM:
        return short or "empty"
    if (tree := parse(text)) is not None:
        return _clip(_rows(tree) if isinstance(tree, list) else _fields(tree))
    if is_page(text):
        with suppress(InputError):
            return _clip("HTML page: " + html_text(text[:100_000]).partition("\n")[0].lstrip("# "))
    return _clip(_lines(text))


def _rows(items: list[Any]) -> str:
    if items and isinstance(items[0], dict):
        return f"{_counted(len(items), 'row')}: {', '.join(write(key) for key in list(items[0])[:20])}"
    return f"{_counted(len(items), 'item')}: {', '.join(map(_brief, items[:20]))}".removesuffix(": ")


def _fields(record: dict[str, Any]) -> str:
    """Short values and the sizes of lists say most about a state, so they come first."""
    fields = [(write(key), _brief(value), value) for key, value in list(record.items())[:50]]
    fields.sort(key=lambda field: len(field[1]) > 40 or field[2] is None or isinstance(field[2], dict))
    return "object: " + ", ".join(f"{key}={brief}" for key, brief, _ in fields)


def _brief(value: Any, nested: bool = False) -> str:
    if isinstance(value, list):
        return f"[{_counted(len(value), 'item')}]"
    if not isinstance(value, dict):
        return write(value)
    if nested or len(value) > 4:
        return f"{{{_counted(len(value), 'key')}}}"
    return "{" + ", ".join(f"{write(key)}={_brief(inner, True)}" for key, inner in value.items()) + "}"


def _lines(text: str) -> str:
    lines = split_lines(text)
    kind = kind_of(lines)
    if kind is Kind.TABLE and (header := table_header(lines)):
        return f"{_counted(len(lines), 'line')}, columns: {lines[header.line][:400].replace(header.delimiter, ', ')}"
    size = _counted(len(lines), "line") if len(lines) > 1 else _counted(len(text), "char")
    if kind in (Kind.LOG, Kind.OTHER) and len(lines) > 1:
        severities = Severities(Parts(lines))
        errors = [lines[index] for index in severities.between(Severity.ERROR) or severities.between(Severity.WORDED)]
        if errors := errors if kind is Kind.LOG else [line for line in errors if _REPORTED.search(line)]:
            return f"{size}, {_counted(len(errors), 'error')}: {_TIMESTAMP.sub('', errors[0]).strip()}"
    return f"{size}: {next((line.strip() for line in lines if not line.isspace()), 'blank')}"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _cost(text: str) -> int:
    return sum(1 if char.islower() and char.isascii() else 2 if char.isascii() else 4 for char in text)


def _clip(line: str) -> str:
    """Cut at a space where there is one near, so that half a value does not pass for the whole."""
    kept = " ".join(line[: 4 * _ROOM].split())
    if len(line) <= 4 * _ROOM and _cost(kept) <= _ROOM:
        return kept
    spent = 0
    kept = "".join(char for char in kept[:_ROOM] if (spent := spent + _cost(char)) <= _ROOM)
    space = kept.rfind(" ")
    return f"{kept[: space + 1] if space > len(kept) * 0.6 else kept}…"
