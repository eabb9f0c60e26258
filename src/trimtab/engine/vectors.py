"""The vectors of conversations and tools: made in the background, stored, and waited for only by a search."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from trimtab.engine.workers import Workers
from trimtab.errors import ModelError, StoreError
from trimtab.jsonio import compact, digest
from trimtab.llm.embeddings import Embedder, matrix_of
from trimtab.store.database import Database
from trimtab.store.log import ConversationRow, Log
from trimtab.store.vectors import read_vectors, write_vectors
from trimtab.text.meaning import Floats, Likeness, Texts
from trimtab.text.redaction import Redact, safe_text

logger = logging.getLogger("trimtab")
WAIT_SECONDS = 5.0
"""How long one search waits for vectors that are not there yet."""
_STEP = 32  # Texts embedded between looks at the clock, and stored at once.


class _Embedded:
    """Threads may work on it at once: at worst two of them make the same vector."""

    def __init__(self) -> None:
        self.vectors: dict[int, bytes] = {}
        self.unsaved: dict[str, bytes] = {}
        self.matrix: Floats | None = None
        """Of the first texts, for as far as none is missing."""
        self.settled = 0
        """The texts before this have their vectors."""
        self.queued = False


class Vectors:
    def __init__(self, embedder: Embedder, database: Database, redact: Redact | None) -> None:
        self.embedder, self._database, self._redact = embedder, database, redact
        self._worker, self._closing = Workers("trimtab-vectors", 1), False

    def likeness(self, texts: Texts, end: int, query: str, warnings: list[str]) -> Likeness | None:
        """Missing vectors are made here, from the newest back, while the background works forwards."""
        state, deadline = self._state(texts), time.monotonic() + WAIT_SECONDS
        try:
            missing = self._unstored(texts, end)
            while (batch := _next(state, missing[::-1])) and (left := deadline - time.monotonic()) > 0:
                self._make(texts, batch, left)
            if late := sum(at not in state.vectors for at in missing):
                warnings.append(f"{late:,} texts have no vector yet, and were searched by words alone.")
            matrix = _matrix(state, end, complete=not late)
            return None if matrix is None else self.embedder.likeness(safe_text(query, self._redact), matrix)
        except ModelError as error:
            warnings.append(f"Searching by words alone. {error}")
            logger.warning(warnings[-1])
            return None

    def prepare(self, texts: Texts, owner: ConversationRow) -> None:
        """Have the missing vectors made and stored, without waiting."""
        state = self._state(texts)
        if (state.settled < len(texts.texts) or state.unsaved) and not state.queued:
            state.queued = True
            self._worker.start(self._catch_up, texts, owner)

    def share_out(self, texts: Texts, conversations: Sequence[str]) -> None:
        """Have the vectors that a search made stored, each under the conversation that its text is from."""
        state = self._state(texts)
        if made := {key: state.unsaved.pop(key) for key in list(state.unsaved)}:
            self._worker.start(self._share_out, made, list(zip(texts.texts, conversations, strict=False)))

    def _share_out(self, made: dict[str, bytes], origins: list[tuple[str, str]]) -> None:
        shares: dict[str, dict[str, bytes]] = {}
        for text, conversation in origins:
            if (key := self._key(text)) in made:
                shares.setdefault(conversation, {})[key] = made[key]
        with suppress(StoreError):
            for conversation, share in shares.items():
                if owner := Log(self._database).conversation(conversation):
                    write_vectors(self._database, owner, share)

    def close(self) -> None:
        """What has been made is stored. The rest is made when it is next wanted."""
        self._closing = True
        self._worker.shutdown()

    def _catch_up(self, texts: Texts, owner: ConversationRow) -> None:
        state, end = self._state(texts), len(texts.texts)
        state.queued = False
        # A search meets the same failure, and reports it.
        with suppress(ModelError, StoreError):
            missing = self._unstored(texts, end)
            while self._save(state, owner) and (batch := _next(state, missing)):
                if self._closing or not threading.main_thread().is_alive():
                    return
                self._make(texts, batch, WAIT_SECONDS * _STEP)
            if all(at in state.vectors for at in missing):
                state.settled = end

    def _save(self, state: _Embedded, owner: ConversationRow) -> bool:
        """False if the conversation is gone."""
        made = {key: state.unsaved.pop(key) for key in list(state.unsaved)}
        return not made or write_vectors(self._database, owner, made)

    def _unstored(self, texts: Texts, end: int) -> list[int]:
        """Read what the store has, and return the positions that still lack a vector."""
        state = self._state(texts)
        keys = {
            at: self._key(texts.texts[at])
            for at in range(state.settled, end)
            if texts.texts[at] and at not in state.vectors
        }
        stored = read_vectors(self._database, set(keys.values())) if keys else {}
        state.vectors.update({at: stored[key] for at, key in keys.items() if key in stored})
        return [at for at in keys if at not in state.vectors]

    def _make(self, texts: Texts, batch: Sequence[int], timeout: float) -> None:
        state, made = (
            self._state(texts),
            self.embedder.embed([safe_text(texts.texts[at], self._redact) for at in batch], timeout),
        )
        for at, vector in zip(batch, made, strict=True):
            state.vectors[at] = state.unsaved[self._key(texts.texts[at])] = vector

    def _key(self, text: str) -> str:
        return digest(compact([self.embedder.name, safe_text(text, self._redact)]))

    def _state(self, texts: Texts) -> _Embedded:
        state: _Embedded = texts.embedded.get(self) or texts.embedded.setdefault(self, _Embedded())
        return state


def _next(state: _Embedded, missing: Sequence[int]) -> list[int]:
    return list(islice((at for at in missing if at not in state.vectors), _STEP))


def _matrix(state: _Embedded, end: int, complete: bool) -> "Floats | None":
    """A row for each text before `end`, of NaN where it has no vector. None if no text has one."""
    import numpy as np

    known = state.matrix
    start = 0 if known is None else len(known)
    if start >= end or not state.vectors:
        return None if known is None else known[:end]
    blank = np.full(len(next(iter(list(state.vectors.values())))) // 4, np.nan, "<f4").tobytes()
    rows = matrix_of([state.vectors.get(at, blank) for at in range(start, end)])
    matrix = rows if known is None else np.concatenate([known, rows])
    if complete:
        state.matrix = matrix
    return matrix
