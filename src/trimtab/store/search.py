"""Lexical search: the database proposes candidates for a query's rarest terms, and `Query` ranks and gates them."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from heapq import nlargest
from typing import NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, text

from trimtab.jsonio import encode, mend
from trimtab.store import postings
from trimtab.store.log import batches
from trimtab.store.search_schema import frequencies, shelves
from trimtab.text.ranking import Query

# Part of the stored format. At 48 bits, two terms of one shelf almost never share a token.
_TOKEN_BYTES = 6
_TOKEN_WIDTH = 2 * _TOKEN_BYTES + 1
# These bound a search's cost on a shelf of any size: entries listed, terms looked up, and entries read and scored.
_MOST_POSTINGS, _MOST_LOOKUPS, _CANDIDATES = 2_500, 24, 64

_CHANGE_SHELF = text(
    f"INSERT INTO {shelves.name} AS old VALUES (:id, :entries, :length, :version) ON CONFLICT (id) DO UPDATE SET "
    "entries = old.entries + excluded.entries, length = old.length + excluded.length, version = excluded.version"
)
FREQUENCIES = select(frequencies).where(frequencies.c.token.in_(bindparam("tokens", expanding=True)))


class Shelf(NamedTuple):
    id: str
    entries: int
    length: int
    version: int


class Hit(NamedTuple):
    score: float
    """BM25 as a share of the query's weight, so that shelves can be compared."""
    entry: int


def storable(value: str) -> str:
    """Text that both databases accept."""
    return mend(value).replace("\0", "\ufffd")


def token(shelf: str, term: str) -> str:
    """A term's digest within a shelf. The index thus holds no text or query syntax, and shelves share nothing."""
    return blake2b(encode(shelf + term), digest_size=_TOKEN_BYTES).hexdigest()


def stocked(connection: Connection, *ids: str) -> list[Shelf]:
    """Those of the shelves that hold anything. This runs on every turn, hence the plain SQL."""
    marks = ",".join("?" if connection.dialect.name == "sqlite" else "%s" for _ in ids)
    rows = connection.exec_driver_sql(f"SELECT * FROM {shelves.name} WHERE id IN ({marks}) AND entries > 0", ids)
    return [Shelf(*row) for row in rows.all()]


def lock(connection: Connection, shelf: str) -> None:
    """Make other writers of this shelf wait until the transaction ends."""
    _change_shelf(connection, shelf, 0, 0)


def _change_shelf(connection: Connection, shelf: str, entries: int, length: int) -> None:
    change = {"id": shelf, "entries": entries, "length": length, "version": secrets.randbits(62)}
    connection.execute(_CHANGE_SHELF, change)


class SearchIndex:
    """Writers hold a `lock` that covers the shelf."""

    def __init__(self, table: Table) -> None:
        self._table = table
        wanted = table.c.entry.in_(bindparam("entries", expanding=True))
        self._read = select(table).where(wanted)
        self._delete = delete(table).where(wanted).returning(table.c.shelf, table.c.tokens)

    def add(self, connection: Connection, shelf: str, entries: Mapping[int, Sequence[str]]) -> None:
        tokens = {term: token(shelf, term) for term in set().union(*entries.values())}
        texts = [" ".join(map(tokens.__getitem__, terms)) for terms in entries.values()]
        rows = [{"entry": entry, "shelf": shelf, "tokens": held} for entry, held in zip(entries, texts, strict=True)]
        if rows:
            connection.execute(insert(self._table), rows)
            _tally(connection, shelf, texts, +1)

    def remove(self, connection: Connection, entries: Iterable[int]) -> None:
        removed = defaultdict(list)
        for batch in batches(entries):
            for shelf, tokens in connection.execute(self._delete, {"entries": batch}).all():
                removed[shelf].append(tokens)
        for shelf, texts in removed.items():
            _tally(connection, shelf, texts, -1)

    def purge(self, connection: Connection) -> None:
        """Leave no trace of removed entries. It takes time in proportion to the index."""
        postings.purge(connection, self._table)

    def search(
        self,
        connection: Connection,
        shelf: Shelf,
        query: Mapping[str, float],
        limit: int,
        *,
        tags: Sequence[str] = (),
    ) -> list[Hit]:
        """The entries that share a whole word with the query, best first."""
        weighted, proposed = self.propose(connection, shelf, query, _CANDIDATES + limit, any_word=True, tags=tags)
        hits = []
        for entry, (held, length) in self.held(connection, shelf, weighted, proposed).items():
            if any(query[term] >= 1 for term in held):
                hits.append(Hit(round(weighted.score(held, length * shelf.entries / max(shelf.length, 1)), 6), entry))
        return nlargest(limit, hits)

    def propose(
        self,
        connection: Connection,
        shelf: Shelf,
        query: Mapping[str, float],
        limit: int,
        *,
        any_word: bool = False,
        tags: Sequence[str] = (),
    ) -> tuple[Query, list[int]]:
        """The query as this shelf weighs it, and the entries that hold most of its weight, the best first."""
        terms = {token(shelf.id, term): term for term in query}
        counts: dict[str, int] = dict(connection.execute(FREQUENCIES, {"tokens": list(terms)}).all())
        weighted = Query(query, {terms[key]: count for key, count in counts.items()}, shelf.entries)
        if not counts or not (any_word or weighted.may_be_strong()):
            return weighted, []

        groups = _lookups(counts)
        within = [token(shelf.id, tag) for tag in tags]
        promise: dict[int, float] = defaultdict(float)
        found = postings.holding(connection, self._table, groups, within, _MOST_POSTINGS)
        for group, entries in zip(groups, found, strict=True):
            weight = weighted.weights[terms[group[-1]]]
            for entry in entries:
                promise[entry] += weight
        return weighted, [entry for _, entry in nlargest(limit, zip(promise.values(), promise, strict=True))]

    def held(
        self, connection: Connection, shelf: Shelf, query: Query, entries: Iterable[int]
    ) -> dict[int, tuple[dict[str, int], int]]:
        """For each entry on the shelf: how often it has each of the query's terms, and how many terms it has."""
        keys = {term: token(shelf.id, term) for term in query.weights}
        return {
            entry: ({term: count for term, key in keys.items() if (count := tokens.count(key))}, _length(tokens))
            for batch in batches(entries)
            for entry, home, tokens in connection.execute(self._read, {"entries": batch}).all()
            if home == shelf.id
        }


def _lookups(counts: Mapping[str, int]) -> list[list[str]]:
    """Rare tokens are looked up alone; the next few only where a rarer one is too. A group stands for its last."""
    rarest = sorted(counts, key=lambda key: (counts[key], key))[:_MOST_LOOKUPS]
    groups = [rarest[:1]]
    spent = counts[rarest[0]]
    for key in rarest[1:]:
        spent += counts[key]
        if spent > _MOST_POSTINGS:
            break
        groups.append([key])
    common = rarest[len(groups) :][:3]
    if counts[rarest[0]] > _MOST_POSTINGS and common:
        return [[rarest[0], *common[:size]] for size in range(1, len(common) + 1)] + (
            [[rarest[0], common[1]]] if common[1:] else []
        )
    return groups + [[rarest[len(groups) - 1], key] for key in common]


def _length(tokens: str) -> int:
    return (len(tokens) + 1) // _TOKEN_WIDTH


def _tally(connection: Connection, shelf: str, texts: Sequence[str], sign: int) -> None:
    counts: Counter[str] = Counter()
    for tokens in texts:
        counts.update(set(tokens.split()))
    _change_shelf(connection, shelf, sign * len(texts), sign * sum(map(_length, texts)))
    if not counts:
        return
    each = "json_each(:changes)" if connection.dialect.name == "sqlite" else "json_each_text(CAST(:changes AS json))"
    changes = {"changes": "{" + ",".join(f'"{key}":{sign * counts[key]}' for key in sorted(counts)) + "}"}
    upsert = (
        f"INSERT INTO {frequencies.name} AS old SELECT key, CAST(value AS integer) FROM {each} WHERE true "
        "ON CONFLICT (token) DO UPDATE SET entries = old.entries + excluded.entries"
    )
    connection.execute(text(upsert), changes)
    if sign < 0:
        unused = f"DELETE FROM {frequencies.name} WHERE entries <= 0 AND token IN (SELECT key FROM {each})"
        connection.execute(text(unused), changes)
