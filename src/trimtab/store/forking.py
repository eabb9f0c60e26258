"""Surviving `os.fork`, as in a server that loads its application before it starts its workers."""

import os
import threading
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol
from weakref import WeakKeyDictionary


class Forkable(Protocol):
    def while_forking(self) -> AbstractContextManager[object]:
        """Entered before a fork, and left after it in both processes."""


_lock, _entered = threading.RLock(), ExitStack()
_guarded: WeakKeyDictionary[Forkable, None] = WeakKeyDictionary()


def guard(forkable: Forkable) -> None:
    with _lock:
        _guarded[forkable] = None


def _enter() -> None:
    _lock.acquire()
    for forkable in list(_guarded):
        _entered.enter_context(forkable.while_forking())


def _leave() -> None:
    try:
        _entered.close()
    finally:
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_enter, after_in_parent=_leave, after_in_child=_leave)
