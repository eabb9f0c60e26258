"""Following each call's effect on the files."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from trimtab.history.actions import Action, FileUse, Replacement, action_of, files_written_by, within
from trimtab.history.files import listings
from trimtab.history.files.file import File, Loss
from trimtab.history.files.identity import Directory
from trimtab.history.files.listings import Line
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Source


class Files:
    """Iterating gives the files that were read or changed, in the order in which they were first met."""

    def __init__(self) -> None:
        self._directory = Directory()
        self.used_by: dict[Source, list[File]] = {}
        """The files that each call read or changed, under the call and under its result."""
        self._hits_in: dict[Source, list[File]] = defaultdict(list)

    def __iter__(self) -> Iterator[File]:
        return filter(attrgetter("last_use"), self._directory.files)

    def note(self, result: Source, call: Source) -> Iterator[tuple[Loss, Source]]:
        """Take in a result. Gives what it puts out of date, each with the source that does so."""
        action = action_of(call)
        if not (action.uses or action.ends_in):
            return
        status, _, ran = ending_of(result)
        is_alone = action.parts <= 1 and not action.hides_status
        if not ran or (status in ("failed", "refused") and is_alone):
            return
        for use in action.uses:
            if use.verb not in ("read", "search"):
                # After a timeout, or where it may be this patch that failed, neither old text nor new can be trusted.
                doubtful = (status == "unknown" and is_alone) or (status != "succeeded" and _replaces(use))
                change = FileUse("write", use.path, use.place) if doubtful and use.verb in ("write", "edit") else use
                yield from ((loss, call) for loss in self._change(change, action, result, call))
            elif status == "succeeded" or action.mixed:
                look = self._read if use.verb == "read" else self._search
                yield from ((loss, result) for loss in look(use, action, result))
        self._directory.follow(action)

    def withdraw(self, result: Source) -> None:
        """The same call was made again, so what only the earlier result shows may be gone."""
        for file in (*self.used_by.get(result, ()), *self._hits_in.pop(result, ())):
            file.withdraw(result)

    def _use(self, file: File, result: Source) -> None:
        file.last_use, file.deleted = result.seq, False
        used = self.used_by[result.asked_by or result] = self.used_by.setdefault(result, [])
        if file not in used:
            used.append(file)

    def _read(self, use: FileUse, action: Action, result: Source) -> list[Loss]:
        if _is_pattern(use.path):
            for file in self._directory.reached(use.path, use.place, action, folders=False):
                file.see_among(listings.printed(result))
            return []
        file = self._directory.file(use.path, use.place, action, result)
        self._use(file, result)
        if action.mixed:
            file.see_among(listings.printed(result))
            return []
        file.rereads += any(old.original == result.original for old in file.snapshots)
        file.fetches += use.whole
        lines = partial(listings.listing, result, use.first_line)
        is_whole = use.whole and not (file.snapshots and listings.is_cut_short(result))
        losses = file.start_over("superseded", lines) if is_whole else file.see(lines())
        file.snapshots = [old for old in file.snapshots if old.original != result.original] + [result]
        return losses

    def _search(self, use: FileUse, action: Action, result: Source) -> Iterator[Loss]:
        one_file = "." in posixpath.basename(use.path)[1:] and not _is_pattern(use.path)
        found: dict[str, list[Line]] = defaultdict(list)
        for path, line in listings.hits(result, one_file):
            found[path].append(line)
        for printed, lines in found.items():
            path = within(use.folder, printed) if printed else use.path
            if use.path.endswith(f"/{path}"):
                path = use.path
            elif printed and not (action.shell or one_file or "/" in path):
                path = within(use.path, printed)
            file = self._directory.file(path, use.place, action, result)
            self._hits_in[result].append(file)
            if action.mixed and not printed:
                file.see_among(lines)
            else:
                yield from file.see(lines, in_passing=True)

    def _change(
        self, use: FileUse, action: Action, result: Source, call: Source, *, folders: bool = True
    ) -> Iterator[Loss]:
        directory = self._directory
        if use.verb == "revert":
            files = [file for file in directory.files if file.changed and file.place == use.place]
        else:
            folders &= use.verb != "edit" and use.text is None
            files = directory.reached(use.path, use.place, action, folders=folders)
        if use.verb == "run":
            for path in (p for file in files for p in files_written_by("\n".join(line.text for line in file.lines()))):
                yield from self._change(FileUse("write", within(use.folder, path), use.place), action, result, call)
            return
        if use.verb == "move" and not files:
            yield from self._change(FileUse("write", use.to, use.place), action, result, call, folders=False)
        if use.verb in ("write", "edit") and not files and not _is_pattern(use.path):
            files = [directory.file(use.path, use.place, action, result)]
        for file in files:
            # A file that only turned up in a search loses its lines, but is not listed for a change to many.
            if file.last_use or len(files) == 1:
                self._use(file, result)
                file.changed, file.deleted = True, use.verb == "delete"
            if use.verb == "move":
                yield from self._move(file, use, action)
            elif use.verb == "edit" and use.edits:
                yield from file.edit(use, call)
            else:
                yield from file.start_over("stale", partial(_whole_text, call, use.text) if use.text else None)
            is_alone = len(action.uses) == len(files) == action.parts == 1
            if is_alone and (use.text or _replaces(use)):
                file.snapshots.append(call)
                if _echoes(result, use):
                    file.see_among(listings.printed(result)[1:])

    def _move(self, file: File, use: FileUse, action: Action) -> Iterator[Loss]:
        name, inside = posixpath.basename(file.path), file.path.partition(f"{use.path}/")[2]
        target = within(posixpath.dirname(use.to), name) if _is_pattern(use.to) else within(use.to, inside)
        for replaced in self._directory.reached(target, use.place, action, folders=False):
            if replaced is not file:
                yield from replaced.start_over("stale", None)
        self._directory.move(file, target, action)


def name_read_by(action: Action) -> str:
    """The last part of the path, if all that it does is read one file. It then bears on no file of another name."""
    if action.shell or len(action.uses) != 1 or (use := action.uses[0]).verb != "read" or _is_pattern(use.path):
        return ""
    return use.path.rpartition("/")[2]


def _replaces(use: FileUse) -> bool:
    return any(isinstance(edit, Replacement) for edit in use.edits)


def _is_pattern(path: str) -> bool:
    return "*" in path or "?" in path or "$" in path


def _whole_text(call: Source, text: str) -> list[Line]:
    lines = listings.written(call, text.removesuffix("\n"), "+")
    for number, line in enumerate(lines, 1):
        line.number = number
    return lines


def _echoes(result: Source, use: FileUse) -> bool:
    """Whether the result of a change prints the changed text."""
    new = use.text or next((edit.new for edit in use.edits if isinstance(edit, Replacement)), "")
    return "\n" in result.original and max(new.split("\n"), key=len).strip() in result.original
