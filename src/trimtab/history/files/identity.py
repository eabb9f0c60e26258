"""Which file a path means. In doubt, two reads are of two files, and a change reaches every file that it might."""

import posixpath
import re
from collections import defaultdict
from fnmatch import fnmatchcase

from trimtab.history.actions import Action
from trimtab.history.files.file import File

_VARIABLE = re.compile(r"\$\{?\w+\}?")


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

    def file(self, path: str, place: str, action: Action, *, sure: bool = True) -> File:
        """The file at this path. Unless it must be `sure`, a bare name may stand for the one known file so named."""
        path, guess = self._resolved(path, place, action)
        full = _joined(guess, path)
        if known := self._by_path.get((place, path, guess)) or self._by_path.get((place, full, "")):
            return known
        alike = self._alike(path, place)
        if len(alike) == 1 and (not sure or ("/" in path and "/" in alike[0].path)):
            file = alike[0]
        else:
            self.files.append(file := File(path, place))
            self._by_name[place, posixpath.basename(path)].append(file)
        if sure or not alike:
            self._by_path[place, path, guess] = file
        return file

    def reached(self, path: str, place: str, action: Action, *, folders: bool) -> list[File]:
        """The known files that a change to this path, glob or folder may affect."""
        path, guess = self._resolved(_VARIABLE.sub("*", path), place, action)
        if "*" in path or "?" in path:
            patterns = (path, f"*/{path}")
            return [f for f in self.files if f.place == place and any(fnmatchcase(f.path, p) for p in patterns)]
        named = self._by_name.get((place, posixpath.basename(path)), [])
        if not named and folders:
            return [file for file in self.files if file.place == place and f"/{path.lstrip('/')}/" in f"/{file.path}"]
        exact = [file for file in named if file.path in (path, _joined(guess, path))]
        alike = self._alike(path, place)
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


def _is_rooted(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:3] == ":/"


def _joined(folder: str, path: str) -> str:
    return path if not folder or _is_rooted(path) else posixpath.normpath(f"{folder}/{path}")
