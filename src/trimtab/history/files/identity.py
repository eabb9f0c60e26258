"""Which file a path means. In doubt, two reads are of two files, and a change reaches every file that it might."""

import posixpath
from bisect import insort
from collections import defaultdict
from fnmatch import fnmatchcase
from operator import attrgetter

from trimtab.history.actions import Action
from trimtab.history.files.file import File
from trimtab.history.transcript import Source
from trimtab.lazy import lazy_pattern

_FIRST_MET = attrgetter("first_met")
_VARIABLE = lazy_pattern(r"\$\(.*\)|\$\{?\w+\}?")


class Directory:
    def __init__(self) -> None:
        self.files: list[File] = []
        self._by_path: dict[tuple[str, str, str], File] = {}
        self._by_name: dict[tuple[str, str], list[File]] = defaultdict(list)
        self._folder = ""
        """Where the shell is, after a `cd` that makes sense only in a shell that lasts between calls."""
        self._maybe_folder = ""
        """Where `cd there && work` has left the shell, if it lasts."""

    def follow(self, action: Action) -> None:
        if action.ends_in and not action.parts:
            self._folder, self._maybe_folder = _joined(self._folder, action.ends_in), ""
        elif action.ends_in:
            self._maybe_folder = _joined(self._folder, action.ends_in)

    def file(self, path: str, place: str, action: Action, met_in: Source) -> File:
        """The file at this path. A relative path may be the end of a full one, unless it is a bare name."""
        path, guess = self._resolved(path, place, action)
        full = _joined(guess, path)
        if known := self._by_path.get((place, path, guess)) or self._by_path.get((place, full, "")):
            return known
        named = self._by_name[place, posixpath.basename(path)]
        alike = [file for file in named if _is_rooted(path) and file.path == path] or self._alike(path, place)
        if len(alike) == 1 and "/" in path and "/" in alike[0].path:
            file = _named_in_full(alike[0], path)
        else:
            # Reads of different files may be taken in out of order.
            insort(self.files, file := File(path, place, (met_in.seq, met_in.part)), key=_FIRST_MET)
            named.append(file)
        self._by_path[place, path, guess] = file
        return file

    def reached(self, path: str, place: str, action: Action, *, folders: bool) -> list[File]:
        """The known files that a change to this path, glob or folder may affect."""
        if "$" in path:
            path = _VARIABLE.sub("**/*", path)
            # `rm $file` says nothing of which file. An edit to given lines can be tried on all.
            if folders and not posixpath.basename(path).strip("*."):
                return []
        path, guess = self._resolved(path, place, action)
        if "*" in path or "?" in path:
            return [file for file in self.files if file.place == place and _matches(file.path, path, not folders)]
        named = self._by_name.get((place, posixpath.basename(path)), [])
        if not named and folders:
            return [file for file in self.files if file.place == place and _is_inside(file.path, path)]
        exact = [file for file in named if file.path in (path, _joined(guess, path))]
        alike = self._alike(path, place)
        if len(alike) == 1 and "/" in alike[0].path and not exact:
            return [_named_in_full(alike[0], path)]
        return list(dict.fromkeys(exact + (alike if not exact or _is_rooted(path) or len(alike) == 1 else [])))

    def move(self, file: File, path: str, action: Action) -> None:
        self._by_name[file.place, posixpath.basename(file.path)].remove(file)
        self._by_path = {key: known for key, known in self._by_path.items() if known is not file}
        file.path, guess = self._resolved(path, file.place, action)
        if replaced := self._by_path.get((file.place, file.path, guess)):
            replaced.deleted = True
        self._by_path[file.place, file.path, guess] = file
        self._by_name[file.place, posixpath.basename(file.path)].append(file)

    def _resolved(self, path: str, place: str, action: Action) -> tuple[str, str]:
        """The path as far as it is certain, and the folder that it may be relative to."""
        if place or not action.shell or _is_rooted(path):
            return path, ""
        return _joined(self._folder, path), "" if action.ends_in else self._maybe_folder

    def _alike(self, path: str, place: str) -> list[File]:
        """The files that this would be, if the one were named from some folder and the other in full."""
        return [
            file
            for file in self._by_name.get((place, posixpath.basename(path)), ())
            if _is_rooted(file.path) != _is_rooted(path)
            and (path.endswith(f"/{file.path}") or file.path.endswith(f"/{path}"))
        ]


def _named_in_full(file: File, path: str) -> File:
    file.path = max(file.path, path, key=len)
    return file


def _matches(path: str, glob: str, by_name_alone: bool) -> bool:
    if "**/" in glob:
        glob = glob.replace("**/", "*")
        return fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}")
    names, globs = path.split("/"), glob.split("/")
    if _is_rooted(path) == _is_rooted(glob):
        comparable = len(names) == len(globs)
    else:
        comparable = by_name_alone or min(len(names), len(globs)) > 1
    return comparable and all(map(fnmatchcase, reversed(names), reversed(globs)))


def _is_inside(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/") or (_is_rooted(path) and not _is_rooted(folder) and f"/{folder}/" in path)


def _is_rooted(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:3] == ":/"


def _joined(folder: str, path: str) -> str:
    return path if not folder or _is_rooted(path) else posixpath.normpath(f"{folder}/{path}")
