"""Turning text into vectors with the configured model, and comparing a query with them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from trimtab.errors import ConfigError, ModelError, needs_extra
from trimtab.jsonio import mend
from trimtab.llm.endpoint import Endpoint, ModelRefusalError
from trimtab.llm.local_model import local_model
from trimtab.text.meaning import Floats, Likeness
from trimtab.text.queries import gist

# Texts a request, until a server refuses that many. DashScope takes 10.
_BATCH = 32
_TIMEOUT_SECONDS = 60
_QUERY_TIMEOUT_SECONDS = 5
# Models differ in how alike they find unrelated texts, from about 0 to 0.75. These measure it in each language.
_UNRELATED = (
    "The heron stood in the shallows until dusk.",
    "Basalt forms when lava cools quickly.",
    "The second violins came in a bar late.",
    "山谷里的雾到中午才散去。",
    "熔岩快速冷却后会形成玄武岩。",
    "第二小提琴晚了一个小节才进来。",
)
# How far from unrelated towards identical a relevant text lies.
_RELEVANT = 0.3

EmbedderSource: TypeAlias = Callable[[list[str]], Sequence[Sequence[float]]] | Endpoint | str | os.PathLike[str]


class Embedder:
    def __init__(self, source: EmbedderSource) -> None:
        self._source: Callable[[list[str]], Sequence[Sequence[float]]] | Endpoint
        if isinstance(source, str | os.PathLike):
            # A hub name and a folder of that name are one model, wherever the folder is.
            self._source, self.name = local_model(source), Path(source).resolve().name
        elif isinstance(source, Endpoint):
            self._source, self.name = source, source.model
        elif callable(source):
            self._source, self.name = source, getattr(source, "__name__", type(source).__name__)
        else:
            kinds = "a model's hub name, a folder, a callable or an Endpoint"
            raise ConfigError(f"An embedder is {kinds}, not a {type(source).__name__}.")
        with needs_extra("embeddings"):
            import numpy  # noqa: F401
        self._batch = _BATCH
        self._unrelated: Floats | None = None

    def likeness(self, query: str, vectors: Floats) -> Likeness:
        """`vectors` has one in each row, or NaN where it is missing."""
        import numpy as np

        if self._unrelated is None:
            self._unrelated = matrix_of(self.embed(_UNRELATED, _QUERY_TIMEOUT_SECONDS))
        (vector,) = matrix_of(self.embed([mend(gist(query))], _QUERY_TIMEOUT_SECONDS))
        if not len(vector) == vectors.shape[1] == self._unrelated.shape[1]:
            raise ModelError(f"The embedder ({self.name}) returns vectors of different lengths.")
        floor = float(np.median((self._unrelated @ vector).reshape(2, -1), axis=1).max())
        return Likeness(vectors @ vector, floor + _RELEVANT * (1 - floor) + 1e-4)

    def embed(self, texts: Sequence[str], timeout: float = _TIMEOUT_SECONDS) -> list[bytes]:
        """A unit vector of little-endian float32 for each text."""
        import numpy as np

        vectors: list[Sequence[float]] = []
        try:
            done, size = 0, self._batch
            while batch := list(texts[done : done + size]):
                try:
                    vectors.extend(self._call(batch, timeout))
                    done += len(batch)
                except ModelRefusalError:
                    if not (size := len(batch) // 2):
                        raise
            self._batch = size
            matrix = np.array(vectors, dtype="<f4")
        except Exception as error:  # The user's own callable may raise anything.
            raise ModelError(f"The embedder ({self.name}) failed: {error}") from error
        if matrix.ndim != 2 or len(matrix) != len(texts) or not matrix.size or not np.isfinite(matrix).all():
            raise ModelError(f"The embedder ({self.name}) did not return one vector of numbers for each text.")
        matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
        return [row.tobytes() for row in matrix]

    def _call(self, texts: list[str], timeout: float) -> Sequence[Sequence[float]]:
        if callable(self._source):
            return self._source(texts)
        reply = self._source.post("embeddings", {"model": self._source.model, "input": texts}, timeout)
        return [item["embedding"] for item in sorted(reply["data"], key=lambda item: item.get("index", 0))]


def matrix_of(vectors: Sequence[bytes]) -> Floats:
    import numpy as np

    if len(set(map(len, vectors))) > 1:
        raise ModelError("The embedder returns vectors of different lengths.")
    return np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1 if vectors else 0)
