"""Keeping the garbage collector away from work that makes many lasting objects and little garbage."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident

_pausing: set[int] = set()
"""The threads that hold the collector off. Two may begin at the same moment, so each resumes it for itself."""


@contextmanager
def without_collecting() -> Iterator[None]:
    """Otherwise it walks all that the process holds, several times over, while a history is read or a note is made."""
    if not gc.isenabled():
        yield
        return
    _pausing.add(thread := get_ident())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing.discard(thread)


def _resume() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    # The thread that would have resumed it does not exist in the child.
    os.register_at_fork(after_in_child=_resume)
