"""What the log keeps of a call besides its messages. `store/codec.py` says how it is stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import TypeVar

from trimtab.blocks import Decision, Zone
from trimtab.messages import Outcome
from trimtab.window.budget import Limits
from trimtab.window.view import EntryForm, Memo, Routed

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Respelling:
    """A message that the caller has sent again in another spelling, with its cache marker moved, say."""

    seq: int
    body: str


@dataclass(slots=True, kw_only=True)
class Manifest:
    """What a call sent, as a change to its parent call. The fields from `call` on are those of its `Report`."""

    wire: str
    keep: int
    """How many of the parent's entries it starts with."""
    entries: Sequence[EntryForm]
    """The entries after those."""
    envelope: str
    """A body digest, as `policy` is."""
    policy: str
    limits: Limits
    memo: Memo | None = None
    """None where the parent's still holds. Always set when `keep` is 0."""
    routed: Routed = field(default_factory=Routed)
    max_tokens: int | None = None
    """Set where the request's own had to be lowered."""
    model: str | None = None
    unsent: bool = False
    """It was made by `compact()` or a rollback."""
    observed: bool = False
    """The caller sent its own request instead."""
    served: int = 0
    """Where Trimtab answers its own tools: the call's number, from 1, among those made for one reply."""
    respelled: Sequence[Respelling] = ()
    times: Sequence[float] = ()
    """For a fork's first call: when each message that it repeats first arrived."""

    call: int
    tokens: int
    window: int
    output_reserve: int
    trigger: int
    zones: dict[Zone, int]
    reused_tokens: int = 0
    reason: str | None = None
    decisions: Sequence[Decision] = ()
    warnings: Sequence[str] = ()
    dead_handles: Sequence[str] = ()
    summarizer_tokens: int = 0
    summarizer_cached_tokens: int = 0

    def apply(self, shown: list[T], added: Iterable[T]) -> list[T]:
        """Turn a list with an item for each of the parent's entries into this call's. Returns the items that left.

        `added` has an item for each of `entries`.
        """
        removed = shown[self.keep :]
        shown[self.keep :] = added
        return removed


@dataclass(frozen=True, slots=True)
class LoggedOutcome(Outcome):
    """What `record` kept of a reply."""

    warning: str | None = None
    """What was suspect about the provider's count."""

    @classmethod
    def of(cls, outcome: Outcome, reply: str, warning: str | None) -> "LoggedOutcome":
        values = {own.name: getattr(outcome, own.name) for own in fields(Outcome)}
        values.update(reply=reply, warning=warning)
        return cls(**values)
