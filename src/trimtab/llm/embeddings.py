"""Turning text into vectors with the configured model, and finding the vectors near a query's."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from trimtab.errors import ConfigError, ModelError, needs_extra
from trimtab.llm.endpoint import Endpoint, ModelRefusalError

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

EmbedderSource: TypeAlias = Callable[[list[str]], Sequence[Sequence[float]]] | Endpoint


class Embedder:
    def __init__(self, source: EmbedderSource) -> None:
        with needs_extra("embeddings"):
            import numpy  # noqa: F401
        self._source, self._batch = source, _BATCH
        if callable(source):
            self.name: str = getattr(source, "__name__", type(source).__name__)
        elif isinstance(source, Endpoint):
            self.name = source.model
        else:
            raise ConfigError(f"An embedder is a callable or an Endpoint, not a {type(source).__name__}.")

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


class VectorIndex:
    """Vectors in memory, searched exhaustively. Each has an entry's number and a group."""

    def __init__(self, embedder: Embedder, rows: Sequence[tuple[int, str, bytes]]) -> None:
        import numpy as np

        unrelated = embedder.embed(_UNRELATED, _QUERY_TIMEOUT_SECONDS)
        self._entries, groups, vectors = zip(*rows, strict=True)
        if {len(vector) for vector in vectors} != {len(unrelated[0])}:
            raise ConfigError("Another model embedded these documents. Remove them and add them again.")
        self._groups = np.array(groups)
        self._matrix = np.frombuffer(b"".join([*vectors, *unrelated]), "<f4").reshape(len(rows) + len(unrelated), -1)

    def nearest(self, embedder: Embedder, query: str, limit: int, groups: Collection[str] | None) -> list[int]:
        """The relevant entries, best first."""
        import numpy as np

        vector = np.frombuffer(embedder.embed([query], _QUERY_TIMEOUT_SECONDS)[0], "<f4")
        if len(vector) != self._matrix.shape[1]:
            raise ModelError(f"The embedder ({embedder.name}) returns vectors of different lengths.")
        likeness, unrelated = np.split(self._matrix @ vector, [len(self._entries)])
        floor = float(np.median(unrelated.reshape(2, -1), axis=1).max())
        relevant = likeness > floor + _RELEVANT * (1 - floor) + 1e-4
        if groups is not None:
            relevant &= np.isin(self._groups, list(groups))
        found = np.flatnonzero(relevant)
        return [self._entries[at] for at in found[np.argsort(-likeness[found], kind="stable")[:limit]]]
