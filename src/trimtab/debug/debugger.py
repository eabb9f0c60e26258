"""Opens a store or replays a transcript, and finds its conversations and calls."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from trimtab.context import Context
from trimtab.debug.baseline_log import replay
from trimtab.debug.timeline import CallSummary, Timeline
from trimtab.debug.version import Version
from trimtab.errors import InputError, NotFoundError
from trimtab.evaluation.baselines import StrategySource, load_strategy
from trimtab.evaluation.cases import Case, read_cases
from trimtab.evaluation.parts import Reader, size_of
from trimtab.evaluation.runner import window_for
from trimtab.store.database import Database
from trimtab.store.log import ConversationRow, Log

_SHORTEST_PREFIX = 4
"""Of an id. With fewer characters a mistyped session would often match some id."""


@dataclass(frozen=True, slots=True)
class ConversationSummary:
    id: str
    tenant: str
    user: str
    session: str
    calls: int
    updated: float


class Debugger:
    """Reads a Context's log, or the store at a path or URL. `tenant` and `user` narrow what it sees."""

    def __init__(
        self, source: Context | Log | str | os.PathLike[str], *, tenant: str | None = None, user: str | None = None
    ) -> None:
        self._tenant, self._user = tenant, user
        self._source, self._opened = source, list[Any]()
        self._last: Timeline | None = None
        self._last_call: Version | None = None
        if isinstance(source, Context | Log):
            self.log = source.log if isinstance(source, Context) else source
            return
        if "://" not in os.fspath(source) and not Path(source).expanduser().is_file():
            raise NotFoundError(f"There is no store at {source}.")
        self.log = Log(Database(source))
        self._opened.append(self.log.database)

    @classmethod
    def replay(
        cls,
        transcript: str | os.PathLike[str] | list[Any] | Mapping[str, Any],
        *,
        window: int | None = None,
        policy: StrategySource = None,
        case: str | None = None,
    ) -> Self:
        """Make each call of a transcript again, in memory. With no window and no policy, nothing is cut.

        `window` is the tokens of input that a call may take. `case` picks one from a file of several.
        """
        cases = [Case.of(transcript)] if isinstance(transcript, list | Mapping) else read_cases(transcript)
        chosen = next((each for each in reversed(cases) if case in (None, each.id)), None)
        if chosen is None:
            raise NotFoundError(f"No case is named {case!r}. The first are: {', '.join(c.id for c in cases[:5])}.")
        uncut = window is None and not chosen.labels.budget and policy in (None, "full")
        strategy = load_strategy("full" if uncut else policy)
        size = size_of(Reader(chosen.wire).parts(chosen.body)) if uncut else window_for(chosen, window)
        manager = strategy.start(chosen.wire, size)
        debugger = cls(replay(chosen, manager, strategy.name))
        debugger._opened += [manager, debugger.log.database]
        return debugger

    def conversations(self) -> list[ConversationSummary]:
        """The most recently used first."""
        return [ConversationSummary(row.id, *row.owner, row.calls, row.updated) for row in self._rows()]

    def calls(self, conversation: str | None = None) -> list[CallSummary]:
        return self._timeline(conversation).summaries()

    def call(self, number: int | None = None, conversation: str | None = None) -> Version:
        """By default the latest call of the latest conversation. Name one by its session, or the start of its id."""
        timeline, version = self._timeline(conversation), self._last_call
        number = len(timeline.calls) if number is None else number
        if version is None or (version.timeline, version.number) != (timeline, number):
            version = self._last_call = Version(timeline, number)
        return version

    def _rows(self) -> list[ConversationRow]:
        return [row for row in self.log.conversations(self._tenant, self._user) if row.calls]

    def _row(self, name: str | None) -> ConversationRow:
        row = self.log.conversation(name) if name and name.isalnum() else None
        if row and self._tenant in (None, row.owner.tenant) and self._user in (None, row.owner.user):
            return row
        rows = self._rows()
        if name is not None:
            by_id = [row for row in rows if len(name) >= _SHORTEST_PREFIX and row.id.startswith(name)]
            rows = [row for row in rows if name and row.owner.session == name] or by_id
            if len(rows) > 1:
                raise InputError(f"{len(rows)} conversations match {name!r}. Name the user, or give the whole id.")
        if not rows:
            raise NotFoundError("No call is logged." if name is None else f"No conversation matches {name!r}.")
        return rows[0]

    def _timeline(self, name: str | None) -> Timeline:
        row, timeline = self._row(name), self._last
        # Every change to a conversation, erasure included, gives it a new version.
        if timeline is None or (timeline.row.id, timeline.row.version) != (row.id, row.version):
            timeline = self._last = Timeline(self.log, row, (self._source, self._opened))
        return timeline

    def close(self) -> None:
        """Close what it opened itself."""
        for opened in self._opened:
            opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
