"""The inputs to planning, and the request while it is being planned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from itertools import groupby
from typing import TypeAlias

from trimtab.blocks import Action, Block, Decision, Document
from trimtab.history.archive import Archive
from trimtab.history.search.matching import Search
from trimtab.history.transcript import Source
from trimtab.lazy import lazy
from trimtab.text.interest import Interest
from trimtab.text.meaning import Meaning
from trimtab.text.terms import is_chinese
from trimtab.values import value_class
from trimtab.window.budget import Budget
from trimtab.window.editor import Editor
from trimtab.window.render import marker, render
from trimtab.window.segments import Segment
from trimtab.window.sight import Sight
from trimtab.window.view import Entry, Fence, Insert, Memo, View, tokens_of

Order: TypeAlias = tuple[float, int, int]
Bundle: TypeAlias = Mapping[Order, Block]
"""Memories that are shown together or not at all, by their places in time."""


@value_class()
class Memories:
    """What other conversations offer this one, the best first."""

    given: Sequence[Bundle] = ()
    """By the developer. These and the profile are offered only to a conversation's first call."""
    profile: Sequence[Bundle] = ()
    news: Sequence[Bundle] = ()
    """What the profile has gained since."""
    found: Sequence[Bundle] = ()
    today: str = ""
    interest: Interest = "a task"


@value_class()
class Situation:
    """Everything that a plan depends on. Planning does no I/O and reads no clock."""

    archive: Archive
    previous: View
    arrivals: list[Entry]
    """The messages that are new since `previous`, untouched."""
    budget: Budget
    editor: Editor
    sight: Sight
    memo: Memo
    max_bytes: int
    pins: Sequence[str] = ()
    task: str | None = None
    """Empty once the caller has withdrawn it."""
    documents: Sequence[Document] = ()
    memories: Memories = field(default_factory=Memories)
    expandable: bool = False
    """The agent has the tool that reads a handle."""
    demand: str = ""
    """A reason to compact now, whatever the size."""
    prompt_changed: str = ""
    """How routing changed the system prompt or the tools."""
    cache_expired: bool = False
    """The provider will read the whole request afresh, so a change to it costs nothing."""
    meaning: Meaning | None = None
    summary: Segment | None = None
    """A model's account of the conversation from its start, which a compaction takes in."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """What a model wrote about results that are too big to show, by their handles."""


class Draft:
    def __init__(self, situation: Situation) -> None:
        self.situation, self.archive, self.editor = situation, situation.archive, situation.editor
        self.transcript, self.count = situation.archive.transcript, situation.editor.count
        self.policy, self.budget = self.transcript.policy, situation.budget
        self.entries = list(situation.previous.entries)
        self.memo = situation.memo
        self.decisions: list[Decision] = []
        self.causes: list[str] = []
        """Why what was already sent had to change."""
        self.warnings: list[str] = []
        self.profile: Insert | None = None
        self.stretch: tuple[int, int] | None = None
        """The first and last message that a compaction archived."""
        self.searches: dict[tuple[str, int], Search] = {}
        """Forks share them, since a step that sets off a compaction is looked up before it and after."""
        self._counted: tuple[list[Entry], int] = [], 0

    def fork(self) -> "Draft":
        """A copy to try changes on. They are kept with `adopt`, or dropped with the copy."""
        other = object.__new__(Draft)
        other.adopt(self)
        other.entries, other.decisions = list(self.entries), list(self.decisions)
        other.causes, other.warnings = list(self.causes), list(self.warnings)
        return other

    def adopt(self, fork: "Draft") -> None:
        vars(self).update(vars(fork))

    @property
    def tokens(self) -> int:
        # Comparing the lists is many times faster than summing them, which tells in a large window.
        if self._counted[0] != self.entries:
            self._counted = list(self.entries), tokens_of(self.entries)
        return self._counted[1]

    @property
    def span(self) -> int:
        """The room that shares are taken from: the history's size at the usual trigger."""
        return self.budget.trigger()

    @property
    def free(self) -> int:
        """The tokens that can be added before a compaction starts."""
        return self.budget.trigger(self.memo.floor) - self.tokens

    @property
    def data_room(self) -> int:
        return min(self.span, self.policy.caps.data or self.span)

    @lazy
    def chinese(self) -> bool:
        recent = (self.transcript[seq].message.text[:300] for seq in self.transcript.requests[-3:])
        return is_chinese(" ".join(recent))

    def decide(self, action: Action, reason: str, source: Source | None = None, text: str = "") -> None:
        seqs, handle, tool = ((source.seq,), source.handle, source.tool) if source else ((), "", "")
        self.decisions.append(Decision(action, reason, seqs, handle, tool, text))

    def insert(self, fence: Fence, blocks: Sequence[Block], arranged: bool = False) -> Insert:
        expandable = self.situation.expandable and fence == "background"
        return render(fence, blocks, self.chinese, self.transcript, expandable, arranged)

    def marker(self, source: Source, what: str) -> str:
        return marker(source, self.transcript[source.seq].time, what, self.situation.expandable)

    def attach(self, insert: Insert, at: int) -> None:
        entry = self.entries[at]
        self.entries[at] = self.editor.framed(entry, entry.before, (*entry.after, insert))

    def last_host(self) -> int | None:
        """The newest message that text can be added to."""
        return next((at for at in range(len(self.entries) - 1, -1, -1) if can_host(self.entries[at])), None)

    def results(self, start: int = 0) -> Iterator[tuple[int, Source]]:
        """Each result in view that may be edited, with the index of its entry."""
        for at in range(start, len(self.entries)):
            entry = self.entries[at]
            if entry.seq is not None and entry.message.results and not entry.patch.unread:
                record = self.transcript[entry.seq]
                for source, result in zip(record.results, record.message.results, strict=True):
                    removed = entry.patch.results.get(source.part, "") is None
                    if result.editable and not removed and result.call_id not in entry.patch.for_code:
                        yield at, source

    def shown(self, at: int, source: Source) -> str:
        """A source's text as its entry now has it."""
        patch = self.entries[at].patch
        text = patch.results.get(source.part) if source.kind == "result" else patch.text
        return source.original if text is None else text

    def show(self, at: int, source: Source, text: str) -> None:
        change = {"results": {source.part: text}} if source.kind == "result" else {"text": text}
        self.entries[at] = self.editor.rewritten(self.entries[at], **change)

    def drop_reasoning(self) -> None:
        """Signed reasoning covers all that came before it, and what is kept must be an unbroken run. So all goes."""
        if any(entry.message.bound_reasoning for entry in self.entries):
            edited = (
                self.editor.patched(e, drop_reasoning=True) if e.message.bound_reasoning else e for e in self.entries
            )
            self.entries = [entry for entry in edited if entry]
            self.decide("reasoning removed", "an edit before it invalidated its signature")
            self.causes.append("an edit invalidated signed reasoning")

    def blocks(self, fence: Fence) -> list[Block]:
        hosts = [entry for entry in self.entries if (entry.before or entry.after) and not entry.patch.unread]
        return [
            block for entry in hosts for insert in entry.inserts if insert.fence == fence for block in insert.blocks
        ]


def can_host(entry: Entry) -> bool:
    message = entry.message
    if message.anchored or entry.patch.unread:
        return False
    return message.results[-1].editable if message.results else message.role == "user"


def steps_of(entries: list[Entry]) -> list[list[Entry]]:
    return [list(step) for _, step in groupby(entries, lambda entry: entry.step)]
