"""One file: how it has been used, and which sources still show its text."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

from trimtab.history.actions import FileUse, Replacement
from trimtab.history.files.listings import Line, written
from trimtab.history.files.text import Text
from trimtab.history.transcript import Source

T = TypeVar("T")


class LiveSpan(NamedTuple):
    """A span of `source.text` that shows consecutive lines of a file as it is now."""

    source: Source
    start: int
    end: int
    line: int | None
    """The present number of its first line. Numbers printed in the span may predate an edit."""


class Loss(NamedTuple):
    """A source, or a span of one, that no longer shows the file."""

    source: Source
    kind: Literal["superseded", "stale", "edited"]
    span: tuple[int, int] | None = None


class File:
    def __init__(self, path: str, place: str, first_met: tuple[int, int]) -> None:
        self.path, self.place = path, place
        self.first_met = first_met
        """The position and part of the result."""
        self.last_use = 0
        """The position of the last result that read or changed it. 0 if it has only turned up in searches."""
        self.changed = self.deleted = False
        self.rereads = 0
        """Reads that returned what an earlier one had, with no write between them."""
        self.fetches = 0
        """Reads of the whole file."""
        self.snapshots: list[Source] = []
        """The reads and writes of this file alone that still show some of it."""
        self._known, self._mixed = Text(), Text()
        self._unread: Callable[[], list[Line]] | None = None
        self._derived: dict[Any, Any] = {}

    def derived(self, make: Callable[["File"], T]) -> T:
        """What a function makes of its text, worked out once until that changes."""
        if make not in self._derived:
            self._derived[make] = make(self)
        made: T = self._derived[make]
        return made

    @property
    def name(self) -> str:
        """Its path, with its place where that is not the agent's own machine."""
        return f"{self.place}:{self.path}" if self.place else self.path

    @property
    def _text(self) -> Text:
        """Most files are read once and never changed, so a first listing is split into lines only on demand."""
        if self._unread:
            self._known.see(self._unread())
            self._unread = None
        return self._known

    def lines(self) -> list[Line]:
        """Its text as last known, with edits applied: the lines whose numbers are known in order, then the others."""
        return self.derived(File._lines)

    def _lines(self) -> list[Line]:
        return self._text.lines()

    def spans(self) -> list[LiveSpan]:
        """The same lines, as spans of the sources that show them."""
        spans: list[LiveSpan] = []
        following = None
        for line in self.lines():
            if spans and (line.source, line.start, line.number) == (spans[-1].source, spans[-1].end, following):
                spans[-1] = spans[-1]._replace(end=line.end)
            elif line.start < line.end:
                spans.append(LiveSpan(line.source, line.start, line.end, line.number))
            following = line.number and line.number + 1
        return spans

    def see(self, lines: list[Line], *, in_passing: bool = False) -> list[Loss]:
        self._derived.clear()
        return list(_struck(self._text.see(lines, in_passing=in_passing)))

    def withdraw(self, source: Source) -> None:
        """Stop offering a source's lines as this file's text."""
        if not self._unread:
            self._derived.clear()
            self.see_among(self._known.take(source))

    def see_among(self, lines: list[Line]) -> None:
        """Some of these lines are this file's. They go out of date with it, but are not offered as its text."""
        self._mixed.loose += lines

    def start_over(self, kind: Literal["superseded", "stale"], lines: Callable[[], list[Line]] | None) -> list[Loss]:
        """The whole file was read again or written. `lines` gives its text, if that is known."""
        own, known, mixed = set(self.snapshots), self._known, self._mixed.loose
        losses = [Loss(source, kind) for source in self.snapshots]
        others = [
            copy
            for line in (*known.numbered.values(), *known.loose)
            if line.copy or line.source not in own
            for copy in _copies(line)
            if copy.source not in own
        ]
        self.snapshots, self._known, self._unread = [], Text(), lines
        self._derived.clear()
        if kind == "stale":
            others, self._mixed = others + mixed, Text()
        # Search hits and patches show other files too, so they lose only the lines that this one no longer has.
        present = {line.text.strip() for line in self.lines()} if others else set()
        for line in others:
            line.copy = line.number = None
        self._mixed.loose += [line for line in others if line.text.strip() in present]
        return losses + list(_struck([line for line in others if line.text.strip() not in present]))

    def edit(self, use: FileUse, call: Source) -> list[Loss]:
        self._derived.clear()
        gone: list[Line] = []
        for edit in use.edits:
            if isinstance(edit, Replacement):
                new = written(call, edit.new, "+")
                kept = {line.start for line in new if line.end}
                gone += [line for line in written(call, edit.old, "-") if line.start not in kept]
                gone += self._text.replace(edit, new) + self._mixed.replace(edit, [])
            else:
                gone += self._text.touch(edit) + self._mixed.touch(edit)
        if use.text:
            self._text.see(written(call, use.text.removesuffix("\n"), "+"))
        return list(_struck(gone))


def _copies(line: Line | None) -> Iterator[Line]:
    while line:
        yield line
        line = line.copy


def _struck(lines: list[Line]) -> Iterator[Loss]:
    for line in lines:
        yield from (Loss(copy.source, "edited", (copy.start, copy.end)) for copy in _copies(line) if copy.end)
