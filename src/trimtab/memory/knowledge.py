"""The knowledge base: a tenant's documents, searched by their words and, with an embedder, by their meaning."""

import builtins
import datetime
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Row, bindparam, delete, insert, select

from trimtab.blocks import Document
from trimtab.errors import InputError, ModelError, NotFoundError
from trimtab.intake.documents import MAX_DOCUMENT_SIZE, chunk, document_paths, read_document
from trimtab.jsonio import compact, digest
from trimtab.llm.embeddings import Embedder, EmbedderSource, VectorIndex
from trimtab.store.database import Database
from trimtab.store.log import batches
from trimtab.store.search import SearchIndex, Shelf, lock, stocked, storable
from trimtab.store.search_schema import chunk_tokens, chunks, sources
from trimtab.text.queries import gist, index_terms, query_terms

_FUSION_DEPTH = 20
_FUSION_DAMPING = 60
_READ_CHUNKS = (
    select(chunks.c.row, chunks.c.text, sources)
    .join(sources, sources.c.id == chunks.c.source)
    .where(chunks.c.row.in_(bindparam("rows", expanding=True)))
)
_index = SearchIndex(chunk_tokens)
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
        key = self._key(source)
        wanted: dict[str, Any] = {"collection": storable(collection), "digest": digest(compact(pieces))}
        wanted |= {"date": storable(str(date))} if date else {}
        wanted |= {"embedder": self._embedder.name} if self._embedder else {}
        stored = select(sources).where(sources.c.id == key)
        with self._database.read() as connection:
            old = connection.execute(stored).first()
        if old and wanted.items() <= old._asdict().items():
            return _source(old)

        vectors = self._embedder.embed(pieces) if self._embedder else [None] * len(pieces)
        terms = [[*index_terms(piece), _collection_tag(collection)] for piece in pieces]
        with self._database.write() as connection:
            lock(connection, self.shelf)
            today = datetime.datetime.fromtimestamp(self._clock(), datetime.UTC).date().isoformat()
            values = {"id": key, "shelf": self.shelf, "source": storable(source), "chunks": len(pieces)}
            values |= {"date": today, "version": 1, "embedder": ""}
            if old := self._delete(connection, key):
                same = old.digest == wanted["digest"]
                values |= {"date": old.date, "version": old.version} if same else {"version": old.version + 1}
            added = connection.execute(insert(sources).returning(sources), values | wanted).one()
            new = [
                {"source": key, "text": text, "vector": vector} for text, vector in zip(pieces, vectors, strict=True)
            ]
            inserted = connection.execute(insert(chunks).returning(chunks.c.text, chunks.c.row), new)
            rows: dict[str, int] = dict(inserted.all())
            _index.add(connection, self.shelf, {rows[text]: held for text, held in zip(pieces, terms, strict=True)})
        return _source(added)

    def remove(self, source: str | os.PathLike[str]) -> None:
        """Erase a document, given its source or any path to its file."""
        name = storable(os.fspath(source))
        with self._database.write() as connection:
            lock(connection, self.shelf)
            if not any(self._delete(connection, self._key(known)) for known in (name, _full_path(name))):
                raise NotFoundError(f"The knowledge base has no document {name!r}.")
            _index.purge(connection)
        self._database.scrub()

    def list(self) -> builtins.list[StoredDocument]:
        with self._database.read() as connection:
            rows = connection.execute(select(sources).where(sources.c.shelf == self.shelf)).all()
        return sorted(map(_source, rows), key=lambda document: document.source)

    def search(
        self, query: str, *, limit: int = 4, collections: Sequence[str] | None = None
    ) -> builtins.list[Document]:
        """The relevant chunks, best first: from the named collections, or from all."""
        collections = [collections] if isinstance(collections, str) else collections
        if limit < 1 or not query.strip() or (collections is not None and not collections):
            return []
        with self._database.read() as connection:
            if not (filled := stocked(connection, self.shelf)):
                return []
            tags = [_collection_tag(name) for name in collections or ()]
            depth = max(limit, _FUSION_DEPTH) if self._embedder else limit
            hits = _index.search(connection, filled[0], query_terms(query), depth, tags=tags)
            scores = {hit.entry: hit.score for hit in hits}
            if not self._embedder:
                return self._documents(connection, scores)
        fused: dict[int, float] = defaultdict(float)
        for ranking in (scores, self._nearest(self._embedder, filled[0], query, depth, collections)):
            for rank, row in enumerate(ranking):
                fused[row] += _FUSION_DAMPING / (_FUSION_DAMPING + rank) / 2
        with self._database.read() as connection:
            return self._documents(connection, dict(sorted(fused.items(), key=lambda item: -item[1])[:limit]))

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
        query = (
            select(chunks.c.row, sources.c.collection, chunks.c.vector)
            .join(sources, sources.c.id == chunks.c.source)
            .where(sources.c.shelf == shelf.id, sources.c.embedder == embedder.name)
        )
        with self._database.read() as connection:
            rows = [(row, collection, vector) for row, collection, vector in connection.execute(query)]
        if missing := max(shelf.entries - len(rows), 0):
            _logger.warning("%d chunks have no vector from %s. Add their documents again.", missing, embedder.name)
        return VectorIndex(embedder, rows) if rows else None

    def _documents(self, connection: Connection, scores: dict[int, float]) -> builtins.list[Document]:
        found = {
            row.row: Document(
                f"k{digest(row.id + row.text)[:8]}", row.text, row.source, row.date, str(row.version), scores[row.row]
            )
            for batch in batches(scores)
            for row in connection.execute(_READ_CHUNKS, {"rows": batch})
            if row.shelf == self.shelf
        }
        return [found[row] for row in scores if row in found]

    def _delete(self, connection: Connection, key: str) -> Row[Any] | None:
        rows = connection.scalars(delete(chunks).where(chunks.c.source == key).returning(chunks.c.row)).all()
        _index.remove(connection, rows)
        return connection.execute(delete(sources).where(sources.c.id == key).returning(sources)).first()

    def _key(self, source: str) -> str:
        return digest(self.shelf + storable(source))


def _source(row: Row[Any]) -> StoredDocument:
    return StoredDocument(row.source, row.collection, row.date, str(row.version), row.chunks)


def _collection_tag(collection: str) -> str:
    return f"collection {collection}"


def _full_path(name: str) -> str:
    return os.path.realpath(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser rejects a source like "~notes")
