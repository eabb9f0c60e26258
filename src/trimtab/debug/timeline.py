"""All the calls of one conversation, read from the log once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from trimtab.errors import NotFoundError
from trimtab.messages import Json
from trimtab.store.log import ConversationRow, Log


@dataclass(frozen=True, slots=True)
class CallSummary:
    number: int
    parent: int | None
    time: float
    tokens: int
    zones: dict[str, int]
    window: int
    trigger: int
    reused_tokens: int
    """The start that the call before it also had."""
    cached_tokens: int | None
    """What the provider served from its cache, where a reply was recorded."""
    reason: str | None
    """Why it does not simply extend its parent."""
    policy: str
    status: str
    """`sent`; `observed` if the caller's own request went instead; `unsent` after `compact()` or a rollback."""


class Delta(NamedTuple):
    """What one call changed in the list of messages."""

    number: int
    manifest: Json
    removed: list[Json]
    added: list[Json]


class Timeline:
    def __init__(self, log: Log, row: ConversationRow) -> None:
        self.log, self.row = log, row
        self.calls = log.calls(row.id)
        self.manifests = log.manifests(row.id, self.calls)
        if not self.calls or len(self.manifests) < len(self.calls):
            raise NotFoundError("This conversation has made no call, or has been forgotten.")

    def summaries(self, numbers: Iterable[int] | None = None) -> list[CallSummary]:
        wanted = list(self.calls if numbers is None else numbers)
        outcomes = self.log.outcomes(self.row.id, wanted)
        policies = self.log.bodies(self.row.family, {self.manifests[number]["policy"] for number in wanted})
        return [
            CallSummary(
                number,
                self.calls[number].parent,
                self.calls[number].time,
                manifest["tokens"],
                manifest["zones"],
                manifest["window"],
                manifest["trigger"],
                manifest.get("reused_tokens", 0),
                outcomes.get(number, {}).get("cached_tokens"),
                manifest.get("reason"),
                policies[manifest["policy"]]["name"],
                "unsent" if manifest.get("unsent") else "observed" if manifest.get("observed") else "sent",
            )
            for number, manifest in zip(wanted, map(self.manifests.__getitem__, wanted), strict=True)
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

    def deltas(self, numbers: Iterable[int], start: Iterable[Json] = ()) -> Iterator[Delta]:
        """Follow a branch from the entries `start`."""
        entries = list(start)
        for number in numbers:
            manifest = self.manifests[number]
            removed = entries[manifest["keep"] :]
            entries[manifest["keep"] :] = manifest["entries"]
            yield Delta(number, manifest, removed, manifest["entries"])


def inserts_of(entry: Json) -> list[Json]:
    return [*entry.get("before", ()), *entry.get("after", ())]


def added_blocks(entry: Json) -> list[Json]:
    """The blocks that the engine put into a logged entry."""
    return [piece for insert in inserts_of(entry) for piece in insert["pieces"] if isinstance(piece, dict)]
