"""All the calls of one conversation, as the log has them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from trimtab.blocks import Decision, Zone
from trimtab.errors import NotFoundError
from trimtab.store.log import ConversationRow, Log
from trimtab.store.manifest import Manifest
from trimtab.window.view import EntryForm

_BATCH = 128
"""Manifests in one query: few enough to decode at once, and enough that the query costs little for each."""


@dataclass(frozen=True, slots=True)
class CallSummary:
    number: int
    parent: int | None
    time: float
    tokens: int
    zones: dict[Zone, int]
    window: int
    trigger: int
    reused_tokens: int
    """The size of the prefix that it shares with its parent."""
    cached_tokens: int | None
    """What the provider served from its cache, where a reply was recorded."""
    reason: str | None
    """Why it does not simply extend its parent."""
    policy: str
    status: str
    """`sent`; `observed` if the caller's own request went instead; `unsent` after `compact()` or a rollback."""
    compacted: bool = False
    """It took steps out to make room. A rollback or a changed prompt has a `reason`, and is no compaction."""
    hidden: bool = False
    """Trimtab made it after answering its own tools, and the client never saw it."""


class Delta(NamedTuple):
    """What one call changed in the list of messages."""

    number: int
    manifest: Manifest
    removed: list[EntryForm]


class _Manifests(dict[int, Manifest]):
    """Read a batch at a time, when first needed: most questions are about a few calls."""

    def __init__(self, log: Log, conversation: str, count: int) -> None:
        self._log, self._conversation, self._count = log, conversation, count

    def read(self, numbers: Collection[int], *, brief: bool = False) -> dict[int, Manifest]:
        found = self._log.manifests(self._conversation, numbers, brief=brief)
        if len(found) < len(numbers):
            raise NotFoundError("The conversation was erased while it was being read.")
        return found

    def __missing__(self, number: int) -> Manifest:
        first = number - (number - 1) % _BATCH
        found = self.read(range(first, min(first + _BATCH, self._count + 1)))
        for key, manifest in found.items():
            self.setdefault(key, manifest)
        return found[number]


def _makes_room(decision: Decision) -> bool:
    # A compaction archives a range. A single message is archived when, say, a newer reminder replaces it.
    return decision.action in ("dropped", "masked") or (decision.action == "archived" and ".." in decision.handle)


class Timeline:
    def __init__(self, log: Log, row: ConversationRow, owners: object = None) -> None:
        # A Context closes its store when it is collected, so whatever owns the log is held too.
        self.log, self.row, self._owners = log, row, owners
        self.calls = log.calls(row.id)
        if not self.calls:
            raise NotFoundError("This conversation has made no call, or has been forgotten.")
        self.manifests = _Manifests(log, row.id, len(self.calls))

    def summaries(self, numbers: Sequence[int] | None = None) -> list[CallSummary]:
        wanted = range(1, len(self.calls) + 1) if numbers is None else numbers
        outcomes = self.log.outcomes(self.row.id, wanted)
        policy_name = cache(lambda digest: self.log.bodies(self.row.family, [digest])[digest]["name"])
        return [
            CallSummary(
                number,
                self.calls[number].parent,
                self.calls[number].time,
                manifest.tokens,
                manifest.zones,
                manifest.window,
                manifest.trigger,
                manifest.reused_tokens,
                outcomes[number].cached_tokens if number in outcomes else None,
                manifest.reason,
                policy_name(manifest.policy),
                "unsent" if manifest.unsent else "observed" if manifest.observed else "sent",
                any(map(_makes_room, manifest.decisions)),
                manifest.served > 1,
            )
            # Not cached: holding thousands of manifests would slow the garbage collector.
            for start in range(0, len(wanted), _BATCH)
            for number, manifest in sorted(self.manifests.read(wanted[start : start + _BATCH], brief=True).items())
        ]

    def after(self, number: int) -> list[int]:
        """The calls that lead from this one to its newest descendant."""
        descendants = {number}
        for call in self.calls.values():
            if call.parent in descendants:
                descendants.add(call.number)
        path = [max(descendants)]
        while path[-1] != number:
            path.append(self.calls[path[-1]].parent or number)
        return path[-2::-1]

    def deltas(self, numbers: Iterable[int], start: Iterable[EntryForm] = ()) -> Iterator[Delta]:
        """Follow a branch from the entries `start`."""
        entries = list(start)
        for number in numbers:
            manifest = self.manifests[number]
            yield Delta(number, manifest, manifest.apply(entries, manifest.entries))
