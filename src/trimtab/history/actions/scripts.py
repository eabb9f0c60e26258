"""Code that an agent runs: the tools that it calls, and the files that it writes."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from trimtab.lazy import lazy_pattern

_STRING = r""" "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' | `(?:\\.|[^`\\])*+` """
_VALUE = rf"(?: (?:String\.raw)?(?:{_STRING}) | \[(?:\s*(?:{_STRING})\s*,?)*+\s*\] | [\w$]++ )"
_STATEMENT = lazy_pattern(
    rf"""(?sx) \b(?:const|let|var)\s+(?P<name>[\w$]+)\s*=\s*(?P<value>(?:String\.raw)?(?:{_STRING}))
    | \b(?:tools|functions)\.(?P<tool>[\w.]++)\(\s*
      (?P<given> \{{ (?:{_STRING} | [^{{}}"'`] | \{{[^{{}}]*+\}})*+ \}} | {_VALUE} )?
    | {_STRING}"""
)
_FIELD = lazy_pattern(rf"""(?sx) ["']?\b(\w++)["']? (?:\s*:\s*({_VALUE}))? """)
_LITERAL = lazy_pattern(rf"(?sx){_STRING}")
_ESCAPE = lazy_pattern(r"(?s)\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}

_PATH = r"""["']([\w./~-]{0,200}\w\.[A-Za-z]\w{0,9})["']"""
_WRITE = lazy_pattern(
    r"""\bopen\(\s*(?P<opened>[^,()\n]{1,200}(?:\([^()\n]{0,200}\))?),\s*(?:mode\s*=\s*)?["'](?:[wax]|r\+)"""
    r"|(?P<object>\b\w{1,60}(?:\([^()\n]{0,200}\))?)\.write_(?:text|bytes)\("
    r"|\b(?:writeFile(?:Sync)?|File\.write)\(\s*(?P<first>[^,\n]{1,200})"
)
_NAMED_PATH = lazy_pattern(rf"\b(\w{{1,60}})\s*=\s*(?:[\w.]{{1,30}}\()?{_PATH}")


def tool_calls(code: str) -> Iterator[tuple[str, dict[str, Any] | str]]:
    """Each `tools.name(...)` in JavaScript, with those of its arguments that are written out."""
    constants: dict[str, Any] = {}
    for found in _STATEMENT.finditer(code):
        given = found["given"] or ""
        if found["name"]:
            constants[found["name"]] = _value(found["value"], constants)
        elif found["tool"] and given.startswith("{"):
            yield found["tool"], {key: _value(value or key, constants) for key, value in _FIELD.findall(given)}
        elif found["tool"]:
            yield found["tool"], str(_value(given, constants) or "")


def command_in(code: str) -> str | None:
    """The shell command that a script runs, if that is written out and is its only call."""
    calls = [given for _, given in islice(tool_calls(code), 2)]
    command = calls[0].get("cmd") or calls[0].get("command") if len(calls) == 1 and isinstance(calls[0], dict) else None
    return command if isinstance(command, str) and "${" not in command else None


def _value(written: str, constants: dict[str, Any]) -> Any:
    if written.startswith("["):
        return [_value(item, constants) for item in _LITERAL.findall(written)]
    if written.startswith("String.raw`"):
        return written.removeprefix("String.raw")[1:-1]
    if written.startswith(("'", '"', "`")):
        return _ESCAPE.sub(lambda c: chr(int(c[1][1:], 16)) if c[1][1:] else _ESCAPED.get(c[1], c[1]), written[1:-1])
    return constants.get(written)


def files_written_by(code: str) -> list[str]:
    """The files that a script opens for writing. Where a target is computed, every file that it names."""
    targets = [found[found.lastgroup or 0].strip() for found in _WRITE.finditer(code)]
    named: dict[str, list[str]] = {}
    for name, path in _NAMED_PATH.findall(code) if targets else ():
        named.setdefault(name, []).append(path)
    paths = [re.findall(_PATH, target) or named.get(target) for target in dict.fromkeys(targets)]
    found = [path for some in paths for path in some or ()] if all(paths) else re.findall(_PATH, code)
    return list(dict.fromkeys(found))
