"""The threads that run blocking work for async callers."""

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from os import getpid
from typing import Any, TypeVar

from trimtab.store import forking

T = TypeVar("T")
_WORKERS = 64


class Workers:
    def __init__(self, name: str, threads: int = _WORKERS) -> None:
        self._name, self._threads, self._pool = name, threads, ThreadPoolExecutor(threads, name)
        forking.guard(self)

    def run(self, work: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._pool, contextvars.copy_context().run, work, *arguments)

    def start(self, work: Callable[..., object], *arguments: Any) -> None:
        """For work that nobody waits for, and that may be left undone once the program ends."""
        with suppress(RuntimeError):
            self._pool.submit(work, *arguments)

    def shutdown(self) -> None:
        self._pool.shutdown()

    @contextmanager
    def while_forking(self) -> Iterator[None]:
        parent = getpid()
        yield
        # The inherited pool would hand its work to threads that exist only in the parent.
        if getpid() != parent:
            self._pool = ThreadPoolExecutor(self._threads, self._name)
