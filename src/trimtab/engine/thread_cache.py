"""The threads that one process holds between calls."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager

from trimtab.engine.thread import Thread
from trimtab.store import forking

MOST_THREADS, MOST_CHARS, IDLE_SECONDS = 1000, 16_000_000, 900
_MOST_ALIKE = 50


class ThreadCache:
    """A thread is taken out while a call works on it, so nothing is locked while a summariser runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: OrderedDict[str, tuple[Thread, float, int, set[tuple[str, int, str]]]] = OrderedDict()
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

    def take_by_ending(self, seed: str, length: int, identity: str) -> Iterator[Thread]:
        """Threads without a session whose history or output has this length and last message, the latest first."""
        with self._lock:
            alike = list(self._by_ending.get((seed, length), {}).get(identity, ()))[-_MOST_ALIKE:]
        return filter(None, map(self.take, reversed(alike)))

    def latest_of(self, family: str) -> Thread | None:
        """A thread that opens alike, to borrow its reading of the messages. It stays in the cache."""
        with self._lock:
            return next((thread for thread, *_ in reversed(self._idle.values()) if thread.row.family == family), None)

    def take(self, conversation: str) -> Thread | None:
        with self._lock:
            return self._remove(conversation)

    def put(self, thread: Thread) -> None:
        endings, entries = set(), thread.view.entries
        if not thread.row.owner.session and entries:
            endings.add((thread.seed, len(thread.transcript), thread.transcript[-1].arrival.identity))
            endings.add((thread.seed, len(entries), thread.identity(entries[-1])))
        with self._lock:
            self._remove(thread.row.id)
            self._idle[thread.row.id] = (thread, time.monotonic(), thread.chars, endings)
            self._chars += thread.chars
            for seed, length, identity in endings:
                self._by_ending.setdefault((seed, length), {}).setdefault(identity, {})[thread.row.id] = None
        self.release_idle()

    def release_idle(self, seconds: float = IDLE_SECONDS) -> None:
        """Let go of threads past the bounds. The log has all that they held."""
        with self._lock:
            while self._idle:
                conversation, (_, used, _, _) = next(iter(self._idle.items()))
                crowded = len(self._idle) > MOST_THREADS or (self._chars > MOST_CHARS and len(self._idle) > 1)
                if not crowded and time.monotonic() - used < seconds:
                    return
                self._remove(conversation)

    def _remove(self, conversation: str) -> Thread | None:
        if conversation not in self._idle:
            return None
        thread, _, chars, endings = self._idle.pop(conversation)
        self._chars -= chars
        for seed, length, identity in endings:
            alike = self._by_ending[seed, length]
            del alike[identity][conversation]
            if not alike[identity]:
                del alike[identity]
            if not alike:
                del self._by_ending[seed, length]
        return thread
