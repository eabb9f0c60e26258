"""What one call sees: the caller's messages, as edited, with what we add to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count
from operator import is_not
from typing import Literal, TypeAlias

from trimtab.blocks import ZONES, Block, Zone
from trimtab.messages import Json, Message, Patch
from trimtab.values import value_class
from trimtab.window.segments import Segment

Fence: TypeAlias = Literal[
    "pins",
    "profile",
    "instructions",
    "user-said",
    "task",
    "open",
    "background",
    "data",
    "recall",
    "memory",
    "documents",
    "lessons",
    "stray",
]
UNEDITED = Patch()


@value_class()
class Insert:
    """Fenced text of ours. It is stored as rendered, so that no upgrade changes a request already sent."""

    fence: Fence
    pieces: tuple[str | Block, ...]

    @property
    def text(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.text for piece in self.pieces)

    @property
    def blocks(self) -> list[Block]:
        return [piece for piece in self.pieces if isinstance(piece, Block)]


@value_class(eq=False, kw_only=True)
class EntryForm:
    """Which message an entry shows, and what was done to it. This much of an entry is logged."""

    seq: int | None
    """Its position in the history, or None for a message that we made."""
    step: int
    body: str
    patch: Patch
    before: tuple[Insert, ...]
    after: tuple[Insert, ...]
    tokens: int
    added: dict[Zone, int]
    """How many of its tokens belong outside the data zone."""

    @property
    def inserts(self) -> tuple[Insert, ...]:
        return self.before + self.after

    @property
    def blocks(self) -> list[Block]:
        return [block for insert in self.inserts for block in insert.blocks]

    def with_blocks(self, change: Callable[[Block], Block]) -> "EntryForm":
        """A copy for the log, with each block changed. Nothing is counted again."""
        before, after = (
            tuple(replace(i, pieces=tuple(p if isinstance(p, str) else change(p) for p in i.pieces)) for i in side)
            for side in (self.before, self.after)
        )
        return replace(self, before=before, after=after) if before or after else self


@value_class(eq=False, kw_only=True)
class Entry(EntryForm):
    """One message of a request."""

    raw: Json
    sent: Json
    message: Message
    """The reading of `sent`."""


@dataclass(frozen=True, slots=True)
class Routed:
    """What the loaded skills and `tools_on_demand` change."""

    prompt: str = ""
    hidden_tools: tuple[str, ...] = ()
    declared: tuple[str, ...] | None = None
    """With tools on demand, the only ones that are not hidden, the most wanted first."""
    finder: str = ""
    """The description of the tool that finds the others."""
    deferred: bool = False
    """Hidden tools are sent all the same, marked for the provider to keep from the model."""

    @property
    def hides_any(self) -> bool:
        return bool(self.hidden_tools) or self.declared is not None

    def hides(self, tool: str) -> bool:
        return tool in self.hidden_tools if self.declared is None else tool not in self.declared


@dataclass(frozen=True, slots=True)
class Memo:
    """What planning carries from call to call, besides the messages."""

    horizon: int = 0
    """Messages before this position are archived."""
    past: int = 0
    """Messages before this position are no longer sent by the client, whose own summary has replaced them."""
    segments: tuple[Segment, ...] = ()
    floor: int = 0
    """The size that the last compaction left."""
    compacted_at: int = 0
    """The length of the history at the last compaction."""
    rules_crowded_out: bool = False
    """The steps that had to stay left no room for the user's rules."""
    summarised_at: float | None = None
    skills: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """Tools of skills no longer loaded, still declared because a kept step calls them."""


@value_class()
class View:
    entries: list[Entry] = field(default_factory=list)
    length: int = 0
    """How much of the history it accounts for."""
    memo: Memo = Memo()

    def blocks(self) -> Iterator[Block]:
        return (block for entry in self.entries for insert in entry.inserts for block in insert.blocks)


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many of the very same objects two lists start with."""
    return next(compress(count(), map(is_not, first, second)), min(len(first), len(second)))


def tokens_of(entries: list[Entry]) -> int:
    return sum([entry.tokens for entry in entries])


def zones_of(entries: list[Entry]) -> dict[Zone, int]:
    zones = dict.fromkeys(ZONES, 0)
    total = 0
    for entry in entries:
        total += entry.tokens
        if entry.added:
            for zone, tokens in entry.added.items():
                zones[zone] += tokens
    zones["data"] = total - sum(zones.values())
    return zones
