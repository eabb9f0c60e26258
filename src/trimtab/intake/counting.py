"""Offline token counts, and their correction from the usage that a provider reports."""

import os
import sys
from collections.abc import Callable, Sized
from dataclasses import dataclass
from math import ceil, floor
from pathlib import Path
from typing import Any, Self, TypeAlias

import toktok

from trimtab.errors import ConfigError, needs_extra
from trimtab.jsonio import as_text, mend
from trimtab.lazy import remembering
from trimtab.messages import Message

Count: TypeAlias = Callable[[str], int]
TokenizerSource: TypeAlias = str | os.PathLike[str] | Callable[[str], int | Sized] | None

BUNDLED = ("o200k_base", "o200k_harmony", "cl100k_base", "qwen3.5")
PER_MESSAGE, PER_CALL, PER_REQUEST = 4, 3, 3
_SCALES = (0.75, 2.5)
_COUNTS_KEPT = 40_000


def load_tokenizer(source: TokenizerSource) -> Count:
    """A counter from a bundled vocabulary's name, a tokenizer.json, or a callable giving a count or tokens."""
    # Each compaction weighs much the same passages as the last.
    return remembering(_counter(source), _COUNTS_KEPT)


def _counter(source: TokenizerSource) -> Count:
    if callable(source):
        return lambda text: len(tokens) if isinstance(tokens := source(text), Sized) else int(tokens)
    if source is None or source in BUNDLED:
        # `batch_count` costs 20 microseconds of set-up. `truncate` gives the same count at once, and cuts nothing here.
        name = str(source or BUNDLED[0])
        return lambda text: int(toktok.truncate(text, sys.maxsize, name)[1])
    path = Path(source).expanduser()
    if not path.is_file():
        raise ConfigError(f"The tokenizer {source} is neither a tokenizer.json nor one of {', '.join(BUNDLED)}.")
    with needs_extra("tokenizers"):
        from tokenizers import Tokenizer
    try:
        tokenizer: Any = Tokenizer.from_file(str(path))
        compiled = tokenizer.compile() if hasattr(tokenizer, "compile") else None
    except Exception as error:  # The library raises nothing more specific.
        raise ConfigError(f"Cannot read the tokenizer {source}: {error}") from None
    if compiled is not None:
        return lambda text: len(compiled.encode(text, add_special_tokens=False, padding=None, truncation=None))
    # Before version 1, which transformers and litellm still require.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


def message_tokens(message: Message, count: Count) -> int:
    total = PER_MESSAGE + message.opaque_tokens + count(message.text) + sum(map(count, message.fixed))
    for call in message.calls:
        total += PER_CALL + count(call.name) + count(call.arguments)
    for index, result in enumerate(message.results):
        total += count(result.text) + (PER_CALL if index else 0)
    return total


def value_tokens(value: Any, count: Count) -> int:
    """A string, or any other JSON value in its compact form."""
    return count(mend(as_text(value)))


@dataclass(frozen=True, slots=True)
class Calibration:
    """The provider's count as `scale` times ours plus `offset`, and what its refusals have taught."""

    model: str | None = None
    scale: float = 1.0
    offset: int = 0
    window: int | None = None
    """The limit that an overflow error stated."""
    ceiling: int | None = None
    """In our own tokens: below the last request that overflowed."""
    max_bytes: int | None = None

    def theirs(self, ours: int) -> int:
        return ceil(ours * self.scale) + self.offset

    def ours(self, theirs: int) -> int:
        return floor((theirs - self.offset) / self.scale)

    def observing(self, ours: int, theirs: int) -> Self:
        """Corrected by the latest figure alone, since each describes one whole request."""
        scale = min(max(theirs / ours, _SCALES[0]), _SCALES[1])
        offset = max(theirs - ceil(ours * scale), 0)
        return type(self)(self.model, scale, offset, self.window, self.ceiling, self.max_bytes)
