"""Everything that is derived from a transcript, each part brought up to date only when it is asked for."""

from itertools import takewhile
from operator import is_

from trimtab.history.calls import Calls
from trimtab.history.fields import FieldUse
from trimtab.history.files import Files
from trimtab.history.freshness import Freshness
from trimtab.history.lessons import Lessons, may_be_mistake
from trimtab.history.plans import TrackedPlan
from trimtab.history.rules import Rules, Statement
from trimtab.history.search.index import Index, Mentioned
from trimtab.history.standing import Standing
from trimtab.history.transcript import Source, Transcript


class Archive:
    """Each part is a function of the transcript alone, so every process plans the same request."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.index = Index(transcript)
        self.standing = Standing(transcript)
        self.plan = TrackedPlan(transcript)
        self._calls = Calls(transcript)
        self._freshness = Freshness(transcript)
        self._lessons = Lessons(transcript)
        self._rules = Rules(transcript)
        self._fields, self._fields_read = FieldUse(), 0

    def take_over(self, other: "Archive") -> None:
        """Take what another branch has worked out and that holds here too. The other works it out again if need be."""
        mine, theirs = self.transcript, other.transcript
        shared = sum(takewhile(bool, map(is_, mine.records, theirs.records)))
        if other._freshness.move_to(mine, shared):
            self._freshness, other._freshness = other._freshness, Freshness(theirs)
        if other._lessons.move_to(mine, shared):
            self._lessons, other._lessons = other._lessons, Lessons(theirs)
        if other._rules.move_to(mine, shared):
            self._rules, other._rules = other._rules, Rules(theirs)
        if other._calls.move_to(mine, shared):
            self._calls, other._calls = other._calls, Calls(theirs)
        if other.plan.move_to(mine, shared):
            self.plan, other.plan = other.plan, TrackedPlan(theirs)
        if other.standing.move_to(mine, shared):
            self.standing, other.standing = other.standing, Standing(theirs)
        if other.index.mentioned.move_to(mine, shared):
            self.index.mentioned, other.index.mentioned = other.index.mentioned, Mentioned(theirs)

    @property
    def calls(self) -> Calls:
        self._calls.catch_up()
        return self._calls

    @property
    def freshness(self) -> Freshness:
        self._freshness.catch_up()
        return self._freshness

    @property
    def files(self) -> Files:
        return self.freshness.files

    @property
    def fields(self) -> FieldUse:
        self._fields.read(self.transcript.records[self._fields_read :])
        self._fields_read = len(self.transcript)
        return self._fields

    @property
    def lessons(self) -> Lessons:
        self._lessons.catch_up()
        return self._lessons

    def is_mistake(self, source: Source) -> bool:
        """Whether it is part of a bad call that has a lesson."""
        return may_be_mistake(source, self.transcript) and source in self.lessons.by_source

    @property
    def rules(self) -> Rules:
        self._rules.catch_up()
        return self._rules

    def said_in_turn(self, turn: int) -> list[Statement]:
        """The user's sentences, for their words alone. Only `rules` knows what corrects them."""
        return self._rules.unlinked(turn)

    @property
    def task_start(self) -> int:
        """The position of the message that opened the current task."""
        starts = self.rules.task_starts
        return starts[-1] if starts else 0

    @property
    def hidden_before(self) -> int:
        """Steps before this position come back only when recall finds them."""
        return self.task_start if self.transcript.policy.lifetimes.hide_unrelated else 0
