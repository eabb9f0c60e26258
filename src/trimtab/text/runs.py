"""Reading a text run by run. Most runs of letters come again and again, so each is read once."""

from collections.abc import Callable, Iterator
from itertools import chain

_RUNS_KEPT, _LONGEST_KEPT = 60_000, 200


def blanking(kept: Callable[[int], bool]) -> bytes:
    """A table that turns other bytes into spaces. Splitting by it is several times faster than by a pattern."""
    return bytes(byte if kept(byte) else ord(" ") for byte in range(256))


class RunReader(dict[bytes, tuple[str, ...]]):
    """What `read` finds in each run of the bytes that are kept. A plain look-up is twice as fast as `lru_cache`."""

    def __init__(self, kept: Callable[[int], bool], read: Callable[[str], tuple[str, ...]]) -> None:
        self._table, self._read = blanking(kept), read

    def __missing__(self, run: bytes) -> tuple[str, ...]:
        found = self._read(run.decode())
        if len(self) > _RUNS_KEPT:
            self.clear()
        if len(run) <= _LONGEST_KEPT:
            self[run] = found
        return found

    def found_in(self, text: str) -> Iterator[str]:
        runs = text.encode(errors="replace").translate(self._table).split()
        return chain.from_iterable(filter(None, map(self.__getitem__, runs)))
