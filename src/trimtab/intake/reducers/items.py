"""Excerpts of JSON data: the first, relevant and odd items of each long list, in dense form."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from trimtab.intake.reducers.dense import Gap, write
from trimtab.intake.reducers.lines import MARKER_CHARS, LineExcerpts, marker
from trimtab.intake.reducers.search import Parts
from trimtab.intake.reducers.tree import MAX_DEPTH, Raw, TooDeepError

# A value with less room than this would be little but its marker.
_SMALLEST_CUT = 2 * MARKER_CHARS
_RARE_SHARE = 0.05
_SAMPLE = 200


class ItemExcerpts:
    """Ranks the members of each long list or map once, then shows as many as each `render` has room for."""

    def __init__(self, tree: Any, needles: list[str], handle: str) -> None:
        self._tree, self._needles, self._handle = tree, needles, handle
        self._rankings: dict[int, list[int]] = {}
        self._strings: dict[int, LineExcerpts] = {}

    def render(self, room: int) -> str:
        """An excerpt of about `room` characters, counted as if it were compact JSON."""
        return write(self._shrink(self._tree, room, 0))

    def _shrink(self, node: Any, room: int, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise TooDeepError
        if _size(node, room) <= room:
            return node
        if type(node) is str:
            if id(node) not in self._strings:
                self._strings[id(node)] = LineExcerpts(node, self._needles, self._handle, 200, ranges=False)
            return self._strings[id(node)].render(room)
        if type(node) is dict and not _is_map(node) and (record := self._share_out(node, room, depth)):
            return record
        return self._select(node, room, depth) if type(node) in (dict, list) else node

    def _share_out(self, record: dict[str, Any], room: int, depth: int) -> dict[str, Any] | None:
        """Every field: the small ones whole, and the large ones in equal shares of what is left."""
        sizes = {key: _size(value, room) for key, value in record.items()}
        room -= sum(len(key) + 2 for key in record)
        if sum(min(size, _SMALLEST_CUT) for size in sizes.values()) > room:
            return None
        shrunk = dict(record)
        for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
            shrunk[key] = self._shrink(record[key], max(room // (len(record) - done), _SMALLEST_CUT), depth + 1)
            room -= _size(shrunk[key], room)
        return shrunk

    def _select(self, node: dict[str, Any] | list[Any], room: int, depth: int) -> Any:
        """The best members, in their own order, with a marker for each run of the others."""
        keys, values = (list(node), list(node.values())) if isinstance(node, dict) else ([], node)
        if id(node) not in self._rankings:
            self._rankings[id(node)] = self._rank(node, keys, values)
        # One big member must not push out all the others, but a few whole ones beat many cut ones.
        share = max(room // min(len(values), 3), min(room, 2000))
        kept: dict[int, Any] = {}
        room -= MARKER_CHARS
        for index in chain(self._rankings[id(node)], range(len(values))):
            if index in kept:
                continue
            joins = (index == 0 or index - 1 in kept) + (index == len(values) - 1 or index + 1 in kept)
            left = room - MARKER_CHARS * (1 - joins) - (len(keys[index]) + 1 if keys else 0)
            value = self._shrink(values[index], max(min(left, share), _SMALLEST_CUT), depth + 1)
            if (size := _size(value, left)) > left:
                break
            kept[index], room = value, left - size
        members: list[tuple[Any, Any]] = []
        after = 0
        for index in [*sorted(kept), len(values)]:
            if index > after:
                gap = Gap(marker(f"{index - after} of {len(values)} {'keys' if keys else 'items'}", self._handle))
                gap.size = index - after
                members.append((gap, gap))
            if index in kept:
                members.append((keys[index] if keys else None, kept[index]))
            after = index + 1
        return dict(members) if keys else [value for _, value in members]

    def _rank(self, node: Any, keys: list[str], values: list[Any]) -> list[int]:
        """The members to show before the rest: relevant, first and odd ones in turn."""
        found = Parts(list(map(repr, zip(keys, values, strict=True) if keys else values)))
        relevant, errors = found.relevant(self._needles), found.errors()
        if len(errors) > len(values) / 2:
            errors = []
        if keys and not _is_map(node):
            return relevant + errors + [index for index, value in enumerate(values) if _size(value, 100) <= 100]
        odd = [index for _, index in sorted(_oddities(values, 0))]
        turns = zip_longest(relevant[::2], range(3), errors, odd, relevant[1::2])
        return [index for turn in turns for index in turn if index is not None and index < len(values)]


def _is_map(node: dict[str, Any]) -> bool:
    """Whether the keys are data, such as ids, rather than the fields of one record."""
    return len(node) > _SAMPLE or (len(node) > 8 and len({*map(type, node.values())}) == 1)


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
