"""Keeping the garbage collector away from work that makes many lasting objects and little garbage."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[None] = []
"""It has an item while we hold the collector off."""


@contextmanager
def without_collecting() -> Iterator[None]:
    """Otherwise it walks all that the process holds, several times over, while a history is read or a note is made."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    gc.disable()
    try:
        yield
    finally:
        _resume()


def _resume() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    # The thread that would have resumed it does not exist in the child.
    os.register_at_fork(after_in_child=_resume)
