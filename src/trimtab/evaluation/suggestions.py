"""Settings for each tool, suggested from how an agent used it in recorded conversations."""

import glob
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from trimtab.evaluation.runner import Cases, gather
from trimtab.history.actions import action_of
from trimtab.history.fields import FieldUse, is_record_data
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Source, Transcript
from trimtab.intake.counting import load_tokenizer
from trimtab.intake.reducers import select_fields
from trimtab.intake.reducers.tree import parse, quote
from trimtab.policy import Policy

_FEWEST_RESULTS, _MOST_RESULTS = 3, 200
_LEAST_SAVING = 0.1
_STEADY_KEYS = 0.7
"""An object is projected only if this share of its keys is always there. Otherwise its keys may be data."""
_DEEPEST = 8


@dataclass(frozen=True)
class Suggestion:
    tool: str
    calls: int
    read_only: bool
    repeats: int
    """Calls that had the arguments of an earlier one, whose result `read_only` would replace."""
    fields: str | None = None
    unused: tuple[str, ...] = ()
    saving: float = 0.0
    """The share of its results' tokens that `fields` saves."""

    def to_toml(self) -> str:
        lines = [f"[tools.{quote(glob.escape(self.tool))}]  # {self.calls:,} calls"]
        if self.read_only:
            lines.append(f"read_only = true  # Its name says that it only looks. Repeated calls: {self.repeats:,}")
        if self.fields:
            lines.append(f"# Saves {self.saving:.0%} of its tokens. Never used: {', '.join(map(quote, self.unused))}")
            literal = "'" not in self.fields and self.fields.isprintable()
            lines.append(f"fields = '{self.fields}'" if literal else f"fields = {quote(self.fields)}")
        return "\n".join(lines)


def suggest(cases: Cases) -> list[Suggestion]:
    """For each tool that would gain from `fields` or `read_only`, the most called first."""
    use, by_tool = FieldUse(), defaultdict[str, list[tuple[int, Source]]](list)
    for number, case in enumerate(gather(cases)):
        records = Transcript.of(Policy(), case.wire.itemised, zip(case.messages, case.said, strict=True)).records
        use.read(records)
        for result in (result for record in records for result in record.results if result.asked_by):
            by_tool[result.tool].append((number, result))
    found = []
    for tool, numbered in sorted(by_tool.items(), key=lambda pair: -len(pair[1])):
        results = [result for _, result in numbered]
        if len(results) >= _FEWEST_RESULTS and all(
            map(is_record_data, results)
        ):  # Files are followed without any setting.
            read_only = all(action_of(result).only_looks for result in results)
            asked = {(number, result.call and result.call.arguments) for number, result in numbered}
            found.append(Suggestion(tool, len(results), read_only, len(results) - len(asked), *_fields(results, use)))
    return [suggestion for suggestion in found if suggestion.read_only or suggestion.fields]


def _fields(results: list[Source], use: FieldUse) -> tuple[str | None, tuple[str, ...], float]:
    worked = [result for result in results if not ending_of(result).went_wrong]
    trees = {result: tree for result in worked[-_MOST_RESULTS:] if (tree := parse(result.original))}
    # A projection applies to every result, so a key must be unused in each that has it.
    unused = {result: use.unused(result) for result in trees}
    keys = [
        key
        for key in dict.fromkeys(key for keys in unused.values() for key in keys)
        if all(key in unused[result] or quote(key) not in result.original for result in trees)
    ]
    dropped: dict[str, None] = {}
    if len(trees) < _FEWEST_RESULTS or not (expression := _projection([*trees.values()], keys, dropped, 0)):
        return None, (), 0.0
    count = load_tokenizer(None)
    before = sum(count(select_fields(result.original, "@") or result.text) for result in trees)
    after = sum(count(select_fields(result.original, expression) or result.text) for result in trees)
    saving = 1 - after / before
    return (expression, tuple(dropped), saving) if saving >= _LEAST_SAVING else (None, (), 0.0)


def _projection(values: list[Any], unused: Collection[str], dropped: dict[str, None], depth: int) -> str:
    """JMESPath for all but the unused keys of values like these. Empty where they are to be kept whole."""
    values = [value for value in values if value is not None]
    kinds = {*map(type, values)} if depth < _DEEPEST else set()
    if kinds == {list}:
        inner = _projection([item for items in values for item in items], unused, dropped, depth + 1)
        return inner and _then("[*]", inner)
    if kinds != {dict}:
        return ""
    keys = list(dict.fromkeys(key for record in values for key in record))
    steady = set(keys).intersection(*values)
    if len(steady) < _STEADY_KEYS * len(keys) or any(sum(map(str.isdigit, key)) > 2 for key in keys):
        return ""
    kept = {
        _name(key): _projection([record.get(key) for record in values], unused, dropped, depth + 1)
        for key in keys
        if key not in unused
    }
    if not kept or (len(kept) == len(keys) and not any(kept.values())):
        return ""
    dropped.update(dict.fromkeys(key for key in keys if key in unused))
    return f"{{{', '.join(f'{name}: {_then(name, inner)}' for name, inner in kept.items())}}}"


def _then(step: str, rest: str) -> str:
    return f"{step}.{rest}" if rest.startswith("{") else step + rest


def _name(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else quote(key)
