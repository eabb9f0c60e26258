"""Values that are worked out on first use."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class lazy(Generic[T]):
    """`cached_property` without its lock, which before Python 3.12 lets one huge result stall all other threads."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = instance.__dict__[self._make.__name__] = self._make(instance)
        return value


def remembering(read: Callable[[str], T], most: int) -> Callable[[str], T]:
    """A function that remembers up to `most` answers. It knows a text by its hash, and so keeps none alive."""
    known: dict[int, T] = {}

    def answer(text: str) -> T:
        # Python hashes a string's bytes, and those of one Chinese character are also those of two letters.
        if (found := known.get(key := hash(text) ^ len(text))) is None:
            if len(known) >= most:
                known.clear()
            found = known[key] = read(text)
        return found

    return answer


class _Uncompiled:
    def __init__(self, source: str) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        value = self.__dict__[name] = getattr(re.compile(self._source), name)
        return value


def lazy_pattern(source: str) -> re.Pattern[str]:
    """A regular expression that costs nothing at import."""
    return cast("re.Pattern[str]", _Uncompiled(source))
