"""Which results still hold: newer reads replace older ones, and writes make them stale."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trimtab.intake.transcript import Source, Transcript
from trimtab.jsonio import canonical
from trimtab.memory.files import FileUse, file_use

_WORD = re.compile(r"\w")
_SHORTEST_TELLING_LINE = 8


class Fate(NamedTuple):
    """Why a text is no longer current, and which later text made it so."""

    kind: Literal["superseded", "stale", "edited", "repeated"]
    """`edited` is stale in known places only. `repeated` is an earlier answer from a tool that may have had
    effects: it stays on record, but is not quoted as the current value."""
    by: Source


@dataclass
class FileHistory:
    snapshots: list[Source] = field(default_factory=list)
    """Reads and writes that still show some of the file."""
    last_use: int = 0
    reads: int = 0
    rereads: int = 0
    """Reads that returned what an earlier one had, with no write between them."""
    changed: bool = False


class Freshness:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._read = transcript, 0
        self.fates: dict[Source, Fate] = {}
        self.files: dict[str, FileHistory] = defaultdict(FileHistory)
        self.uses: dict[Source, FileUse] = {}
        self._latest: dict[str, dict[str, Source]] = defaultdict(dict)
        self._removed: dict[Source, list[tuple[int, int]]] = defaultdict(list)

    def catch_up(self) -> None:
        for record in self._transcript.records[self._read :]:
            for result in record.results:
                if result.asked_by and not result.failed:
                    self._note(result, result.asked_by)
        self._read = len(self._transcript)

    def holds(self, source: Source, start: int, end: int) -> bool:
        """Whether these characters may be quoted."""
        fate = self.fates.get(source)
        if fate is None:
            return True
        return fate.kind == "edited" and not any(start < to and at < end for at, to in self._removed[source])

    def _note(self, result: Source, call: Source) -> None:
        policy = self._transcript.policy
        declared = policy.tool(result.tool)
        for tool in declared.invalidates:
            shared = [key for key in policy.tool(tool).keys or declared.keys if key in result.arguments]
            for signature, old in list(self._latest[tool].items()):
                if all(
                    str(old.arguments.get(key, result.arguments[key])) == str(result.arguments[key]) for key in shared
                ):
                    self.fates[old] = Fate("stale", result)
                    del self._latest[tool][signature]
        keys = declared.keys if declared.read_only and any(key in result.arguments for key in declared.keys) else ()
        picked = {key: result.arguments.get(key) for key in keys} or result.arguments
        signature = canonical(picked) if picked else call.original
        previous = self._latest[result.tool].get(signature)
        self._latest[result.tool][signature] = result
        use = file_use(result.tool, result.arguments)
        if previous:
            replaces = declared.read_only or (use and use.action == "read")
            self.fates[previous] = Fate("superseded" if replaces else "repeated", result)
        if use:
            self.uses[result] = use
            for path in use.paths:
                self._note_file(self._file(path), use, result, call)

    def _file(self, path: str) -> FileHistory:
        """One history for a file named both by a relative and by an absolute path."""
        if path not in self.files:
            rooted = path.startswith("/")
            alike = [
                known
                for known in self.files
                if known.startswith("/") != rooted and (path.endswith(f"/{known}") or known.endswith(f"/{path}"))
            ]
            if len(alike) == 1:
                return self.files[alike[0]]
        return self.files[path]

    def _note_file(self, file: FileHistory, use: FileUse, result: Source, call: Source) -> None:
        file.last_use = result.seq
        if use.action == "read":
            file.reads += 1
            file.rereads += any(old.original == result.original for old in file.snapshots)
            if use.whole:
                for old in file.snapshots:
                    self.fates[old] = Fate("superseded", result)
                file.snapshots.clear()
            file.snapshots = [old for old in file.snapshots if old.original != result.original] + [result]
            return
        file.changed = True
        for old in file.snapshots:
            if use.action == "write":
                self.fates[old] = Fate("stale", call)
            elif old not in self.fates or self.fates[old].kind == "edited":
                self.fates[old] = Fate("edited", call)
                self._removed[old] += _removed_spans(old.text, use.replaced)
        if use.action == "write":
            file.snapshots.clear()
        else:
            self.fates[call] = Fate("edited", call)
            self._removed[call] += [(at, at + len(old)) for old, _ in use.replaced if (at := call.text.find(old)) >= 0]
        file.snapshots.append(call)


def _removed_spans(text: str, replaced: tuple[tuple[str, str], ...]) -> list[tuple[int, int]]:
    """Where the lines that an edit took out stand in an earlier snapshot, which may have line numbers."""
    spans = []
    for old, new in replaced:
        gone = {line.strip() for line in old.splitlines()} - {line.strip() for line in new.splitlines()}
        gone = {line for line in gone if _WORD.search(line)}
        for line in {line for line in gone if len(line) >= _SHORTEST_TELLING_LINE} or gone:
            at = text.find(line)
            while at >= 0:
                spans.append((at, at + len(line)))
                at = text.find(line, at + len(line))
    return spans
