"""Which fields of a tool's JSON results the agent does not use.

A model can act on a word or a figure without repeating it, so silence proves nothing about those. Only two sorts of
field are suspected: telemetry, known by its key, and links and codes, which can be used only by copying them.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from trimtab.history.actions import action_of, name_words
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import NAMED_CHARS, Record, Source
from trimtab.intake.reducers.search import Parts
from trimtab.intake.reducers.tree import parse
from trimtab.lazy import lazy_pattern
from trimtab.text.identifiers import names
from trimtab.text.structure import Field, fields
from trimtab.text.terms import term_set

# The last words of a key, and the words with which someone would ask for that field.
_TELEMETRY = {
    "(?:trace|span|correlation) ?(?:id|parent|state)|telemetry|链路id": "trace span correlation telemetry 链路 追踪",
    "^(?:x )?req(?:uest)? ?id|请求id": "request 请求",
    "^etag": "etag",
    r"\blogs?|日志|audit trail": "log audit history 日志 记录",
    "debug(?: info)?|调试信息": "debug 调试",
}
_OPAQUE = lazy_pattern(r"https?://\S+|(?=.*?(?:\d[a-zA-Z]++){3})[A-Za-z0-9+=_-]+")
_KEY, _UNSPACED = lazy_pattern(r'"([^"]{1,80}+)"\s*:'), lazy_pattern(r'"([^\s"]{16,}+)"')
_OPAQUE_CHARS = range(16, 2000)
_SHORTEST_COPY = 12
"""Less of a link than this may be a name that it shares with other fields."""
_GENERIC = frozenset(("id", "url", "uri", "uuid"))
_RESULTS_UNUSED, _RESULTS_UNUSED_FOR_AN_ID = 3, 10
"""How many results the agent must have passed over. An id may wait long for the call that takes it."""
_SAMPLE, _DEEPEST, _READ_CHARS, _NAMED_CHARS = 20, 8, 20_000, 1_000_000


class _Suspect(NamedTuple):
    cues: frozenset[str]
    """Terms, any of which asks for it."""
    results_needed: int
    values: frozenset[str]


class Thinned(NamedTuple):
    """A result's text without its unused and null fields."""

    whole: str
    cuts: list[Field]
    """In order. None is inside another."""
    note: str

    def text(self, start: int, end: int) -> str:
        pieces = []
        for cut in islice(self.cuts, bisect_left(self.cuts, start + 1, key=lambda cut: cut.end), None):
            if cut.start >= end:
                break
            pieces.append(self.whole[start : cut.start])
            start = cut.end
        return "".join(pieces) + self.whole[start:end]


@dataclass
class _Evidence:
    results: Counter[str] = field(default_factory=Counter)
    values: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class FieldUse:
    """What the agent has done with each tool's fields, in one conversation or in many."""

    def __init__(self) -> None:
        self._tools: dict[str, _Evidence] = defaultdict(_Evidence)
        self._unanswered: list[Source] = []
        self._unread: list[Source] = []
        self._names: set[str] = set()
        self._terms: set[str] = set()

    def read(self, records: Iterable[Record]) -> None:
        for record in records:
            if not record.seq:
                self._unanswered.clear()
            while record.message.role == "assistant" and self._unanswered:
                result = self._unanswered.pop()
                for key, suspect in result.derived(_suspects).items():
                    self._tools[result.tool].results[key] += 1
                    self._tools[result.tool].values[key] |= suspect.values
            self._unanswered += record.results
            self._unread += record.sources[len(record.message.results) :]

    def unused(self, result: Source) -> list[str]:
        """The keys that this result can do without."""
        if not (suspects := result.derived(_suspects)):
            return []
        while self._unread:
            source = self._unread.pop()
            self._names.update(source.names)
            if source.kind != "system":  # A long prompt has every word in it.
                words = " ".join([*name_words(source.tool), source.text[:_READ_CHARS].replace("_", " ")])
                self._terms |= term_set(words)
        evidence = self._tools[result.tool]
        return [
            key
            for key, (cues, results_needed, values) in suspects.items()
            if evidence.results[key] >= results_needed
            and key not in self._names
            and self._terms.isdisjoint(cues)
            and self._names.isdisjoint(values)
            and evidence.values[key].isdisjoint(self._names)
        ]

    def thinned(self, result: Source) -> Thinned:
        unused = set(self.unused(result))
        has_nulls = result.text is not result.original and result.text.count(":null") > 1 and is_record_data(result)
        cuts: list[Field] = []
        for found in result.derived(_fields) if unused or has_nulls else ():
            is_idle = (has_nulls and found.is_null) or not unused.isdisjoint(found.keys)
            if is_idle and not (cuts and found.start < cuts[-1].end):
                cuts.append(found)
        gone = list(dict.fromkeys(key for cut in cuts for key in cut.keys if key in unused))
        said = [*gone[:3], *[f"{len(gone) - 3} more"] * (len(gone) > 3)]
        said += ["null fields"] * any(cut.is_null for cut in cuts)
        return Thinned(result.text, cuts, f" ({', '.join(said)} omitted)" if said else "")


def is_record_data(result: Source) -> bool:
    """Whether it may be shown with fewer fields. What files and shells print stays exact."""
    return result.kind == "result" and result.declared.reduce and not action_of(result).is_on_workspace


def _fields(result: Source) -> list[Field]:
    return sorted(fields(result.text, NAMED_CHARS), key=lambda found: (found.start, -found.end))


def _suspects(result: Source) -> dict[str, _Suspect]:
    """A failure keeps everything, since its trace id and its log are what is asked for next."""
    text = result.original
    if not text[:20].lstrip("\ufeff \r\n\t").startswith(("{", "[")) or not is_record_data(result):
        return {}
    # A look at both ends spares most results the parsing.
    ends = text[:_READ_CHARS] + text[_READ_CHARS:][-_READ_CHARS // 10 :]
    may_have = any(map(_telemetry_cues, set(_KEY.findall(ends)))) or any(map(_is_opaque, _UNSPACED.findall(ends)))
    if not may_have or result.declared.fields or ending_of(result).went_wrong:
        return {}
    tree = parse(text)
    suspected, others = _sorted_out(tree)
    held: dict[str, list[Any]] = {key: [] for key in suspected}
    # From every record, since the value that matters may lie outside the sample.
    for record in _records(tree, None, 0) if held else ():
        for key in held.keys() & record.keys():
            held[key].append(record[key])
    suspects = {}
    for key, found in held.items():
        values = names((written := repr(found))[:_NAMED_CHARS])
        if cues := _telemetry_cues(key):
            # A log repeats its record's ids and dates, whose use says nothing of the log.
            if not Parts([written]).errors():
                suspects[key] = _Suspect(cues, 0, values - names(" ".join(others)[:_READ_CHARS]))
        else:
            words = name_words(key)
            cues = term_set(" ".join(word for word in words if word not in _GENERIC) or key)
            whole = frozenset(value for value in values if len(value) >= _SHORTEST_COPY)
            suspects[key] = _Suspect(cues, _RESULTS_UNUSED_FOR_AN_ID if "id" in words else _RESULTS_UNUSED, whole)
    return suspects


def _sorted_out(tree: Any) -> tuple[list[str], list[str]]:
    """From a sample of the records: the keys under suspicion, and the strings under the others."""
    is_suspected: dict[str, bool] = {}
    others: list[str] = []
    for record in _records(tree, _SAMPLE, 0):
        # A record's first field says what it is, and its first link and first code lead back to it.
        firsts: dict[bool, str] = {}
        for at, (key, value) in enumerate(record.items()):
            if _telemetry_cues(key) or (_is_opaque(value) and firsts.setdefault("/" in value, key) != key):
                is_suspected[key] = is_suspected.get(key, True) and at > 0
            elif value is not None:
                is_suspected[key] = False
                others += [value] * isinstance(value, str)
    return [key for key, suspected in is_suspected.items() if suspected], others


def _is_opaque(value: Any) -> bool:
    return type(value) is str and len(value) in _OPAQUE_CHARS and bool(_OPAQUE.fullmatch(value))


@lru_cache(maxsize=4096)
def _telemetry_cues(key: str) -> frozenset[str]:
    words = " ".join(name_words(key[:80])) if key.isascii() else key[:80].lower()
    return term_set(next((cues for ending, cues in _TELEMETRY.items() if re.search(f"(?:{ending})$", words)), ""))


def _records(node: Any, sample: int | None, depth: int) -> Iterator[dict[str, Any]]:
    """The objects of a tree, from the first `sample` members of each long list or map."""
    if type(node) is dict and len(node) <= 10 * _SAMPLE:
        yield node
        children: Iterable[Any] = (value for key, value in node.items() if not _telemetry_cues(key))
    else:
        children = islice(node.values() if type(node) is dict else node or (), sample)
    for child in children if depth < _DEEPEST else ():
        if type(child) in (dict, list):
            yield from _records(child, sample, depth + 1)
