"""The knowledge base: a tenant's documents, searched by their words and, with an embedder, by their meaning."""

import builtins
import datetime
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from trimtab.blocks import Document
from trimtab.errors import InputError, ModelError, NotFoundError
from trimtab.intake.documents import MAX_DOCUMENT_SIZE, chunk, document_paths, read_document
from trimtab.jsonio import compact, digest
from trimtab.llm.embeddings import Embedder, EmbedderSource, VectorIndex
from trimtab.store.database import Database
from trimtab.store.documents import DocumentShelf, NewChunk, SourceRow
from trimtab.store.search import Shelf, storable
from trimtab.text.queries import gist, index_terms, query_terms

# Reciprocal rank fusion: how far down each ranking is read, and the method's customary constant.
_FUSION_DEPTH = 20
_FUSION_DAMPING = 60
_logger = logging.getLogger("trimtab")
# By database, then by shelf and embedder: the shelf's version, and its vectors at that version.
_loaded: WeakKeyDictionary[Database, dict[tuple[str, str], tuple[int, VectorIndex | None]]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class StoredDocument:
    """One document in the knowledge base."""

    source: str
    collection: str
    date: str
    version: str
    chunks: int


class Knowledge:
    def __init__(
        self, database: Database, tenant: str, clock: Callable[[], float], embedder: EmbedderSource | None = None
    ) -> None:
        self._database, self._clock = database, clock
        self._embedder = None if embedder is None else Embedder(embedder)
        self.shelf = digest(compact(["knowledge", tenant]))
        self._stored = DocumentShelf(database, self.shelf)

    def add(
        self, path_or_folder: str | os.PathLike[str], *, collection: str = "", date: str | datetime.date | None = None
    ) -> builtins.list[StoredDocument]:
        """Add a file, or a folder's documents, under their full paths. If one cannot be read, none is added."""
        if not os.fspath(path_or_folder):
            raise InputError("The path of the documents is empty.")
        root = Path(path_or_folder).expanduser().resolve()
        texts = {path: read_document(path) for path in document_paths(root)}
        return [
            self.add_text(text, source=str(path), collection=collection, date=date)
            for path, text in texts.items()
            if text.strip() or path == root
        ]

    def add_text(
        self, text: str, *, source: str, collection: str = "", date: str | datetime.date | None = None
    ) -> StoredDocument:
        """Add plain text or Markdown, replacing the source's older version. The date defaults to today."""
        if not all(isinstance(value, str) for value in (text, source, collection)) or not source:
            raise InputError("A document needs a source, and its text, source and collection are strings.")
        if len(text) > MAX_DOCUMENT_SIZE:
            raise InputError(f"{source} is longer than {MAX_DOCUMENT_SIZE:,} characters.")
        if not (pieces := chunk(storable(text))):
            raise InputError(f"{source} holds no text.")
        today = datetime.datetime.fromtimestamp(self._clock(), datetime.UTC).date()
        new = SourceRow(
            id=self._key(source),
            source=storable(source),
            collection=storable(collection),
            date=storable(str(date or today)),
            version=1,
            digest=digest(compact(pieces)),
            chunks=len(pieces),
            embedder=self._embedder.name if self._embedder else "",
        )
        if (old := self._stored.source(new.id)) and old == new._replace(
            version=old.version, date=new.date if date else old.date, embedder=new.embedder or old.embedder
        ):
            return _source(old)
        vectors = self._embedder.embed(pieces) if self._embedder else [None] * len(pieces)
        chunks = [
            NewChunk(piece, [*index_terms(piece), _collection_tag(collection)], vector)
            for piece, vector in zip(pieces, vectors, strict=True)
        ]
        return _source(self._stored.put(new, chunks, dated=bool(date)))

    def remove(self, source: str | os.PathLike[str]) -> None:
        """Erase a document, given its source or any path to its file."""
        name = storable(os.fspath(source))
        if not self._stored.erase_first(map(self._key, (name, _full_path(name)))):
            raise NotFoundError(f"The knowledge base has no document {name!r}.")

    def list(self) -> builtins.list[StoredDocument]:
        return sorted(map(_source, self._stored.sources()), key=lambda document: document.source)

    def search(
        self, query: str, *, limit: int = 4, collections: Sequence[str] | None = None
    ) -> builtins.list[Document]:
        """The relevant chunks, best first: from the named collections, or from all."""
        collections = [collections] if isinstance(collections, str) else collections
        if limit < 1 or not query.strip() or (collections is not None and not collections):
            return []
        if not (stock := self._stored.stock()):
            return []
        tags = [_collection_tag(name) for name in collections or ()]
        depth = max(limit, _FUSION_DEPTH) if self._embedder else limit
        scores = self._stored.search(query_terms(query), depth, tags, stock)
        if not self._embedder:
            return self._documents(scores)
        fused: dict[int, float] = defaultdict(float)
        for ranking in (scores, self._nearest(self._embedder, stock, query, depth, collections)):
            for rank, row in enumerate(ranking):
                fused[row] += _FUSION_DAMPING / (_FUSION_DAMPING + rank) / 2
        return self._documents(dict(sorted(fused.items(), key=lambda item: -item[1])[:limit]))

    def _nearest(
        self, embedder: Embedder, shelf: Shelf, query: str, limit: int, collections: Sequence[str] | None
    ) -> builtins.list[int]:
        loaded = _loaded.setdefault(self._database, {})
        version, vectors = loaded.get((shelf.id, embedder.name), (None, None))
        try:
            if version != shelf.version:
                vectors = self._load_vectors(embedder, shelf)
                loaded[shelf.id, embedder.name] = shelf.version, vectors
            return vectors.nearest(embedder, storable(gist(query)), limit, collections) if vectors else []
        except ModelError as error:
            _logger.warning("Searching the knowledge base by words alone. %s", error)
            return []

    def _load_vectors(self, embedder: Embedder, shelf: Shelf) -> VectorIndex | None:
        rows = self._stored.vectors(embedder.name)
        if missing := max(shelf.entries - len(rows), 0):
            _logger.warning("%d chunks have no vector from %s. Add their documents again.", missing, embedder.name)
        return VectorIndex(embedder, rows) if rows else None

    def _documents(self, scores: dict[int, float]) -> builtins.list[Document]:
        found = {
            row: Document(f"k{digest(of.id + text)[:8]}", text, of.source, of.date, str(of.version), scores[row])
            for row, (text, of) in self._stored.chunks(scores).items()
        }
        return [found[row] for row in scores if row in found]

    def _key(self, source: str) -> str:
        return digest(self.shelf + storable(source))


def _source(row: SourceRow) -> StoredDocument:
    return StoredDocument(row.source, row.collection, row.date, str(row.version), row.chunks)


def _collection_tag(collection: str) -> str:
    return f"collection {collection}"


def _full_path(name: str) -> str:
    return os.path.realpath(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser rejects a source like "~notes")
