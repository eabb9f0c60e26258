"""What the usual programs do to files."""

import posixpath
import re

from trimtab.history.actions import sed
from trimtab.history.actions.model import FileUse, Touch, word_set
from trimtab.history.actions.patches import patched_files
from trimtab.history.actions.scripts import files_written_by
from trimtab.lazy import lazy_pattern

_PRINTERS = frozenset({"cat", "nl", "bat", "less", "more", "get-content", "head", "tail"})
_SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "ack"})
_LOOKERS = word_set(
    "ls ll dir tree pwd cd pushd popd wc stat file du df echo printf which type whereis whoami id uname"
    " printenv ps pgrep lsof uptime free diff cmp comm cut tr uniq column tac rev jq basename dirname"
    " realpath readlink true false test [ [[ sleep seq xxd od hexdump strings md5 md5sum shasum sha1sum"
    " sha256sum read export set for done fi } get-childitem select-string select-object"
)
_LOOKS_UNLESS = {
    "find": r"-delete|-exec|-ok|-fprint|-fls",
    "fd": r"-[xX]|--exec",
    "sort": r"-o|--output",
    "awk": r"(?s).*(?:system|inplace|print[^;}]{0,200}[>|])",
    "date": r"-s|--set",
    "curl": r"-[a-zA-Z]*[XdFToOK]|--(?:request|data|form|json|upload|output|remote|config)",
}
_LOOKING_SUBCOMMANDS = word_set(
    "status log logs diff show blame grep ls-files ls-tree ls-remote rev-parse rev-list cat-file describe"
    " shortlog merge-base show-ref for-each-ref count-objects check-ignore diff-tree get list ls ps view"
    " inspect top info version images freeze checks"
)
_HAS_SUBCOMMANDS = frozenset({"git", "docker", "podman", "kubectl", "helm", "npm", "pip", "go", "systemctl", "gh"})
_GIT_LISTS = lazy_pattern(
    r"(?:branch|tag|remote|reflog)(?: -[arvl]+| --(?:list|all|show-current))*|\w+ (?:list|show)\b.*"
)
_INTERPRETER = lazy_pattern(r"python[\d.]*|node|ruby|perl|bun|deno|tsx")
_FORMATTERS = frozenset({"black", "isort", "rustfmt"})
_REWRITES = frozenset({"--write", "--fix", "--in-place", "-inplace"})
_FILE_NAME = lazy_pattern(r"[^\s=]*[\w*]\.[A-Za-z]\w{0,9}")
_SEARCH_OPTIONS = word_set(
    "-A -B -C -m -e -f -g -t -T --glob --type --include --exclude --exclude-dir --max-count --context"
)
_OPTIONS_WITH_VALUES = frozenset({"-C", "-c", "-n", "--namespace", "--context", "-R", "--repo"})


def operands(arguments: list[str], with_values: frozenset[str] = frozenset()) -> list[str]:
    """The arguments that are neither options nor the values of these options."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if word and not word.startswith("-") and before not in with_values]


def only_looks(name: str, arguments: list[str]) -> bool:
    if name in _LOOKS_UNLESS:
        return not any(re.match(_LOOKS_UNLESS[name], word) for word in arguments)
    if name == "sed":
        return not sed.take_apart(arguments)[2]
    if name in _HAS_SUBCOMMANDS and (words := operands(arguments, _OPTIONS_WITH_VALUES)):
        if name == "git" and _GIT_LISTS.fullmatch(" ".join(arguments[arguments.index(words[0]) :])):
            return True
        return not _LOOKING_SUBCOMMANDS.isdisjoint(words[: 2 if name == "gh" else 1])
    return name in _PRINTERS or name in _SEARCHERS or name in _LOOKERS or arguments in (["--version"], ["--help"])


def printed(name: str, arguments: list[str]) -> list[FileUse]:
    """The files whose lines a program prints. An empty path stands for its input."""
    if name == "git" and arguments[:1] == ["grep"]:
        name, arguments = "rg", arguments[1:]
    if name in _SEARCHERS:
        if any(re.fullmatch(r"-[a-zA-Z]*[lLcq][a-zA-Z]*|--(?:files|count).*", word) for word in arguments):
            return []
        paths = operands(arguments, _SEARCH_OPTIONS)["-e" not in arguments :]
        return [FileUse("search", paths[0] if len(paths) == 1 else "." if paths else "")]
    if name == "sed":
        scripts, paths, in_place = sed.take_apart(arguments)
        first = sed.first_printed(scripts)
        prints = not in_place and "-n" in arguments
        return [FileUse("read" if first else "search", path, first_line=first) for path in paths or [""] if prints]
    if name not in _PRINTERS:
        return []
    whole = name not in ("head", "tail")
    paths = operands(arguments, frozenset() if whole else frozenset({"-n", "-c"}))
    return [FileUse("read", path, whole=whole, first_line=None if name == "tail" else 1) for path in paths or [""]]


def changed(name: str, arguments: list[str], given: str | None) -> list[FileUse]:
    """The files that a program changes, where `given` is its input."""
    paths = operands(arguments)
    if name == "git" and (words := operands(arguments, _OPTIONS_WITH_VALUES)):
        if words[0] not in ("rm", "mv", "apply") or "--cached" in arguments or "--check" in arguments:
            return _changed_by_git(words, arguments)
        name, paths = words[0], words[1:]
    if name == "sed":
        scripts, paths, in_place = sed.take_apart(arguments)
        edits = sed.touches(scripts)
        return [FileUse("edit" if edits else "write", path, edits=edits) for path in paths or ["**/*"] if in_place]
    if name in ("apply_patch", "applypatch", "patch", "apply"):
        return patched_files(given or "\n".join(arguments)) or [FileUse("run", path) for path in paths]
    if name == "tee":
        return [written(path, given, "-a" in arguments) for path in paths]
    if name in ("rm", "unlink"):
        return [FileUse("delete", path) for path in paths]
    if name in ("mv", "cp") and len(paths) > 1:
        *sources, target = paths
        into = len(sources) > 1 or target.endswith(("/", ".")) or ("." in sources[0][1:] and "." not in target[1:])
        moves = [(path, posixpath.join(target, posixpath.basename(path)) if into else target) for path in sources]
        return [FileUse("move", old, to=new) if name == "mv" else FileUse("write", new) for old, new in moves]
    named = [path for path in paths if _FILE_NAME.fullmatch(path)]
    if _rewrites(name, arguments):
        return [FileUse("write", path) for path in named]
    if _INTERPRETER.fullmatch(name):
        inline = given or (paths[0] if paths and {"-c", "-e"} & {*arguments} else "")
        uses = [FileUse("write", path) for path in files_written_by(inline)]
        return uses if inline or "-m" in arguments else [FileUse("run", path) for path in named[:1]]
    return []


def written(path: str, text: str | None, appended: bool) -> FileUse:
    return FileUse("edit", path, text=text, edits=(Touch(1, 0),)) if appended else FileUse("write", path, text=text)


def _rewrites(name: str, arguments: list[str]) -> bool:
    if "--check" in arguments or "--diff" in arguments:
        return False
    if name in ("perl", "ruby"):
        return any(re.match(r"-[0-9pnl]*i", word) for word in arguments)
    formats = name in _FORMATTERS or name.endswith(("fmt", "format")) or arguments[:1] in (["fmt"], ["format"])
    return formats or name in ("ed", "truncate") or not _REWRITES.isdisjoint(arguments)


def _changed_by_git(words: list[str], arguments: list[str]) -> list[FileUse]:
    verb, *rest = words
    if verb in ("checkout", "restore") and "--staged" not in arguments and "-b" not in arguments:
        paths = arguments[arguments.index("--") + 1 :] if "--" in arguments else rest
        paths = [path for path in paths if "--" in arguments or verb == "restore" or _FILE_NAME.fullmatch(path)]
        if "." in rest:
            return [FileUse("revert", ".")]
        return [FileUse("write", path) for path in paths]
    reverts = (verb == "reset" and "--hard" in arguments) or (verb == "stash" and rest[:1] in ([], ["push"], ["save"]))
    return [FileUse("revert", ".")] if reverts else []
