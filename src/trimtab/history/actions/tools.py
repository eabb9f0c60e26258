"""What a tool call does, told from the verb in its name and the shape of its arguments."""

from functools import lru_cache
from typing import Any

from trimtab.history.actions import patches, scripts
from trimtab.history.actions.model import Action, FileUse, Replacement, Touch, plain_key, word_set
from trimtab.history.actions.programs import written
from trimtab.history.actions.shell import combined, located, read_shell, within
from trimtab.lazy import lazy_pattern

# Keys are compared in lower case and without separators.
_PATH_KEYS = ["path", "filepath", "filename", "file", "targetfile", "absolutepath", "relativepath", "notebookpath"]
_FOLDER_KEYS = ["workdir", "cwd", "workingdirectory", "workingdir", "directory", "dirpath", "dir"]
_PLACE_KEYS = word_set(
    "host hostname server machine instance container containerid pod namespace cluster sandbox sandboxid"
    " environment owner repo repository project projectid bucket ref branch"
)
_WHERE_KEYS = _PLACE_KEYS.union(_FOLDER_KEYS)
_COMMAND_KEYS = ("command", "cmd", "commands", "script")
_CONTENT_KEYS = ("content", "contents", "filetext", "text", "newstr", "inserttext")
_START_KEYS = ("offset", "startline", "linestart", "start", "viewrange")
_NO_LIMITS = _WHERE_KEYS.union(_PATH_KEYS, ("command", "description", "explanation", "encoding"))

_SHELLS = word_set("bash shell sh zsh powershell terminal command cmd exec execute run ssh")
_RUNS_CODE = _SHELLS | {"python", "js", "javascript", "code", "repl"}
_FILE_READS = frozenset({"read", "view", "cat"})
_READS = _FILE_READS | {"open", "get", "show", "load"}
_PLAIN_READS = _READS | {"file", "text", "content", "contents"}
_SEARCHES = frozenset({"grep", "rg", "ripgrep", "search"})
_WRITES = word_set("write edit create replace patch diff append insert delete remove move rename save update")
_FILE_VERBS = _READS | _WRITES | _SEARCHES
_OPERATIONS = _READS | _WRITES | {"undo"}
_LOOKS = word_set(
    "read view cat get show list ls glob grep rg search find query lookup look fetch describe inspect"
    " count calculate think recall expand retrieve browse preview stat 查询 查看 查找 搜索 检索 获取 读取 列出 计算"
)
_ACTS = (_WRITES - {"diff"}) | word_set(
    "and or then set add put post send run exec execute apply cancel reset clear mark sync kill stop"
    " start submit modify upload lock 并 修改 删除 创建 更新 发送 提交 取消"
)
_NAME_WORD = lazy_pattern("|".join([r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", *sorted(w for w in _LOOKS | _ACTS if w > "~")]))
_CHANGING_QUERY = lazy_pattern(
    r"(?i)(?:^|;)\s*(?:with\b[^;]{0,2000}?\b)?"
    r"(?:insert|update|delete|drop|alter|create|truncate|merge|grant|mutation)\b"
)


@lru_cache(maxsize=1024)
def name_words(name: str) -> tuple[str, ...]:
    """The words of a tool's own name, without its server's."""
    return tuple(word.lower() for word in _NAME_WORD.findall(name.rpartition("__")[2]))


def is_verb(word: str) -> bool:
    """Whether this word of a tool's name says what it does, and not to what."""
    return word in _LOOKS or word in _ACTS


def read_call(tool: str, arguments: dict[str, Any], raw: str) -> Action:
    """`raw` is the input of a tool that takes free text."""
    words = frozenset(name_words(tool))
    given = {plain_key(key): v for key, v in arguments.items() if v is not None}
    given = given if arguments else {"input": raw}
    action = _read_code(words, given) or _read_file_tool(words, given) or Action(only_looks=_looks(words, given))
    if not action.uses and not action.ends_in:
        return action
    named = sorted(given.keys() & _PLACE_KEYS)
    places = [tool.rpartition("__")[0], *(str(given[key]) for key in named if type(given[key]) in (str, int))]
    folder, place = _string(given, *_FOLDER_KEYS) or "", " ".join(filter(None, places))
    uses = tuple(located(use, folder, place) for use in action.uses)
    return action._replace(uses=uses, ends_in="" if folder or place else action.ends_in)


def essentials(arguments: dict[str, Any]) -> dict[str, Any]:
    """A shell call's command, and then the arguments that say where it runs. Remarks and settings are left out."""
    command = {key: value for key, value in arguments.items() if plain_key(key) in _COMMAND_KEYS}
    where = {key: value for key, value in arguments.items() if plain_key(key) in _WHERE_KEYS}
    return command | where if command else arguments


def _string(given: dict[str, Any], *keys: str) -> str | None:
    for key in keys:
        if key in given and isinstance(value := given[key], str):
            return value
    return None


def _looks(words: frozenset[str], given: dict[str, Any]) -> bool:
    if method := _string(given, "method"):
        return method.upper() in ("GET", "HEAD")
    query = _string(given, "sql", "query", "statement") or ""
    return bool(words & _LOOKS) and not words & _ACTS and ("search" in words or not _CHANGING_QUERY.search(query))


def _read_code(words: frozenset[str], given: dict[str, Any]) -> Action | None:
    """Shell commands, and programs that call tools or write files."""
    if not words & _RUNS_CODE:
        return None
    code = _string(given, "input", "code", "source")
    if code and (calls := list(scripts.tool_calls(code))):
        inner = [read_call(name, *(({}, it) if isinstance(it, str) else (it, ""))) for name, it in calls]
        action = combined(inner, len(inner))
        return action._replace(only_looks=action.only_looks and not scripts.files_written_by(code))
    key = next((key for key in _COMMAND_KEYS if key in given), "")
    command = given.get(key, code if words & {"bash", "shell", "sh", "terminal"} else None)
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return read_shell("\n".join(command) if key == "commands" or len(command) == 1 else command)
    if isinstance(command, str) and words & _SHELLS:
        return read_shell(command)
    if code and not words & (_LOOKS | _WRITES) and "\n" in code:
        return Action(tuple(FileUse("write", path) for path in scripts.files_written_by(code)))
    return None


def _read_file_tool(words: frozenset[str], given: dict[str, Any]) -> Action | None:
    path = _string(given, *_PATH_KEYS)
    if not path and words.isdisjoint(_FILE_VERBS):
        return None
    # Editor tools name the operation in an argument.
    operation = frozenset(name_words((_string(given, "command", "type") or "")[:40]))
    verbs = operation if path and operation & _OPERATIONS else words
    if verbs & _SEARCHES and not verbs & _WRITES and ("pattern" in given or "regex" in given or "grep" in verbs):
        return Action((FileUse("search", path or ""),), only_looks=True)
    # `get` and its like read a file only where the name says so: get_file, but not get(path="/orders").
    reads = bool(verbs & _FILE_READS or (verbs & _READS and "file" in verbs))
    if verbs & _WRITES and not verbs & _READS:
        uses = _changes(verbs, given, path)
        return Action(tuple(uses)) if uses else None
    if reads and path:
        return Action((_read(verbs, given, path),), only_looks=True)
    if reads and isinstance(paths := given.get("paths"), list):
        return Action(tuple(FileUse("read", str(path)) for path in paths), only_looks=True, mixed=True)
    return None


def _read(verbs: frozenset[str], given: dict[str, Any], path: str) -> FileUse:
    limits = given.keys() - _NO_LIMITS
    plain = verbs <= _PLAIN_READS
    start = next((given[key] for key in _START_KEYS if key in given), 1 if plain and limits <= {"limit"} else None)
    start = start[0] if isinstance(start, list) and start else start
    first = max(start, 1) if type(start) is int and start >= 0 else None
    return FileUse("read", path, whole=plain and not limits, first_line=first)


def _changes(verbs: frozenset[str], given: dict[str, Any], path: str | None) -> list[FileUse]:
    patch = _string(given, "patch", "patchtext", "diff", "input") or ""
    if not path:
        old, new = _string(given, "source", "oldpath"), _string(given, "destination", "newpath")
        moves = old and new and "file" in verbs and verbs & {"move", "rename"}
        return [FileUse("move", old or "", to=within("", new or ""))] if moves else patches.patched_files(patch)
    if verbs & {"delete", "remove"} and verbs <= {"delete", "remove", "file"}:
        return [FileUse("delete", path)]
    listed = given.get("edits")
    edits = tuple(filter(None, map(_replacement, listed if isinstance(listed, list) else [given])))
    if "create" in verbs and patch:
        return [FileUse("write", path, text=patches.added_text(patch))]
    if edits := edits or patches.hunks(patch.partition("\n+++ ")[2] if "\n+++ " in patch[:500] else patch):
        return [FileUse("edit", path, edits=edits)]
    text, line = _string(given, *_CONTENT_KEYS), given.get("insertline")
    if text is not None and type(line) is int:
        return [FileUse("edit", path, text=text, edits=(Touch(line + 1, line, shift=len(text.splitlines())),))]
    appends = "append" in verbs or given.get("append") is True or given.get("mode") in ("a", "append")
    return [written(path, text if appends or verbs & {"write", "create", "save"} else None, appends)]


def _replacement(edit: Any) -> Replacement | None:
    if not isinstance(edit, dict):
        return None
    old, new = (next((v for k, v in edit.items() if k.lower().startswith(side)), None) for side in ("old", "new"))
    everywhere = any(value is True and key.lower().endswith("all") for key, value in edit.items())
    return Replacement(old, new, everywhere) if old and isinstance(old, str) and isinstance(new, str) else None
