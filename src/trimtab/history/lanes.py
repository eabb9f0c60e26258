"""Vector arithmetic without NumPy: one of Python's integers holds a whole vector, in a lane of 32 bits for each number.

Adding two such integers adds the vectors, and multiplying one by a number scales it.
"""

from collections.abc import Iterable
from struct import Struct


class Lanes:
    def __init__(self, count: int) -> None:
        self._layout = Struct(f"<{count}i")
        # With these added, no lane is negative, so none borrows from the next.
        self._signs = int.from_bytes(b"\0\0\0\x80" * count, "little")

    def pack(self, numbers: Iterable[int]) -> int:
        return (int.from_bytes(self._layout.pack(*numbers), "little") ^ self._signs) - self._signs

    def unpack(self, packed: int) -> tuple[int, ...]:
        return self._layout.unpack(((packed + self._signs) ^ self._signs).to_bytes(self._layout.size, "little"))

    def greatest(self, vectors: Iterable[int]) -> int:
        """In each lane the greatest of their numbers, or 0 if that is more."""
        found, signs = 0, self._signs
        for vector in vectors:
            excess = vector - found + signs
            gains = excess & signs
            found += excess & (gains - (gains >> 31))
        return found
