"""The dense form of JSON: no needless quotes, and like-shaped objects as rows under one header."""

import re
from typing import Any

from trimtab.intake.reducers.tree import MAX_DEPTH, Raw, TooDeepError, parse, quote

# Past this width a reader loses track of which cell belongs to which column.
MAX_COLUMNS = 32

_UNSAFE = r",\[\]{}\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff"
_OTHER_TYPE = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|true|false|null|nan|-?infinity)\Z"
_TABLE_HEADER = r"\d+ (?:rows|pairs)"
_is_bare_value = re.compile(rf'(?![\s"]|(?i:{_OTHER_TYPE})|{_TABLE_HEADER})[^{_UNSAFE}]++(?<!\s)').fullmatch
_is_bare_key = re.compile(rf'(?!\s|{_TABLE_HEADER})[^{_UNSAFE}:"]++(?<!\s)').fullmatch
_LITERALS = {True: "true", False: "false", None: "null"}
_MISSING = Raw("")

_Columns = list[tuple[str, list[Any]]]


class Gap(Raw):
    """A marker that stands for `size` members of a list or, as a key, of an object."""

    size: int


def densify(text: str) -> str | None:
    """The lossless dense form of a one-line JSON object or array; None for any other text."""
    if "\n" in text.strip() or (tree := parse(text)) is None:
        return None
    try:
        return write(tree)
    except TooDeepError:
        return None


def write(node: Any, depth: int = 0, tables: bool = True) -> str:
    """The dense form of a tree. Without `tables` it is a single line."""
    kind = type(node)
    if kind is str:
        return node if _is_bare_value(node) else quote(node)
    if kind is not dict and kind is not list:
        return node if isinstance(node, Raw) else _LITERALS[node]
    if depth >= MAX_DEPTH:
        raise TooDeepError
    depth += 1
    if tables and len(node) > 1 and (table := _table(node, depth)):
        return table
    if kind is list:
        return f"[{','.join([write(item, depth, tables) for item in node])}]"
    members = [key if type(key) is Gap else f"{_key(key)}:{write(value, depth, tables)}" for key, value in node.items()]
    return f"{{{','.join(members)}}}"


def _key(key: str) -> str:
    return key if _is_bare_key(key) else quote(key)


def _column_name(key: str) -> str:
    return quote(key) if "." in key else _key(key)


def _table(node: dict[str, Any] | list[Any], depth: int) -> str | None:
    """Rows under a header, for a list of objects, a map of objects or a list of [key, object] pairs."""
    if not (records := _records(node)):
        return None
    noun, keys, rows = records
    columns = _columns(rows, depth, MAX_COLUMNS)
    if not columns or len(columns) < 2:
        return None
    # A key that each row repeats as one of its fields need not be written twice.
    key_column = next((name for name, cells in columns if cells == keys and {*map(type, cells)} == {str}), None)
    written = [[write(cell, depth + 1, False) for cell in cells] for _, cells in columns]
    lines = list(map(",".join, zip(*written, strict=True)))
    if sum(line.count("},{") for line in lines) > 2 * len(rows):
        return None  # The lists inside the rows gain more from being tables.
    if keys and not key_column:
        lines = [f"{_key(key)}:{line}" for key, line in zip(keys, lines, strict=True)]
    total = len(rows)
    if total < len(node):
        total += sum(member.size for member in node if type(member) is Gap)
        shown = iter(lines)
        lines = [member if type(member) is Gap else next(shown) for member in node]
    header = f"{total} {noun}{f' by {key_column}' if key_column else ''}: {','.join(name for name, _ in columns)}"
    body = "\n".join([header, *lines])
    return f"{{{body}}}" if isinstance(node, dict) else f"[{body}]"


def _records(node: dict[str, Any] | list[Any]) -> tuple[str, list[str], list[dict[str, Any]]] | None:
    noun, keys = "rows", []
    if isinstance(node, dict):
        if not {*map(type, node.values())} <= {dict, Gap}:
            return None
        keys = [key for key in node if type(key) is not Gap]
        rows = [node[key] for key in keys]
    else:
        rows = [item for item in node if type(item) is not Gap]
        if all(type(row) is list and len(row) == 2 and type(row[0]) is str for row in rows):
            noun, keys, rows = "pairs", [row[0] for row in rows], [row[1] for row in rows]
    return (noun, keys, rows) if len(rows) > 1 and {*map(type, rows)} == {dict} else None


def _columns(rows: list[dict[str, Any]], depth: int, width: int) -> _Columns | None:
    """At most `width` columns. Sub-objects that every row has become dotted columns while there is room."""
    if depth >= MAX_DEPTH:
        raise TooDeepError
    keys = _shared_order(rows, width)
    if not keys:
        return None
    columns: _Columns = []
    spare = width - len(keys)
    for key in keys:
        name, cells = _column_name(key), [row.get(key, _MISSING) for row in rows]
        if all(type(cell) is dict for cell in cells) and (inner := _columns(cells, depth + 1, spare + 1)):
            spare -= len(inner) - 1
            columns += [(f"{name}.{path}", values) for path, values in inner]
        else:
            columns.append((name, cells))
    return columns


def _shared_order(rows: list[dict[str, Any]], width: int) -> list[str] | None:
    """One order of keys that agrees with every row's own, if the rows are alike enough to share a header."""
    order: list[str] = []
    for shape in dict.fromkeys(map(tuple, rows)):
        if not 0 < len(shape) <= width or Gap in map(type, shape):
            return None
        after = 0
        for key in shape:
            if key not in order:
                order.insert(after, key)
            elif order.index(key) < after:
                return None
            after = order.index(key) + 1
        if len(order) > width:
            return None
    return order if sum(map(len, rows)) >= 0.7 * len(order) * len(rows) else None
