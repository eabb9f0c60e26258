"""Which results still hold: newer reads replace older ones, and writes make them stale."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trimtab.history.files import FileUse, file_use
from trimtab.history.transcript import Source, Transcript
from trimtab.jsonio import canonical
from trimtab.text.identifiers import numbers
from trimtab.text.sentences import sentence_spans
from trimtab.text.terms import term_set

_WORD = re.compile(r"\w")
_SHORTEST_TELLING_LINE = 8
_NO_ANSWER = re.compile(r"(?i)timed?[ _-]?out|deadline|connection|\b50[24]\b|超时|连接")
_ECHO_MESSAGES, _ECHO_CHARS = 20, 20_000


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
    rereads: int = 0
    """Reads that returned what an earlier one had, with no write between them."""
    fetches: int = 0
    """Reads of the whole file."""
    changed: bool = False


class Freshness:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._read = transcript, 0
        self.fates: dict[Source, Fate] = {}
        self.files: dict[str, FileHistory] = defaultdict(FileHistory)
        self.uses: dict[Source, FileUse] = {}
        declared = transcript.policy.tools
        self.perishable = {name for name, tool in declared.items() if tool.read_only}.union(
            *(tool.invalidates for tool in declared.values())
        )
        """The tools whose results the policy says can go out of date."""
        self._doubtful: dict[tuple[str, str], list[Source]] = defaultdict(list)
        self._latest: dict[str, dict[str, Source]] = defaultdict(dict)
        self._removed: dict[Source, list[tuple[int, int]]] = defaultdict(list)

    def catch_up(self) -> None:
        for record in self._transcript.records[self._read :]:
            for result in record.results:
                if result.asked_by:
                    (self._note_failure if result.failed else self._note)(result, result.asked_by)
        self._read = len(self._transcript)

    def holds(self, source: Source, start: int, end: int) -> bool:
        """Whether these characters may be quoted."""
        fate = self.fates.get(source)
        if fate is None:
            return True
        return fate.kind == "edited" and not any(start < to and at < end for at, to in self._removed[source])

    def holding_lines(self, source: Source) -> list[tuple[int, int]]:
        """The runs of whole lines that may be quoted."""
        if source in self.fates and self.fates[source].kind != "edited":
            return []
        text, runs, at = source.text, [], 0
        for start, end in sorted(self._removed.get(source, ())):
            runs.append((at, text.rfind("\n", 0, start) + 1))
            at = max(at, text.find("\n", end - 1) + 1 or len(text))
        return [(start, end) for start, end in [*runs, (at, len(text))] if start < end]

    def current(self) -> list[Source]:
        """The latest result of each call to a read-only tool, where nothing has outdated it."""
        declared = self._transcript.policy.tool
        return [
            result
            for tool, latest in self._latest.items()
            if declared(tool).read_only
            for result in latest.values()
            if result not in self.fates and result not in self.uses
        ]

    def _note(self, result: Source, call: Source) -> None:
        self._invalidate(result)
        signature, use = self._signature(result, call), file_use(result.tool, result.arguments)
        replaces = self._transcript.policy.tool(result.tool).read_only or (use and use.action == "read")
        if previous := self._latest[result.tool].get(signature):
            self._outdate(previous, Fate("superseded" if replaces else "repeated", result))
        for failure in self._doubtful.pop((result.tool, signature), ()):
            self._outdate(failure, Fate("superseded", result))
        self._latest[result.tool][signature] = result
        if use:
            self.uses[result] = use
            for path in use.paths:
                self._note_file(self._file(path), use, result, call)

    def _note_failure(self, result: Source, call: Source) -> None:
        """An error replaces nothing. But it may have had its effect, or be a text that merely starts like an error."""
        use = file_use(result.tool, result.arguments)
        if use and use.action == "read":
            if len(result.original) > 200 or "\n" in result.original.strip():
                self._file(use.paths[0]).snapshots.append(result)
        elif self._transcript.policy.tool(result.tool).read_only:
            self._doubtful[result.tool, self._signature(result, call)].append(result)
        elif may_have_happened(result):
            self._invalidate(result)
            for path in use.paths if use else ():
                self._note_file(self._file(path), FileUse("write", (path,)), result, call)

    def _signature(self, result: Source, call: Source) -> str:
        declared = self._transcript.policy.tool(result.tool)
        keys = declared.keys if declared.read_only and any(key in result.arguments for key in declared.keys) else ()
        picked = {key: result.arguments.get(key) for key in keys} or result.arguments
        return canonical(picked) if picked else call.original.strip() or "{}"

    def _invalidate(self, change: Source) -> None:
        policy, given = self._transcript.policy, change.arguments
        declared = policy.tool(change.tool)
        for tool in declared.invalidates:
            shared = [key for key in declared.keys or policy.tool(tool).keys if key in given]
            for signature, old in list(self._latest[tool].items()):
                if all(str(old.arguments.get(key, given[key])) == str(given[key]) for key in shared):
                    self._outdate(old, Fate("stale", change))
                    del self._latest[tool][signature]

    def _outdate(self, old: Source, fate: Fate) -> None:
        """A value goes out of date together with the sentences in which the assistant passed it on."""
        self.fates[old] = fate
        if old.tool not in self.perishable or fate.kind == "repeated":
            return
        gone = _values(old.text) - _values(old.asked_by.text if old.asked_by else "")
        gone -= _values(fate.by.text if fate.kind == "superseded" else "")
        for record in self._transcript.records[old.seq + 1 : min(fate.by.seq, old.seq + _ECHO_MESSAGES)]:
            if record.message.role == "assistant" and (said := record.prose):
                spans = sentence_spans(said.text[:_ECHO_CHARS])
                if echoes := [(start, end) for start, end in spans if gone & _values(said.text[start:end])]:
                    self.fates[said] = Fate("edited", fate.by)
                    self._removed[said] += echoes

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
            file.rereads += any(old.original == result.original for old in file.snapshots)
            if use.whole:
                file.fetches += 1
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


def may_have_happened(result: Source) -> bool:
    """Whether an error leaves open if the call took effect."""
    return result.failed and bool(_NO_ANSWER.search(result.original, 0, 200))


def _values(text: str) -> frozenset[str]:
    return term_set(text[:_ECHO_CHARS]) | numbers(text[:_ECHO_CHARS])


def _removed_spans(text: str, replaced: tuple[tuple[str, str], ...]) -> list[tuple[int, int]]:
    """Where the lines that an edit took out stand in an earlier snapshot, which may have line numbers.

    A line that the file has in several places went only where the rest of the edit is, if that can be told.
    """
    spans = []
    for old, new in replaced:
        lines = {line for line in map(str.strip, old.splitlines()) if _WORD.search(line)}
        gone = lines - {line.strip() for line in new.splitlines()}
        telling = {line for line in lines if len(line) >= _SHORTEST_TELLING_LINE}
        places = {line: _places(text, line) for line in (gone & telling) or gone}
        regions = [(at, at + len(old)) for at in _places(text, old)]
        if not regions and any(len(found) > 1 for found in places.values()):
            anchors = (found[0] for line in telling if len(found := _places(text, line)) == 1)
            regions = [(at - 2 * len(old), at + 2 * len(old)) for at in anchors]
        for line, found in places.items():
            near = [at for at in found if any(start <= at < end for start, end in regions)]
            spans += [(at, at + len(line)) for at in (near if regions and len(found) > 1 else found)]
    return spans


def _places(text: str, part: str) -> list[int]:
    places = [text.find(part)]
    while places[-1] >= 0:
        places.append(text.find(part, places[-1] + len(part)))
    return places[:-1]
