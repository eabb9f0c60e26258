"""The branches that one process holds between calls."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager

from trimtab.engine.branch import Branch
from trimtab.store import forking

MOST_BRANCHES, MOST_CHARS, IDLE_SECONDS = 1000, 16_000_000, 900
_MOST_ALIKE = 50


class BranchCache:
    """A branch is taken out while a call works on it, so nothing is locked while a summariser runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: OrderedDict[str, tuple[Branch, float, int, set[tuple[str, int, str]]]] = OrderedDict()
        self._by_ending: dict[tuple[str, int], dict[str, dict[str, None]]] = {}
        self._chars = 0
        forking.guard(self)

    def while_forking(self) -> AbstractContextManager[object]:
        return self._lock

    def __len__(self) -> int:
        return len(self._idle)

    def __contains__(self, conversation: str) -> bool:
        return conversation in self._idle

    def has_length(self, seed: str, length: int) -> bool:
        return (seed, length) in self._by_ending

    def take_by_ending(self, seed: str, length: int, identity: str) -> Iterator[Branch]:
        """Branches without a session whose history or output has this length and last message, the latest first."""
        with self._lock:
            alike = list(self._by_ending.get((seed, length), {}).get(identity, ()))[-_MOST_ALIKE:]
        return filter(None, map(self.take, reversed(alike)))

    def latest_of(self, family: str) -> Branch | None:
        """A branch that opens alike, to borrow its reading of the messages. It stays in the cache."""
        with self._lock:
            return next((branch for branch, *_ in reversed(self._idle.values()) if branch.row.family == family), None)

    def take(self, conversation: str) -> Branch | None:
        with self._lock:
            return self._remove(conversation)

    def put(self, branch: Branch) -> None:
        endings, entries = set(), branch.view.entries
        if not branch.row.owner.session and entries:
            endings.add((branch.seed, len(branch.transcript), branch.transcript[-1].arrival.identity))
            endings.add((branch.seed, len(entries), branch.identity(entries[-1])))
        with self._lock:
            self._remove(branch.row.id)
            self._idle[branch.row.id] = (branch, time.monotonic(), branch.chars, endings)
            self._chars += branch.chars
            for seed, length, identity in endings:
                self._by_ending.setdefault((seed, length), {}).setdefault(identity, {})[branch.row.id] = None
        self.release_idle()

    def release_idle(self, seconds: float = IDLE_SECONDS) -> None:
        """Let go of branches past the bounds. The log has all that they held."""
        with self._lock:
            while self._idle:
                conversation, (_, used, _, _) = next(iter(self._idle.items()))
                crowded = len(self._idle) > MOST_BRANCHES or (self._chars > MOST_CHARS and len(self._idle) > 1)
                if not crowded and time.monotonic() - used < seconds:
                    return
                self._remove(conversation)

    def _remove(self, conversation: str) -> Branch | None:
        if conversation not in self._idle:
            return None
        branch, _, chars, endings = self._idle.pop(conversation)
        self._chars -= chars
        for seed, length, identity in endings:
            alike = self._by_ending[seed, length]
            del alike[identity][conversation]
            if not alike[identity]:
                del alike[identity]
            if not alike:
                del self._by_ending[seed, length]
        return branch
