"""The dense form read back into JSON: the proof that it loses nothing."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from trimtab.errors import InputError
from trimtab.intake.reducers.tree import MAX_DEPTH, quote

_T = TypeVar("_T")
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_VALUE = re.compile(rf"{_QUOTED}|[^,\[\]{{}}\n]+")
_KEY = re.compile(rf'{_QUOTED}|[^,\[\]{{}}\n:"]+')
_PATH_STEP = re.compile(rf'{_QUOTED}|[^,\[\]{{}}\n:".]+')
_HEADER = re.compile(r"\d+ (rows|pairs)")
_NOT_A_STRING = re.compile(r"-?(?:[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|Infinity)|true|false|null|NaN")


def restore(dense: str) -> str:
    """The compact JSON that `densify` was given."""
    reader = _Reader(dense)
    restored = reader.value(0)
    if reader.at < len(dense):
        raise reader.error("the end")
    return restored


class _Reader:
    """Each method consumes dense text and returns it as JSON text."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def value(self, depth: int) -> str:
        for opening, closing in ("[]", "{}"):
            if self.skip(opening):
                if depth >= MAX_DEPTH:
                    raise self.error(f"at most {MAX_DEPTH} levels of nesting")
                members = [] if self.text.startswith(closing, self.at) else self.members(opening == "{", depth + 1)
                self.expect(closing)
                return f"{opening}{','.join(members)}{closing}"
        if (match := _VALUE.match(self.text, self.at)) and _NOT_A_STRING.fullmatch(match[0]):
            self.at = match.end()
            return match[0]
        return self.string(_VALUE)

    def members(self, in_object: bool, depth: int) -> list[str]:
        if header := _HEADER.match(self.text, self.at):
            self.at = header.end()
            return self.rows(in_object, header[1] == "pairs", depth)
        return self.several(lambda: f"{self.key()}:{self.value(depth)}" if in_object else self.value(depth), ",")

    def rows(self, in_object: bool, pairs: bool, depth: int) -> list[str]:
        key_column = self.path() if self.skip(" by ") else None
        self.expect(": ")
        columns = self.several(self.path, ",")
        rows = []
        while self.skip("\n"):
            key = self.key() if (in_object or pairs) and not key_column else ""
            row: dict[str, Any] = {}
            for index, path in enumerate(columns):
                self.expect("," if index else "")
                if self.text.startswith((",", "\n", "]", "}"), self.at):
                    continue
                parent = row
                for step in path[:-1]:
                    parent = parent.setdefault(step, {})
                parent[path[-1]] = cell = self.value(depth)
                key = cell if path == key_column else key
            body = _object(row)
            rows.append(f"{key}:{body}" if in_object else f"[{key},{body}]" if pairs else body)
        return rows

    def key(self) -> str:
        key = self.string(_KEY)
        self.expect(":")
        return key

    def path(self) -> list[str]:
        return self.several(lambda: self.string(_PATH_STEP), ".")

    def string(self, pattern: re.Pattern[str]) -> str:
        if not (match := pattern.match(self.text, self.at)):
            raise self.error("a key or value")
        try:
            text = json.loads(match[0]) if match[0][0] == '"' else match[0]
        except ValueError:
            raise self.error("a JSON string") from None
        self.at = match.end()
        return quote(text)

    def several(self, read: Callable[[], _T], separator: str) -> list[_T]:
        found = [read()]
        while self.skip(separator):
            found.append(read())
        return found

    def skip(self, token: str) -> bool:
        found = self.text.startswith(token, self.at)
        self.at += len(token) * found
        return found

    def expect(self, token: str) -> None:
        if not self.skip(token):
            raise self.error(repr(token))

    def error(self, expected: str) -> InputError:
        return InputError(f"Not the dense form of JSON: expected {expected} at character {self.at}.")


def _object(members: dict[str, Any]) -> str:
    written = (f"{key}:{_object(value) if isinstance(value, dict) else value}" for key, value in members.items())
    return f"{{{','.join(written)}}}"
