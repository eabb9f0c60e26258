"""All that the user has said on one branch: the rules, and where each task began."""

from bisect import bisect_left
from collections import defaultdict, deque
from dataclasses import replace
from itertools import chain
from operator import attrgetter

from trimtab.history.rules.corrections import Corrections, Unlinked
from trimtab.history.rules.referents import referent
from trimtab.history.rules.settings import setting_of
from trimtab.history.rules.statements import Statement, statements_of
from trimtab.history.transcript import Reader, Record, Source, Transcript
from trimtab.text.terms import term_set

_OUTLIVES_ITS_TASK = 0.8  # reach is a guess, so a rule this clear stays unless it limits itself
_MOST_TAKEN_BACK = 8  # messages: users edit their last few, and an older edit has all read again
_TURN = attrgetter("turn")


class Rules(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self.all: list[Statement] = []
        """Every sentence of the user's, rule or not."""
        self.by_turn: dict[int, list[Statement]] = defaultdict(list)
        self.task_starts: list[int] = []
        """The position of each user message that opened a task."""
        self._by_message: dict[int, list[Statement]] = {}
        self._rules: dict[str, Statement] = {}
        self._lapsing: list[Statement] = []
        self._corrections = Corrections()
        self._latest: deque[tuple[list[Statement], dict[str, Statement], list[Statement], Unlinked]]
        """The last messages, each with how things stood before it."""
        self._latest = deque(maxlen=_MOST_TAKEN_BACK)

    def catch_up(self) -> None:
        for record in self._transcript.records[self._read :]:
            for source in record.sources:
                if source.kind in ("user", "result") and (said := statements_of(source, record.turn)):
                    self._add(source, said)
        self._read = len(self._transcript)

    def unlinked(self, turn: int) -> list[Statement]:
        """The sentences of a turn, without catching up. Their links may be missing."""
        records = self._transcript.records
        first, end = (bisect_left(records, at, key=_TURN) for at in (turn, turn + 1))
        unread = (s for record in records[max(first, self._read) : end] for s in record.sources)
        spoken = (statements_of(source, turn) for source in unread if source.kind in ("user", "result"))
        return [*self.by_turn.get(turn, ()), *chain.from_iterable(spoken)]

    @property
    def current(self) -> list[Statement]:
        """The rules in order; one said twice stands at its last place. Show each with its `needs`."""
        return list(self._rules.values()) if self._transcript.policy.capture_rules else []

    def with_corrections(self) -> list[Statement]:
        """The rules, and the sentences that they must be read with, in order."""
        found = {statement for rule in self.current for statement in (rule, *rule.needs)}
        return sorted(found, key=lambda statement: statement.span)

    def said_in(self, seq: int) -> list[Statement]:
        """The user's sentences in a message, including any that came inside a tool's result."""
        return self._by_message.get(seq, [])

    def said_by(self, source: Source) -> list[Statement]:
        return [statement for statement in self.said_in(source.seq) if statement.source is source]

    def as_meant(self, source: Source) -> list[Statement]:
        """A source's sentences, read again if the user had announced a paste or taken a role."""
        said = self.said_by(source)
        if not said or (setting := setting_of(source, self._transcript, self.by_turn)) == "plain":
            return said
        return [replace(statement, reading=statement.reading.within(setting)) for statement in said]

    def is_borrowed(self, statement: Statement) -> bool:
        return statement.reading.within(setting_of(statement.source, self._transcript, self.by_turn)).is_borrowed

    def is_small_talk(self, seq: int) -> bool:
        """Whether all that the user says in a message is a greeting, thanks or a go-ahead."""
        said = self.said_in(seq)
        return bool(said) and all(statement.is_small_talk for statement in said)

    def opens_task(self, seq: int) -> bool:
        return seq in self.task_starts

    def outdated_in(self, text: str, turn: int) -> list[Statement]:
        """Earlier sentences whose words and figure a text of this turn repeats, and that were changed after it."""
        return self._corrections.outdated_in(text, turn)

    def _unread(self, records: list[Record]) -> bool:
        spoken = {statement.source for record in records for statement in self.said_in(record.seq)}
        if len(spoken) > len(self._latest):
            return False
        for _ in spoken:
            said, self._rules, self._lapsing, linked = self._latest.pop()
            self._corrections.unlink(said, linked)
            seq, turn = said[0].source.seq, said[0].turn
            del self.all[-len(said) :], self.by_turn[turn][-len(said) :], self._by_message[seq][-len(said) :]
            self.task_starts = [start for start in self.task_starts if start != seq]
        return True

    def _add(self, source: Source, said: list[Statement]) -> None:
        rules, lapsing = self._rules.copy(), self._lapsing.copy()
        if source.kind == "user":
            if opens_task := self._opens_task(said, source):
                self.task_starts.append(source.seq)
            self._lapse(opens_task)
        self._latest.append((said, rules, lapsing, self._corrections.link(said)))
        for statement in said:
            statement.referent = referent(statement, statement is said[0], self._transcript)
            if statement.is_rule:
                statement.may_be_pasted = source.kind == "user" and self._was_announced(statement)
                self._rules.pop(statement.text, None)
                self._rules[statement.text] = statement
                if statement.reading.limits_itself or statement.worth < _OUTLIVES_ITS_TASK:
                    self._lapsing.append(statement)
        self.all += said
        self.by_turn[said[0].turn] += said
        self._by_message.setdefault(source.seq, []).extend(said)

    def _was_announced(self, statement: Statement) -> bool:
        """Unlike `as_meant`, it reads one message back. Rules that are given in a role hold for the play."""
        before = self.by_turn.get(statement.turn - 1)
        if not before or before[-1].reading.message.next_setting != "announced":
            return False
        return statement.reading.within("announced").is_borrowed

    def _lapse(self, opens_task: bool) -> None:
        """End what held for one turn, or for the task that is now over. A rule's correction stays in its `needs`."""
        for statement in self._lapsing:
            ends = statement.one_off or (opens_task and statement.reading.reach != "lasting")
            if ends and self._rules.get(statement.text) is statement:
                del self._rules[statement.text]
        self._lapsing = [] if opens_task else [statement for statement in self._lapsing if not statement.one_off]

    def _opens_task(self, added: list[Statement], source: Source) -> bool:
        if not self.task_starts:
            return any(not statement.is_small_talk for statement in added)
        asked = frozenset().union(*(statement.terms for statement in added if statement.is_request))
        if not asked:
            return False
        earlier = [
            self._transcript[self.task_starts[-1]],
            *self._transcript.records[max(source.seq - 2, 0) : source.seq],
        ]
        known = term_set(" ".join(record.message.text[:2000] for record in earlier))
        return len(asked & known) * 3 <= len(asked)
