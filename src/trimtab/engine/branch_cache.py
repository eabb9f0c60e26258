"""The branches that one process holds between calls."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeAlias

from trimtab.engine.branch import Branch
from trimtab.store import forking

MOST_BRANCHES, MOST_CHARS, IDLE_SECONDS = 1000, 16_000_000, 900
"""They bound a worker's memory. A branch that has left is read back from the log."""
ANY_LENGTH = 0
"""The length under which a branch is found whose caller sends only a part of it."""
_MOST_ALIKE = 50
"""Each branch that ends alike costs a comparison, and the log finds those that are passed over."""
_MOST_IN_A_SESSION = 4
"""The main branch and a few for side requests or sub-agents. Each costs every call a comparison."""

Key: TypeAlias = tuple[str, int]
"""A conversation, and the call that a branch of it starts with."""


class _Idle(NamedTuple):
    branch: Branch
    since: float
    chars: int
    endings: set[tuple[str, int, str]]


class BranchCache:
    """A branch is taken out while a call works on it, so nothing is locked while a summariser runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: OrderedDict[Key, _Idle] = OrderedDict()
        self._by_conversation: dict[str, dict[int, Branch]] = {}
        self._by_ending: dict[tuple[str, int], dict[str, dict[Key, None]]] = {}
        self._chars = 0
        forking.guard(self)

    def while_forking(self) -> AbstractContextManager[object]:
        return self._lock

    def __len__(self) -> int:
        """How many conversations have a branch here."""
        return len(self._by_conversation)

    def has_length(self, seed: str, length: int) -> bool:
        return (seed, length) in self._by_ending

    def identity_of(self, seed: str, length: int, message: object) -> str | None:
        """If the latest branch of this length ends in this message, which then need not be read again."""
        with self._lock:
            if not (endings := self._by_ending.get((seed, length))):
                return None
            branch = self._idle[next(reversed(next(reversed(endings.values()))))].branch
            snapshot, identity = branch.received[-1], branch.transcript[-1].arrival.identity
        return identity if snapshot == message else None

    def take_by_ending(self, seed: str, length: int, identity: str) -> Iterator[Branch]:
        """Branches without a session whose history or output has this length and last message, the latest first."""
        with self._lock:
            alike = list(self._by_ending.get((seed, length), {}).get(identity, ()))[-_MOST_ALIKE:]
        return filter(None, (self.take(*key) for key in reversed(alike)))

    def take_each(self, conversation: str) -> Iterator[Branch]:
        """A conversation's branches, the longest first, each taken when it is reached."""
        with self._lock:
            held = sorted(self._by_conversation.get(conversation, {}).values(), key=lambda b: -len(b.transcript))
            roots = [branch.root for branch in held]
        return filter(None, (self.take(conversation, root) for root in roots))

    def latest_of(self, family: str) -> Branch | None:
        """A branch that opens alike, to borrow its reading of the messages. It stays in the cache."""
        with self._lock:
            return next((i.branch for i in reversed(self._idle.values()) if i.branch.row.family == family), None)

    def take(self, conversation: str, root: int) -> Branch | None:
        with self._lock:
            return self._remove((conversation, root))

    def release(self, conversation: str) -> None:
        for _ in self.take_each(conversation):
            pass

    def put(self, branch: Branch) -> None:
        row, entries, endings = branch.row, branch.view.entries, set()
        if not row.owner.session:
            # Only the latest call can be extended without a fork.
            if branch.number != row.calls:
                return
            last = branch.transcript[-1].arrival.identity
            endings.add((branch.seed, ANY_LENGTH if branch.partial else len(branch.transcript), last))
            if entries:
                endings.add((branch.seed, len(entries), branch.identity(entries[-1])))
        key = (row.id, branch.root)
        with self._lock:
            self._remove(key)
            siblings = list(self._by_conversation.get(row.id, {}).values())
            for sibling in siblings:
                # The change was this process's own, so it has not made the other branches out of date.
                if sibling.row.version == branch.earlier_version:
                    sibling.update_row(row)
            if len(siblings) >= _MOST_IN_A_SESSION:
                self._remove((row.id, min(siblings, key=lambda sibling: len(sibling.transcript)).root))
            self._idle[key] = _Idle(branch, time.monotonic(), branch.chars, endings)
            self._by_conversation.setdefault(row.id, {})[branch.root] = branch
            self._chars += branch.chars
            for seed, length, identity in endings:
                self._by_ending.setdefault((seed, length), {}).setdefault(identity, {})[key] = None
        self.release_idle()

    def release_idle(self, seconds: float = IDLE_SECONDS) -> None:
        """Let go of branches past the bounds. The log has all that they held."""
        with self._lock:
            while self._idle:
                key, oldest = next(iter(self._idle.items()))
                crowded = len(self._idle) > MOST_BRANCHES or (self._chars > MOST_CHARS and len(self) > 1)
                if not crowded and time.monotonic() - oldest.since < seconds:
                    return
                self._remove(key)

    def _remove(self, key: Key) -> Branch | None:
        if key not in self._idle:
            return None
        idle, (conversation, root) = self._idle.pop(key), key
        self._chars -= idle.chars
        del self._by_conversation[conversation][root]
        if not self._by_conversation[conversation]:
            del self._by_conversation[conversation]
        for seed, length, identity in idle.endings:
            alike = self._by_ending[seed, length]
            del alike[identity][key]
            if not alike[identity]:
                del alike[identity]
            if not alike:
                del self._by_ending[seed, length]
        return idle.branch
