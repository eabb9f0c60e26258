"""Running a user's callable against a deadline, on threads that never hold up the program's exit."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import TypeVar

from trimtab.errors import ModelError

T = TypeVar("T")

CONCURRENCY = 4
_LOOP_PATIENCE_SECONDS = 0.25
_LATE = "The model did not answer before the deadline."


def seconds_until(end: float) -> float:
    left = end - time.monotonic()
    if left <= 0:
        raise ModelError(_LATE)
    return min(left, threading.TIMEOUT_MAX)


def run_each(work: Callable[[str], T], items: Sequence[str], end: float) -> list[T]:
    """The results in order. After the first failure, or at the time `end`, nothing more is started."""
    waiting, results = deque(enumerate(items)), dict[int, T]()
    reports: SimpleQueue[BaseException | None] = SimpleQueue()

    def serve() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                # An empty context carries none of the agent's streaming callbacks.
                results[index] = Context().run(work, item)
                reports.put(None)
            except BaseException as error:
                waiting.clear()
                reports.put(error)

    try:
        for _ in items[:CONCURRENCY]:
            threading.Thread(target=serve, name="trimtab-model", daemon=True).start()
        for _ in items:
            if failure := reports.get(timeout=seconds_until(end)):
                raise failure
    except Empty:
        raise ModelError(_LATE) from None
    finally:
        waiting.clear()
    return [results[index] for index in range(len(items))]


def wait_for(awaitable: Awaitable[T], end: float, loop: asyncio.AbstractEventLoop | None) -> T:
    """Await from a thread, on the given loop or on ours, and cancel at the time `end`."""

    async def run() -> T:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(run(), loop or _own_loop.get())
    try:
        return future.result(seconds_until(end))
    finally:
        future.cancel()


class _OwnLoop:
    """One lasting loop, because an async client's connections belong to the loop that opened them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop:
                alive = threading.Event()
                self._loop.call_soon_threadsafe(alive.set)
                if alive.wait(_LOOP_PATIENCE_SECONDS):
                    return self._loop
                # A callable blocks it. It ends when that returns, and later calls get a new one.
                self._loop.call_soon_threadsafe(self._loop.create_task, _retire())
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(self._loop,), name="trimtab-loop", daemon=True).start()
            return self._loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


async def _retire() -> None:
    await asyncio.gather(*(asyncio.all_tasks() - {asyncio.current_task()}), return_exceptions=True)
    asyncio.get_running_loop().stop()


_own_loop = _OwnLoop()
