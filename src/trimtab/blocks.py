"""The one thing that every feature proposes, and the record of what became of it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Zone: TypeAlias = Literal["system", "state", "data", "history"]
ZONES: tuple[Zone, ...] = ("system", "state", "data", "history")
Kind: TypeAlias = Literal[
    "pin",
    "instruction",
    "goal",
    "rule",
    "referent",
    "task",
    "plan",
    "turn",
    "action",
    "file",
    "progress",
    "lesson",
    "fact",
    "summary",
    "passage",
    "recall",
    "memory",
    "document",
]


class Span(NamedTuple):
    """Characters of one source: a message's prose, one of its results, or one of its calls."""

    seq: int
    part: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Block:
    """A piece of text that may be added to a request."""

    kind: Kind
    text: str
    source: str = ""
    """The label shown with it: where it came from."""
    key: str = ""
    """Its identity. Of blocks with one key, a request shows only the newest."""
    state: Literal["current", "stale", "shrunk", "erased"] = "current"
    score: float = 0.0
    span: Span | None = None
    """Where it stands in this conversation, if it is a quotation."""
    origin: str = ""
    """The other conversation that it was copied from. Erasing that conversation erases the copy."""
    edition: tuple[str, str] = ("", "")
    """For a document: what it is a version of, and which."""
    lines: tuple[int, int] = (0, 0)
    """For part of a file: the numbers of its first and last line, where they are known."""


@dataclass(eq=False, slots=True)
class Offer:
    """A block as it is proposed to the selector. Most are turned down, so the block is made only when taken."""

    make: Callable[[], Block]
    tokens: int
    score: float
    covers: Sequence[str] = ()
    """Identifiers whose worth it earns, less each time that another block has shown them."""
    group: Hashable = None
    """Blocks of one group share a label, which is paid for once."""
    label_tokens: int = 0
    needs: Sequence["Offer"] = ()
    """All the offers that must be taken with it; what those need in turn is not followed."""
    terms: tuple[str, ...] | None = None
    """Those of its text, in order, if it is worth less as far as other offers have said the same."""


Action: TypeAlias = Literal[
    "densified",
    "reduced",
    "expired",
    "superseded",
    "folded",
    "archived",
    "repaired",
    "recalled",
    "admitted",
    "rejected",
    "shrunk",
    "rule left",
    "summarised",
    "routed",
    "reasoning removed",
    # Only the baselines that a replay compares with do these two.
    "dropped",
    "masked",
]


@dataclass(frozen=True, slots=True)
class Decision:
    """One thing that the engine did, and why."""

    action: Action
    reason: str
    seqs: tuple[int, ...] = ()
    """The messages it concerns, by position in the history after the system prompt."""
    handle: str = ""
    tool: str = ""
    text: str = ""
    """The rule, lesson or chunk concerned, where that is not a whole message."""


@dataclass(frozen=True, slots=True)
class Document:
    """A retrieved chunk, under the caller's own id."""

    id: str
    text: str
    source: str = ""
    date: str = ""
    version: str = ""
    score: float | None = None
