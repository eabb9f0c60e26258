"""Reading and writing one shelf of the knowledge base."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from trimtab.store.database import Database
from trimtab.store.file_names import free_name
from trimtab.store.log import batches
from trimtab.store.search import FREQUENCIES, SearchIndex, Shelf, lock, stocked, token
from trimtab.store.search_schema import chunk_tokens, chunks, sources
from trimtab.text.queries import query_terms
from trimtab.text.questions import Question


class SourceRow(NamedTuple):
    id: str
    source: str
    collection: str
    date: str
    version: int
    digest: str
    chunks: int
    embedder: str
    name: str
    """What the model is shown in place of a file's path, or empty for a text whose source was given."""


class NewChunk(NamedTuple):
    text: str
    terms: Sequence[str]
    vector: bytes | None


_COLUMNS = [sources.c[name] for name in SourceRow._fields]
_READ_CHUNKS = (
    select(chunks.c.row, chunks.c.text, sources.c.shelf, *_COLUMNS)
    .join(sources, sources.c.id == chunks.c.source)
    .where(chunks.c.row.in_(bindparam("rows", expanding=True)))
)
_READ_TOKENS = select(chunk_tokens.c.entry, chunk_tokens.c.tokens).where(
    chunk_tokens.c.entry.in_(bindparam("rows", expanding=True))
)
_SPARE = 8  # Matches beyond those wanted, to stand in for any that the gate refuses.
_NAMED = select(sources.c.id).where(sources.c.shelf == bindparam("shelf"), sources.c.name == bindparam("name"))
_index = SearchIndex(chunk_tokens)


@dataclass(frozen=True, slots=True)
class DocumentShelf:
    database: Database
    id: str

    def source(self, key: str) -> SourceRow | None:
        return next(iter(self._sources(sources.c.id == key)), None)

    def named(self, name: str) -> SourceRow | None:
        return next(iter(self._sources((sources.c.shelf == self.id) & (sources.c.name == name))), None)

    def sources(self) -> list[SourceRow]:
        return self._sources(sources.c.shelf == self.id)

    def put(self, source: SourceRow, pieces: Sequence[NewChunk], *, dated: bool) -> SourceRow:
        """Replace the source's chunks. An unchanged text keeps its version, and its date unless one was given."""
        with self.database.write() as connection:
            lock(connection, self.id)
            if (old := _delete(connection, source.id)) and old.digest == source.digest:
                source = source._replace(version=old.version, date=source.date if dated else old.date)
            elif old:
                source = source._replace(version=old.version + 1)
            if source.name:
                source = source._replace(name=(old and old.name) or self._free_name(connection, source.name))
            connection.execute(insert(sources), {**source._asdict(), "shelf": self.id})
            new = [{"source": source.id, "text": piece.text, "vector": piece.vector} for piece in pieces]
            inserted = connection.execute(insert(chunks).returning(chunks.c.text, chunks.c.row), new)
            rows: dict[str, int] = dict(inserted.all())
            _index.add(connection, self.id, {rows[piece.text]: piece.terms for piece in pieces})
        return source

    def _free_name(self, connection: Connection, name: str) -> str:
        return free_name(name, lambda new: connection.scalar(_NAMED, {"shelf": self.id, "name": new}) is not None)

    def erase(self, keys: Iterable[str]) -> None:
        with self.database.write() as connection:
            lock(connection, self.id)
            for key in keys:
                _delete(connection, key)
            _index.purge(connection)
        self.database.scrub()

    def search(self, query: str, limit: int, tags: Sequence[str], shelf: Shelf) -> dict[int, float]:
        """The scores of the relevant chunks by row, best first."""
        sought = query_terms(query)
        terms = {token(self.id, term): term for term in sought}
        with self.database.read() as connection:
            if not (hits := _index.search(connection, shelf, sought, limit + _SPARE, tags=tags)):
                return {}
            counts = connection.execute(FREQUENCIES, {"tokens": list(terms)})
            question = Question(query, {terms[key]: count for key, count in counts}, shelf.entries)
            reads = (connection.execute(_READ_TOKENS, {"rows": batch}) for batch in batches(hit.entry for hit in hits))
            held = {row: tokens for read in reads for row, tokens in read}
        relevant = (hit for hit in hits if question.is_answered_by([*map(terms.get, held.get(hit.entry, "").split())]))
        return {hit.entry: hit.score for hit in islice(relevant, limit)}

    def stock(self) -> Shelf | None:
        """The shelf's size and version, or None if it is empty."""
        with self.database.read() as connection:
            return next(iter(stocked(connection, self.id)), None)

    def chunks(self, rows: Iterable[int]) -> dict[int, tuple[str, SourceRow]]:
        with self.database.read() as connection:
            return {
                row: (text, SourceRow._make(source))
                for batch in batches(rows)
                for row, text, shelf, *source in connection.execute(_READ_CHUNKS, {"rows": batch})
                if shelf == self.id
            }

    def vectors(self, embedder: str) -> list[tuple[int, str, bytes]]:
        """The row, collection and vector of each chunk that this model embedded."""
        query = (
            select(chunks.c.row, sources.c.collection, chunks.c.vector)
            .join(sources, sources.c.id == chunks.c.source)
            .where(sources.c.shelf == self.id, sources.c.embedder == embedder)
        )
        with self.database.read() as connection:
            return [(row, collection, vector) for row, collection, vector in connection.execute(query)]

    def _sources(self, condition: Any) -> list[SourceRow]:
        with self.database.read() as connection:
            return list(map(SourceRow._make, connection.execute(select(*_COLUMNS).where(condition))))


def _delete(connection: Connection, key: str) -> SourceRow | None:
    rows = connection.scalars(delete(chunks).where(chunks.c.source == key).returning(chunks.c.row)).all()
    _index.remove(connection, rows)
    old = connection.execute(delete(sources).where(sources.c.id == key).returning(*_COLUMNS)).first()
    return SourceRow._make(old) if old else None
