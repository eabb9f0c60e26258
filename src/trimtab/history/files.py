"""Recognising the calls that read and change files."""

import posixpath
import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

_PATH_KEYS = ("path", "file_path", "filePath", "filepath", "filename", "file_name", "file", "target_file")
_READS = frozenset({"read", "view", "cat", "open", "get", "show", "load"})
_WRITES = frozenset(
    {"write", "edit", "create", "replace", "patch", "append", "insert", "delete", "remove", "move", "save", "update"}
)
_SHELLS = frozenset({"bash", "shell", "sh", "terminal", "command", "cmd", "exec", "execute", "run"})
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+")
_PATH = r"""['"]?([\w./~-]*\w\.\w+)['"]?"""
_SHELL_READ = re.compile(rf"(?:(cat|nl)(?: -[a-z]+)*|(?:head|tail)(?: -n)?(?: -?\d+)?|sed -n \S+) {_PATH}")
_SHELL_WRITE = re.compile(
    rf"(?:(?<![-=>])>|\btee(?: -a)? |\brm(?: -\w+)* |\bgit (?:checkout|restore)(?: --)? |\b(?:mv|cp) \S+ ) ?{_PATH}"
    rf"|\bsed -i\b.{{0,2000}}? {_PATH} *(?:$|[;&|])",
    re.MULTILINE,
)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?\w")


class FileUse(NamedTuple):
    action: Literal["read", "write", "edit"]
    """An edit is a write whose extent is known."""
    paths: tuple[str, ...]
    whole: bool = False
    replaced: tuple[tuple[str, str], ...] = ()


@lru_cache(maxsize=1024)
def _words(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _NAME_WORD.findall(name))


def file_use(tool: str, arguments: dict[str, Any]) -> FileUse | None:
    path = next((arguments[key] for key in _PATH_KEYS if isinstance(arguments.get(key), str)), None)
    command = arguments.get("command", arguments.get("cmd"))
    if path is None:
        return _shell_use(command.strip()) if isinstance(command, str) and _words(tool) & _SHELLS else None
    # Editor tools name the operation in an argument.
    verbs = _words(command[:40]) if isinstance(command, str) else _words(tool)
    paths = (posixpath.normpath(path),)
    if verbs & _WRITES:
        edits = arguments.get("edits")
        replaced = tuple(filter(None, map(_replacement, edits if isinstance(edits, list) else [arguments])))
        return FileUse("edit", paths, replaced=replaced) if replaced else FileUse("write", paths)
    # `get` and its like read a file only where the name says so: get_file, but not get(path="/orders").
    if verbs & _READS and (verbs & {"read", "view", "cat"} or "file" in verbs):
        others = [key for key, value in arguments.items() if value is not None and key not in (*_PATH_KEYS, "command")]
        return FileUse("read", paths, whole=not others and verbs <= _READS | {"file", "text", "content", "contents"})
    return None


def _replacement(edit: Any) -> tuple[str, str] | None:
    if not isinstance(edit, dict):
        return None
    old, new = (next((v for k, v in edit.items() if k.lower().startswith(side)), None) for side in ("old", "new"))
    return (old, new) if old and isinstance(old, str) and isinstance(new, str) else None


def _shell_use(command: str) -> FileUse | None:
    if read := _SHELL_READ.fullmatch(command[:500]):
        return FileUse("read", (posixpath.normpath(read[2]),), whole=bool(read[1]))
    if body := _HERE_DOCUMENT.search(command):
        command = command[: body.end()] + command[body.end() :].partition("\n")[0]
    paths = [posixpath.normpath(first or second) for first, second in _SHELL_WRITE.findall(command[:5000])]
    return FileUse("write", tuple(dict.fromkeys(paths))) if paths else None


def is_exact_output(tool: str, arguments: dict[str, Any]) -> bool:
    """Whether a tool returns the text of a file or the output of a shell."""
    is_shell = bool(_words(tool) & _SHELLS) and any(key in arguments for key in ("command", "cmd", "script"))
    return is_shell or file_use(tool, arguments) is not None
