"""Excerpts of JSON data: the first, relevant and odd items of each long list, in dense form."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, zip_longest
from typing import Any

from trimtab.intake.reducers import columns
from trimtab.intake.reducers.dense import Gap, write
from trimtab.intake.reducers.lines import MARKER_CHARS, SHORT_LINE, LineExcerpts, marker
from trimtab.intake.reducers.search import Parts
from trimtab.intake.reducers.severity import Severities, Severity
from trimtab.intake.reducers.tree import MAX_DEPTH, Raw, TooDeepError

# A value with less room than this would be little but its marker.
_SMALLEST_CUT = 3 * MARKER_CHARS
_RARE_SHARE = 0.05
_SAMPLE = 200
_FEW = 5
_SUMMARY_SHARE = 0.15  # The most of a list's room that its ranges may take.
_SUMMARISED_FROM = 12  # A shorter list is not a table.


class ItemExcerpts:
    """Ranks the members of each long list or map once, then shows as many as each `render` has room for."""

    def __init__(self, tree: Any, needles: list[str], handle: str, unused: Collection[str] = ()) -> None:
        self._needles, self._handle = needles, handle
        dropped: dict[str, None] = {}
        self._tree = _without(tree, unused, dropped, 0, False) if unused else tree
        self._notice = marker(f"unused fields {', '.join(map(write, dropped))}", handle) + "\n" if dropped else ""
        self._columns: dict[int, list[columns.Column]] = {}
        self._sizes: dict[int, tuple[Any, int, int]] = {}
        self._rankings: dict[int, list[int]] = {}
        self._strings: dict[int, LineExcerpts] = {}

    def render(self, room: int) -> str:
        """An excerpt of about `room` characters, counted as if it were compact JSON."""
        return self._notice + write(self._shrink(self._tree, room - len(self._notice), 0))

    def _size(self, node: Any, limit: int) -> int:
        """As `_size`, remembered. Holding the node keeps its id from being used again."""
        if isinstance(node, str):
            return len(node)
        known = self._sizes.get(id(node))
        if not known or known[2] < known[1] <= limit:
            known = self._sizes[id(node)] = node, _size(node, limit), limit
        return known[1]

    def _shrink(self, node: Any, room: int, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise TooDeepError
        if self._size(node, room) <= room:
            return node
        if type(node) is str:
            if id(node) not in self._strings:
                self._strings[id(node)] = LineExcerpts(node, self._needles, self._handle, SHORT_LINE, ranges=False)
            return self._strings[id(node)].render(room)
        if type(node) is dict and not _is_map(node):
            return self._share_out(node, room, depth)
        return self._select(node, room, depth) if type(node) in (dict, list) else node

    def _share_out(self, record: dict[str, Any], room: int, depth: int) -> dict[str, Any]:
        """The fields of one record: the small ones whole, and the large ones in equal shares of what is left."""
        sizes = {key: self._size(value, room) for key, value in record.items()}
        least = {key: len(key) + 1 + min(size, _SMALLEST_CUT) for key, size in sizes.items()}
        keys = list(record)
        if sum(least.values()) > room:
            room -= MARKER_CHARS
            ranked, spent = [keys[index] for index in self._ranking(record)], 0
            keys = [key for key in ranked if (spent := spent + least[key]) <= room] or ranked[:1]
        room -= sum(len(key) + 1 for key in keys)
        kept = {}
        for done, key in enumerate(sorted(keys, key=sizes.__getitem__)):
            kept[key] = self._shrink(record[key], max(room // (len(keys) - done), _SMALLEST_CUT), depth + 1)
            room -= self._size(kept[key], room)
        return self._in_order(kept, [key for key in record if key in kept], len(record))

    def _select(self, node: dict[str, Any] | list[Any], room: int, depth: int) -> Any:
        """The best members of a list or map, in their own order."""
        keys, values = (list(node), list(node.values())) if isinstance(node, dict) else ([], node)
        # One big member must not push out all the others, but a few whole ones beat many cut ones.
        share = max(room // min(len(values), 3), min(room, 1000))
        if type(values[0]) is dict and "cell_type" in values[0]:  # A notebook's code matters more than its outputs.
            share = max(room // len(values), min(room, 500))
        kept: dict[int, Any] = {}
        summary = columns.remark(self._columns_of(node), int(room * _SUMMARY_SHARE))
        room -= MARKER_CHARS + len(summary)
        for index in chain(self._ranking(node), range(len(values))):
            if index in kept:
                continue
            joins = (index == 0 or index - 1 in kept) + (index == len(values) - 1 or index + 1 in kept)
            room -= 1 + (len(keys[index]) if keys else MARKER_CHARS * (1 - joins))
            # A row cut only to fill the last of the room would break up the table of those before it.
            least = share if len(kept) > 1 else _SMALLEST_CUT * (len(kept) + 1)
            if room < least and self._size(values[index], room) > room:
                break
            kept[index] = self._shrink(values[index], max(min(room, share), _SMALLEST_CUT), depth + 1)
            room -= self._size(kept[index], room)
        if keys:
            shown = {keys[index]: kept[index] for index in sorted(kept)}
            return self._in_order(shown, list(shown), len(keys), summary)
        items, after = [], 0
        for index in [*sorted(kept), len(values)]:
            if index > after:
                items.append(self._gap(index - after, len(values), "items", summary))
                summary = ""
            if index in kept:
                items.append(kept[index])
            after = index + 1
        return items

    def _in_order(self, kept: dict[str, Any], keys: list[str], total: int, summary: str = "") -> dict[str, Any]:
        """Keys name themselves, so one marker at the end of an object does for all that it lacks."""
        members = {key: kept[key] for key in keys}
        if len(keys) < total:
            gap = self._gap(total - len(keys), total, "keys", summary)
            members[gap] = Gap()
        return members

    def _gap(self, size: int, total: int, noun: str, summary: str) -> Gap:
        gap = Gap(marker(f"{size} of {total} {noun}", self._handle, summary))
        gap.size = size
        return gap

    def _ranking(self, node: dict[str, Any] | list[Any]) -> list[int]:
        if len(node) == 1:
            return [0]
        if id(node) not in self._rankings:
            self._rankings[id(node)] = _rank(node, self._needles, self._columns_of(node))
        return self._rankings[id(node)]

    def _columns_of(self, node: dict[str, Any] | list[Any]) -> list[columns.Column]:
        if id(node) not in self._columns:
            rows = node if isinstance(node, list) else list(node.values()) if _is_map(node) else []
            self._columns[id(node)] = columns.of_records(rows) if len(rows) >= _SUMMARISED_FROM else []
        return self._columns[id(node)]


def _without(node: Any, keys: Collection[str], dropped: dict[str, None], depth: int, is_listed: bool) -> Any:
    """The tree less these fields, which are noted in `dropped`.

    Only the members of long lists and maps lose any: a log that makes one record too big is what was asked for.
    """
    if depth > MAX_DEPTH:
        raise TooDeepError
    if type(node) is list:
        return [_without(item, keys, dropped, depth + 1, is_listed or len(node) > _FEW) for item in node]
    if type(node) is not dict:
        return node
    kept: dict[str, Any] = {}
    holds_listed = is_listed or (len(node) > _FEW and _is_map(node))
    for key, value in node.items():
        if is_listed and kept and key in keys:
            dropped[key] = None
        else:
            kept[key] = value if isinstance(value, str) else _without(value, keys, dropped, depth + 1, holds_listed)
    return kept


def _rank(node: dict[str, Any] | list[Any], needles: list[str], table: list[columns.Column]) -> list[int]:
    """The members to show before the rest: relevant, first, failed, odd and extreme ones in turn."""
    values = list(node.values()) if isinstance(node, dict) else node
    found = Parts([repr(member) for member in (node.items() if isinstance(node, dict) else node)])
    severities = Severities(found)
    relevant, errors = found.relevant(needles), severities.between(Severity.WARNING)
    if isinstance(node, dict) and not _is_map(node):
        # A list that is cut to its total says as much as a short value does.
        by_size = sorted(range(len(values)), key=lambda at: 30 if type(values[at]) is list else _size(values[at], 200))
        return list(dict.fromkeys(relevant[:3] + errors[:3] + by_size))
    odd = [index for _, index in sorted(_oddities(values, 0))]
    failed = errors if len(errors) <= len(values) / 2 else severities.between(Severity.ERROR)
    kinds = severities.kinds(failed).distinct
    extremes = columns.extreme_rows(table)
    first = range(min(len(values), 3))
    turns = zip_longest(relevant[::2], first, kinds[::2], odd, extremes, relevant[1::2], kinds[1::2])
    return [index for turn in turns for index in turn if index is not None] + failed


def _is_map(node: dict[str, Any]) -> bool:
    """Whether the keys are data, such as ids, rather than the fields of one record."""
    return len(node) > _SAMPLE or (len(node) > 8 and {*map(type, node.values())} in ({dict}, {list}, {Raw}))


def _oddities(values: list[Any], depth: int) -> Iterator[tuple[int, int]]:
    """How often it occurs and where it first does, for each rare shape, and each rare value of a uniform field."""
    shapes = [tuple(value) if type(value) is dict else type(value) for value in values]
    yield from _rare(shapes)
    usual = Counter(shapes[:: len(shapes) // _SAMPLE | 1]).most_common(1)[0][0]
    sample = values[:: len(values) // _SAMPLE | 1]
    if isinstance(usual, tuple) and depth < 3:
        for key in usual[:_SAMPLE]:
            yield from _oddities([value.get(key) if type(value) is dict else None for value in values], depth + 1)
    elif usual in (str, Raw, bool) and len({*map(repr, sample)}) <= max(len(sample) // 10, 2):
        yield from _rare([value if type(value) is usual else None for value in values])


def _rare(labels: list[Any]) -> Iterator[tuple[int, int]]:
    times = Counter(labels)
    limit = max(len(labels) * _RARE_SHARE, 1)
    if 1 < len(times) <= max(len(labels) // 4, 2):
        firsts = dict(zip(reversed(labels), range(len(labels) - 1, -1, -1), strict=True))
        yield from ((times[label], firsts[label]) for label in times if times[label] <= limit)


def _size(node: Any, limit: int) -> int:
    """About the length of the node as text. Stops counting once past the limit."""
    size, pending = 0, [node]
    while pending and size <= limit:
        node = pending.pop()
        if isinstance(node, str):
            size += len(node)
        elif isinstance(node, dict | list):
            size += 2 + len(node)
            if size <= limit:
                pending += chain(node, node.values()) if isinstance(node, dict) else node
        else:
            size += 4
    return size
