"""Which entries hold a token: the only part of search that differs between the databases."""

import json
from collections.abc import Sequence

from sqlalchemy import Connection, Table

# Spelt as in the index, or PostgreSQL would not use it.
_TOKEN_ARRAY = "string_to_array(tokens, ' ') COLLATE \"C\""


def holding(
    connection: Connection, table: Table, groups: Sequence[Sequence[str]], any_of: Sequence[str], limit: int
) -> list[list[int]]:
    """For each group, up to `limit` entries with all of its tokens, and with one of `any_of` if that is given."""
    if connection.dialect.name == "sqlite":
        within = f" AND ({' OR '.join(any_of)})" if any_of else ""
        rows = connection.exec_driver_sql(
            "SELECT (SELECT json_group_array(rowid) FROM "
            f"(SELECT rowid FROM {table.name}_fts WHERE {table.name}_fts MATCH value LIMIT {limit})) FROM json_each(?)",
            (json.dumps([" AND ".join(group) + within for group in groups]),),
        )
        return [json.loads(entries) for entries in rows.scalars()]
    # The planner underrates the cost of splitting every row's tokens.
    connection.exec_driver_sql("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
    within = f" AND {_TOKEN_ARRAY} && %(any_of)s::text[]" if any_of else ""
    rows = connection.exec_driver_sql(
        f"SELECT to_json(ARRAY(SELECT entry FROM {table.name} "
        f"WHERE {_TOKEN_ARRAY} @> string_to_array(wanted, ' '){within} LIMIT {limit})) "
        "FROM unnest(%(groups)s::text[]) AS wanted",
        {"groups": [" ".join(group) for group in groups], "any_of": list(any_of)},
    )
    return list(rows.scalars())


def purge(connection: Connection, table: Table) -> None:
    """FTS5 only marks a deletion. Merging its segments drops the deleted tokens."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {table.name}_fts({table.name}_fts) VALUES ('optimize')")
