"""The knowledge base: a tenant's documents, searched by their words and, with an embedder, by their meaning."""

import builtins
import datetime
import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from trimtab.blocks import Document
from trimtab.errors import InputError, MissingExtraError, ModelError, NotFoundError
from trimtab.intake.documents import MAX_DOCUMENT_SIZE, UnreadableError, chunk, files_under, read_document
from trimtab.jsonio import compact, digest
from trimtab.llm.embeddings import Embedder, matrix_of
from trimtab.store.database import Database
from trimtab.store.documents import DocumentShelf, NewChunk, SourceRow
from trimtab.store.search import Shelf, storable
from trimtab.text.meaning import Floats
from trimtab.text.queries import index_terms

_FUSION_DEPTH = 20  # Matches by words that meaning may reorder.
_FAR_AHEAD = 8  # A sum of z-scores that only a chunk far ahead of the rest reaches.
_logger = logging.getLogger("trimtab")


class _Vectors(NamedTuple):
    version: int
    """Of the shelf, when they were read."""
    rows: Sequence[int]
    collections: Sequence[str]
    matrix: Floats


_loaded: WeakKeyDictionary[Embedder, dict[str, _Vectors]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class StoredDocument:
    """One document in the knowledge base."""

    source: str
    collection: str
    date: str
    version: str
    chunks: int


class Progress(NamedTuple):
    """What became of one file, and how many of a folder's files have been dealt with."""

    path: Path
    outcome: Literal["added", "skipped", "erased"]
    cause: str
    done: int
    total: int


class Knowledge:
    def __init__(
        self, database: Database, tenant: str, clock: Callable[[], float], embedder: Embedder | None = None
    ) -> None:
        self._database, self._clock = database, clock
        self._embedder = embedder
        self.shelf = digest(compact(["knowledge", tenant]))
        self._stored = DocumentShelf(database, self.shelf)

    def add(
        self,
        path_or_folder: str | os.PathLike[str],
        *,
        collection: str = "",
        date: str | datetime.date | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> builtins.list[StoredDocument]:
        """Add a file, or a folder's documents, under their full paths. Those that have left the folder are erased.

        `progress` is told of each file. Without it, each file that is skipped or erased is logged as a warning.
        """
        if not os.fspath(path_or_folder):
            raise InputError("The path of the documents is empty.")
        root, tell = Path(_full_path(os.fspath(path_or_folder))), progress or _log
        if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir raises where the reader would name the cause)
            stored = self._put(read_document(root), str(root), root.name, collection, date)
            tell(Progress(root, "added", "", 1, 1))
            return [stored]

        files, added, emptied, skipped = files_under(root), [], set(), []
        held = {Path(row.source): row for row in self._files_in(root)}
        for done, (path, cause) in enumerate(files.items(), 1):
            try:
                text = "" if cause else read_document(path)
            except (UnreadableError, MissingExtraError) as error:
                text, cause = "", error.cause if isinstance(error, UnreadableError) else str(error)
                cause += " Its earlier version stays." * (path in held)
            if text.removeprefix("\ufeff").strip():
                added.append(self._put(text, str(path), path.relative_to(root.parent).as_posix(), collection, date))
            elif not cause:
                cause = "it holds no text."
                emptied.add(path)
            skipped += [f" {path.name}: {cause}"] * bool(cause)
            tell(Progress(path, "skipped" if cause else "added", cause, done, len(files)))

        present = {Path(storable(str(path))) for path in files.keys() - emptied}
        if gone := [path for path in held if path not in present and present.isdisjoint(path.parents)]:
            self._stored.erase(held[path].id for path in gone)
        for path in gone:
            tell(Progress(path, "erased", "it is empty or no longer in the folder.", len(files), len(files)))
        if not added and not gone:
            raise InputError(f"{root} holds no documents that can be read.{''.join(skipped[:3])}")
        return added

    def add_text(
        self, text: str, *, source: str, collection: str = "", date: str | datetime.date | None = None
    ) -> StoredDocument:
        """Add plain text or Markdown, replacing the source's older version. The date defaults to today."""
        return self._put(text, source, "", collection, date)

    def _put(
        self, text: str, source: str, name: str, collection: str, date: str | datetime.date | None
    ) -> StoredDocument:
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
            name=storable(name),
        )
        if (old := self._stored.source(new.id)) and old == new._replace(
            name=name and (old.name or name),
            version=old.version,
            date=new.date if date else old.date,
            embedder=new.embedder or old.embedder,
        ):
            return _source(old)
        vectors = self._embedder.embed(pieces) if self._embedder else [None] * len(pieces)
        chunks = [
            NewChunk(piece, [*index_terms(piece), _collection_tag(collection)], vector)
            for piece, vector in zip(pieces, vectors, strict=True)
        ]
        return _source(self._stored.put(new, chunks, dated=bool(date)))

    def get(self, source: str | os.PathLike[str]) -> StoredDocument:
        """A document, given its source, the name that its chunks show, or any path to its file."""
        return _source(self._find(os.fspath(source)))

    def remove(self, source: str | os.PathLike[str]) -> int:
        """Erase the document that `get` finds, or those of a folder. Returns how many."""
        name = os.fspath(source)
        try:
            rows = [self._find(name)]
        except NotFoundError:
            if not name or not (rows := self._files_in(Path(_full_path(name)))):
                raise
        self._stored.erase(row.id for row in rows)
        return len(rows)

    def _find(self, name: str) -> SourceRow:
        stored, name = self._stored, storable(name)
        row = name and (
            stored.source(self._key(name)) or stored.named(name) or stored.source(self._key(_full_path(name)))
        )
        if not row:
            raise NotFoundError(f"The knowledge base has no document {name!r}.")
        return row

    def _files_in(self, folder: Path) -> builtins.list[SourceRow]:
        inside = storable(str(folder / "_"))[:-1]
        return [row for row in self._stored.sources() if row.name and row.source.startswith(inside)]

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
        scores = self._stored.search(query, depth, tags, stock)
        try:
            if self._embedder and (vectors := self._vectors(self._embedder, stock)):
                scores = _with_meaning(scores, self._embedder, vectors, query, collections)
        except ModelError as error:
            _logger.warning("Searching the knowledge base by words alone. %s", error)
        return self._documents(dict(islice(scores.items(), limit)))

    def _vectors(self, embedder: Embedder, shelf: Shelf) -> _Vectors | None:
        loaded = _loaded.setdefault(embedder, {})
        if shelf.id not in loaded or loaded[shelf.id].version != shelf.version:
            stored = self._stored.vectors(embedder.name)
            if missing := max(shelf.entries - len(stored), 0):
                _logger.warning("%d chunks have no vector from %s. Add their documents again.", missing, embedder.name)
            rows, collections, vectors = zip(*stored, strict=True) if stored else ((), (), ())
            loaded[shelf.id] = _Vectors(shelf.version, rows, collections, matrix_of(vectors))
        return loaded[shelf.id] if loaded[shelf.id].rows else None

    def _documents(self, scores: dict[int, float]) -> builtins.list[Document]:
        found = {
            row: Document(
                f"k{digest(of.id + text)[:8]}", text, of.name or of.source, of.date, str(of.version), scores[row]
            )
            for row, (text, of) in self._stored.chunks(scores).items()
        }
        return [found[row] for row in scores if row in found]

    def _key(self, source: str) -> str:
        return digest(self.shelf + storable(source))


def _with_meaning(
    by_words: dict[int, float], embedder: Embedder, vectors: _Vectors, query: str, collections: Sequence[str] | None
) -> dict[int, float]:
    """The chunks that match by words or by meaning, the best first, with scores from 0 to 1."""
    likeness = embedder.likeness(query, vectors.matrix)
    rows = list(dict.fromkeys([*vectors.rows, *by_words]))
    words = {at: by_words[row] for at, row in enumerate(rows) if row in by_words}
    near = (at for at in likeness.strong() if collections is None or vectors.collections[at] in collections)
    fused = likeness.fused(words, len(rows), among=[*words, *near])
    return {rows[at]: (1 + math.tanh(score / _FAR_AHEAD)) / 2 for at, score in fused.items()}


def _log(step: Progress) -> None:
    if step.cause:
        _logger.warning("%s %r: %s", step.outcome.capitalize(), str(step.path), step.cause)
    else:
        _logger.info("Added %r (%d of %d).", str(step.path), step.done, step.total)


def _source(row: SourceRow) -> StoredDocument:
    return StoredDocument(row.source, row.collection, row.date, str(row.version), row.chunks)


def _collection_tag(collection: str) -> str:
    return f"collection {collection}"


def _full_path(name: str) -> str:
    return os.path.realpath(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser rejects a source like "~notes")
