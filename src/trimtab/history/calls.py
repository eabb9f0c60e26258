"""A conversation's calls by kind, so that the few which matter at any age are found without a walk through the rest."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from trimtab.history.actions import action_of
from trimtab.history.authors import voices
from trimtab.history.outcomes import Status, ending_of, may_change
from trimtab.history.transcript import Reader, Record, Source, Transcript
from trimtab.history.turns import abandoned_in, is_report


class Nature(NamedTuple):
    is_effect: bool
    """It may have acted on the world beyond the agent's own files and shell."""
    is_grave: bool
    """It may have changed something, and was refused or has an unknown outcome."""
    is_edit: bool
    """It changed files, and did nothing else."""

    @property
    def always_matters(self) -> bool:
        return self.is_effect or self.is_grave


def nature_of(call: Source) -> Nature:
    """Given a result, or a call that has none."""
    return call.derived(_nature)


def _nature(call: Source) -> Nature:
    if not may_change(call):
        return _LOOKING
    action, status = action_of(call), ending_of(call).status
    is_edit = bool(action.uses) and action.parts == 1 and status == "succeeded" and not action.shell
    return Nature(
        is_effect=not (action.is_on_workspace or is_report(call)),
        is_grave=status in ("unknown", "refused"),
        is_edit=is_edit and all(use.verb in ("write", "edit") for use in action.uses),
    )


_LOOKING = Nature(False, False, False)


def request_of(call: Source) -> tuple[str, str]:
    """The same for a call that is made again."""
    return call.tool, (call.asked_by or call).original


class Listed:
    """Sources in order, each under the position of a message."""

    def __init__(self) -> None:
        self._seqs: list[int] = []
        self._sources: list[Source] = []

    def add(self, seq: int, source: Source) -> None:
        self._seqs.append(seq)
        self._sources.append(source)

    def drop_from(self, seq: int) -> None:
        at = bisect_left(self._seqs, seq)
        del self._seqs[at:], self._sources[at:]

    def seqs(self, first: int, end: int) -> list[int]:
        return self._seqs[self._within(first, end)]

    def sources(self, first: int, end: int) -> list[Source]:
        return self._sources[self._within(first, end)]

    def last_before(self, end: int) -> int:
        """A position, or -1."""
        return self._seqs[at - 1] if (at := bisect_left(self._seqs, end)) else -1

    def _within(self, first: int, end: int) -> slice:
        return slice(bisect_left(self._seqs, first), bisect_left(self._seqs, end))


class Calls(Reader):
    """Each call is listed where `calls_of` gives it."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._start_over()

    def _start_over(self) -> None:
        self._read = 0
        self._last: Record | None = None
        self.reads, self.changes, self.edits = Listed(), Listed(), Listed()
        self.lasting: dict[Status, Listed] = defaultdict(Listed)
        """Those that always matter, by how they ended."""
        self.latest: dict[tuple[str, str], Source] = {}
        """The last of those for each request."""
        self.spoken = Listed()
        """What the user or another agent said, in a message or in a result."""

    def catch_up(self) -> None:
        records = self._transcript.records
        # A late item can join steps, and a call that seemed abandoned is then no longer so.
        if self._last and self._last.step != records[self._read - 1].step:
            self._start_over()
        for record in records[self._read :]:
            for call in abandoned_in(records[record.seq - 1], self._transcript) if record.seq else ():
                self._add(record.seq - 1, call)
            for result in record.results:
                if result.asked_by:
                    self._add(record.seq, result)
                    if is_report(result) or any(span.voice == "user" for span in voices(result)):
                        self.spoken.add(record.seq, result)
            if record.prose and (record.prose.kind == "user" or record.message.sender):
                self.spoken.add(record.seq, record.prose)
            self._read, self._last = record.seq + 1, record

    def _add(self, seq: int, call: Source) -> None:
        (self.changes if may_change(call) else self.reads).add(seq, call)
        if (nature := nature_of(call)).always_matters:
            self.lasting[ending_of(call).status].add(seq, call)
            self.latest[request_of(call)] = call
        elif nature.is_edit:
            self.edits.add(seq, call)

    def _unread(self, records: list[Record]) -> bool:
        if not records:
            return True
        first = records[0].seq
        before = self._transcript[first - 1] if first else None
        if (before and before.open_calls) or any(record.results or record.open_calls for record in records):
            return False
        self.spoken.drop_from(first)
        self._last = before
        return True
