"""What a shell command does: each pipeline in its folder and on its host."""

import posixpath
import re

from trimtab.history.actions import programs
from trimtab.history.actions.model import Action, FileUse
from trimtab.history.actions.shell_syntax import Command, pipelines
from trimtab.lazy import lazy_pattern

_PREFIX = lazy_pattern(r"(?s)\w+=.*|sudo|env|time|nohup|command|npx|xargs|timeout|do|then|else|elif|if|while|[!{]")
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "pwsh", "powershell", "powershell.exe"})
_SILENT = frozenset({"mkdir", "touch", "chmod", "export", "set", "true", "sleep", "for", "done", "fi", "}", ""})
_REMOTE_OPTIONS = frozenset({"-p", "-i", "-o", "-l", "-F", "-J", "-u", "-w", "-e", "-n", "-c"})
_VARIABLE = lazy_pattern(r"\$\{?(\w+)\}?")
_LONGEST_PATH, _MOST_LOOP_VALUES = 300, 50  # These bound what filling in variables can cost.
_DEEPEST = 4  # Shells within shells.


def located(use: FileUse, folder: str, place: str) -> FileUse:
    """A use as seen from outside the folder and the place where it happens."""
    path, to, inner = within(folder, use.path), use.to and within(folder, use.to), within(folder, use.folder)
    if not place and (path, to, inner) == (use.path, use.to, use.folder):
        return use
    return use._replace(path=path, to=to, folder=inner, place=f"{place} {use.place}".strip())


def within(folder: str, path: str) -> str:
    path = path.replace("\\", "/")
    rooted = path.startswith("~") or path[1:3] == ":/"
    return (folder or path) and posixpath.normpath(path if rooted else posixpath.join(folder.replace("\\", "/"), path))


def combined(actions: list[Action], printing: int) -> Action:
    return Action(
        tuple(use for action in actions for use in action.uses),
        only_looks=bool(actions) and all(action.only_looks for action in actions),
        shell=True,
        parts=sum(action.parts for action in actions),
        mixed=printing > 1 or any(action.mixed for action in actions),
        hides_status=any(action.hides_status for action in actions),
    )


def read_shell(script: str | list[str], depth: int = 0) -> Action:
    """A command line, or one command as a list of words."""
    parsed = pipelines(script) if isinstance(script, str) else [[Command(script)]]
    if parsed is None or depth > _DEEPEST:
        return Action(shell=True)
    folders, actions, printing = [""], [], 0
    variables: dict[str, list[str]] = {}
    for pipeline in parsed:
        if isinstance(pipeline, str):
            if pipeline == "(":
                folders.append(folders[-1])
            elif len(folders) > 1:
                folders.pop()
            continue
        _expand(pipeline, variables)
        name, arguments = _program(pipeline[0].words)
        if name in ("cd", "pushd"):
            folders[-1] = within(folders[-1], next(iter(programs.operands(arguments)), "~"))
            actions.append(Action(only_looks=True, parts=0))
            continue
        action = _read_pipeline(pipeline, depth)
        printing += name not in _SILENT and all(use.verb in ("read", "search", "run") for use in action.uses)
        actions.append(action._replace(uses=tuple(located(use, folders[-1], "") for use in action.uses)))
    action = combined(actions, printing)._replace(ends_in=folders[0])
    if isinstance(script, str) and re.search(r"\bstash (?:pop|apply)\b", script):
        return action._replace(uses=tuple(use for use in action.uses if use.verb != "revert"))
    return action


def _expand(pipeline: list[Command], variables: dict[str, list[str]]) -> None:
    """Fill in the variables that the script itself has set. A loop's variable stands for all its values at once."""

    def values(word: str) -> list[str]:
        found = _VARIABLE.search(word)
        if not found or found[1] not in variables or len(word) > _LONGEST_PATH:
            return [word]
        return [word.replace(found[0], value, 1) for value in variables[found[1]]]

    for command in pipeline if variables else ():
        command.words = [value for word in command.words for value in values(word)]
        command.writes = [(value, appended) for path, appended in command.writes for value in values(path)]
    match pipeline[0].words:
        case ["for", name, "in", *listed]:
            variables[name] = [value for value in listed[:_MOST_LOOP_VALUES] if len(value) <= _LONGEST_PATH]
        case [setting] | ["export", setting] if "=" in setting and len(setting) <= _LONGEST_PATH:
            variables[setting.partition("=")[0]] = [setting.partition("=")[2]]


def _program(words: list[str]) -> tuple[str, list[str]]:
    """The program that runs, past what only launches it."""
    for at, word in enumerate(words):
        if not (_PREFIX.fullmatch(word) or (at and (word[:1] in "-0123456789" or word == "{}"))):
            return posixpath.basename(word).lower(), words[at + 1 :]
    return "", []


def _read_pipeline(pipeline: list[Command], depth: int) -> Action:
    shown: list[FileUse] = []
    changes: list[FileUse] = []
    looks, mixed, given = True, False, None
    for command in pipeline:
        name, arguments = _program(command.words)
        given = command.given or given
        if (inner := _read_inner(name, arguments, given, depth)) and len(pipeline) == 1 and not command.writes:
            return inner
        changes += inner.uses if inner else programs.changed(name, arguments, given)
        looks &= inner.only_looks if inner else not name or programs.only_looks(name, arguments)
        looks &= not command.writes and all(read_shell(script, depth + 1).only_looks for script in command.inner)
        printed = programs.printed(name, arguments)
        if command is pipeline[0] or any(use.path for use in printed) or "xargs" in command.words:
            shown = [use for use in printed if use.path or use.verb == "search"]
        elif printed:
            # Numbers that a filter adds are the file's own only if it was given the whole file.
            numbers = name == "nl" or (name not in ("sed", "head", "tail") and _has_option(arguments, "n"))
            mixed |= numbers and not all(use.whole for use in shown)
            shown = [_filtered(use, printed[0]) for use in shown]
        elif name != "tee":
            mixed = True
        mixed |= name == "cat" and _has_option(arguments, "AeEtTvs")
        given = " ".join(programs.operands(arguments)) if name == "echo" else given if name == "cat" else None
        for path, appended in command.writes:
            changes.append(programs.written(path, given, appended))
            shown = []
    mixed |= len(shown) > 1 or bool(changes and shown)
    return Action((*changes, *shown), looks, mixed=mixed, hides_status=len(pipeline) > 1)


def _has_option(arguments: list[str], letters: str) -> bool:
    return any(re.fullmatch(rf"-[a-zA-Z]*[{letters}][a-zA-Z]*", word) for word in arguments)


def _filtered(use: FileUse, by: FileUse) -> FileUse:
    if "search" in (use.verb, by.verb):
        return FileUse("search", use.path)
    first = use.first_line and by.first_line and use.first_line + by.first_line - 1
    return use._replace(whole=use.whole and by.whole, first_line=first)


def _read_inner(name: str, arguments: list[str], given: str | None, depth: int) -> Action | None:
    """The command that this one hands to another shell, host or container."""
    if name in _SHELLS:
        inline = len(arguments) > 1 and re.fullmatch(r"(?i)-\w*c|-command", arguments[-2])
        return read_shell(arguments[-1] if inline else given or "", depth + 1) if inline or given else None
    if name == "find" and "-exec" in arguments:
        words = [word for word in arguments[arguments.index("-exec") + 1 :] if word not in (";", "+")]
        pattern = arguments[arguments.index("-name") + 1] if "-name" in arguments[:-1] else "*"
        return read_shell(
            [within(arguments[0], f"**/{pattern}") if word == "{}" else word for word in words], depth + 1
        )
    if name in ("docker", "podman", "kubectl") and arguments[:1] == ["exec"]:
        arguments = arguments[1:]
        hosts = programs.operands(arguments, _REMOTE_OPTIONS - {"-i"})
    else:
        hosts = programs.operands(arguments, _REMOTE_OPTIONS - {"-n"}) if name == "ssh" else []
    if not hosts:
        return None
    words = arguments[arguments.index("--" if "--" in arguments else hosts[0]) + 1 :]
    action = read_shell(" ".join(words) or given or "" if name == "ssh" else words, depth + 1)
    return action._replace(uses=tuple(located(use, "", hosts[0]) for use in action.uses))
