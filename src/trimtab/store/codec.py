"""The stored form of manifests and outcomes: their keys and defaults, the one writer and the one reader.

To store a new field, declare it on its dataclass and add its line to `FORMAT`. How its value becomes JSON follows from
its annotation. A released line never changes: if a field is renamed, its old key goes into `RENAMED`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from trimtab.blocks import Block, Decision
from trimtab.intake.counting import Calibration
from trimtab.messages import Json, Overflow, Patch
from trimtab.store.manifest import LoggedOutcome, Manifest, Respelling
from trimtab.window.budget import Limits
from trimtab.window.segments import Segment
from trimtab.window.view import EntryForm, Insert, Memo, Routed

T = TypeVar("T")
ALWAYS = object()
"""In place of a default: the key is always stored."""

# Each key, with the JSON value that its absence means. That value is left out whatever the dataclass's default is.
FORMAT: dict[type, Json] = {
    Manifest: {
        "wire": ALWAYS,
        "keep": ALWAYS,
        "entries": ALWAYS,
        "envelope": ALWAYS,
        "policy": ALWAYS,
        "limits": ALWAYS,
        "memo": None,
        "routed": {},
        "max_tokens": None,
        "model": None,
        "unsent": False,
        "observed": False,
        "served": 0,
        "respelled": [],
        "times": [],
        "call": ALWAYS,
        "tokens": ALWAYS,
        "window": ALWAYS,
        "output_reserve": ALWAYS,
        "trigger": ALWAYS,
        "zones": ALWAYS,
        "reused_tokens": 0,
        "reason": None,
        "decisions": [],
        "warnings": [],
        "dead_handles": [],
        "summarizer_tokens": 0,
        "summarizer_cached_tokens": 0,
    },
    EntryForm: {
        "seq": ALWAYS,
        "step": ALWAYS,
        "body": ALWAYS,
        "tokens": ALWAYS,
        "patch": {},
        "added": {},
        "before": [],
        "after": [],
    },
    Patch: {
        "text": None,
        "results": {},
        "dropped_calls": [],
        "drop_reasoning": False,
        "media_marker": None,
        "prefix": "",
        "suffix": "",
        "unread": False,
        "for_code": [],
        "references": {},
    },
    Insert: {"fence": ALWAYS, "pieces": ALWAYS},
    Block: {
        "kind": ALWAYS,
        "text": ALWAYS,
        "source": "",
        "key": "",
        "state": "current",
        "score": 0.0,
        "span": None,
        "origin": "",
        "edition": ["", ""],
        "lines": [0, 0],
    },
    Memo: {
        "horizon": 0,
        "past": 0,
        "segments": ALWAYS,
        "floor": 0,
        "compacted_at": 0,
        "rules_crowded_out": False,
        "summarised_at": None,
        "skills": [],
        "tools": [],
    },
    Segment: {
        "first": ALWAYS,
        "last": ALWAYS,
        "topics": ALWAYS,
        "lines": ALWAYS,
        "level": 0,
        "by_model": False,
    },
    Decision: {"action": ALWAYS, "reason": ALWAYS, "seqs": [], "handle": "", "tool": "", "text": ""},
    Limits: {"window": ALWAYS, "input_limit": ALWAYS, "output_reserve": ALWAYS, "watermark": ALWAYS},
    Routed: {"prompt": "", "hidden_tools": [], "declared": None, "finder": "", "deferred": False},
    Respelling: {"seq": ALWAYS, "body": ALWAYS},
    LoggedOutcome: {
        "input_tokens": None,
        "cached_tokens": None,
        "output_tokens": None,
        "reply": "",
        "truncated": False,
        "overflow": None,
        "error": None,
        "latency_ms": None,
        "has_calls": False,
        "warning": None,
    },
    Overflow: {"limit": None, "input_tokens": None, "of_bytes": False},
    Calibration: {"model": None, "scale": 1.0, "offset": 0, "window": None, "ceiling": None, "max_bytes": None},
}
RENAMED: dict[tuple[type, str], str] = {}
"""The stored key of each field that has since been given another name."""


def to_stored(value: Any) -> Json:
    """A value of one of the types in `FORMAT`, as JSON."""
    data: Json = _record(value.__class__).write(value)
    return data


def from_stored(kind: type[T], data: Json) -> T:
    """Keys that are no longer in `FORMAT` are passed over."""
    value: T = _record(cast(Any, kind)).read(data)
    return value


class _Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


@cache
def _record(kind: Any) -> _Codec:
    hints, defaults = get_type_hints(kind), FORMAT[kind]
    plan = []
    for field in fields(kind):
        key, codec = RENAMED.get((kind, field.name), field.name), _codec(hints[field.name])
        own = field.default if field.default_factory is MISSING else field.default_factory()
        # A field whose line was forgotten is still stored, so that nothing is lost. A test asks for the line.
        default = defaults.get(key, own)
        if key in defaults and default is not ALWAYS and codec:
            default = codec.read(default)
        # Sharing the dataclass's own default lets most comparisons end at `is`.
        plan.append((field.name, key, own if own == default else default, codec))
    if orphans := defaults.keys() - {key for _, key, _, _ in plan}:
        raise TypeError(f"{kind.__name__} has no field for the stored keys {sorted(orphans)}. See store/codec.py.")
    owns = {field.name: field.default for field in fields(kind)}
    absent = {name: default for name, _, default, _ in plan if default is not ALWAYS and default is not owns[name]}
    writers = [(name, key, default, codec and codec.write) for name, key, default, codec in plan]
    readers = {key: (name, codec and codec.read) for name, key, _, codec in plan}
    as_stored = {key for name, key, _, codec in plan if name == key and not codec}

    def write(value: Any) -> Json:
        data = {}
        for name, key, default, convert in writers:
            held = getattr(value, name)
            if default is ALWAYS or (held is not default and held != default):
                data[key] = convert(held) if convert else held
        return data

    def read(data: Json) -> Any:
        values = absent | data
        for key in data.keys() - as_stored:
            held = values.pop(key)
            if key in readers:
                name, convert = readers[key]
                values[name] = convert(held) if convert else held
        return kind(**values)

    return _Codec(write, read)


def _codec(hint: Any) -> _Codec | None:
    """None for a type whose values are JSON as they are."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return next((_or_scalar(codec) for codec in map(_codec, arguments) if codec), None)
    if origin in (tuple, Sequence):
        if item := _codec(arguments[0]):
            write, read = item
            return _Codec(lambda items: list(map(write, items)), lambda items: tuple(map(read, items)))
        return _Codec(list, tuple)
    if origin in (dict, Mapping) and arguments[0] is int:
        return _Codec(dict, lambda data: {int(key): value for key, value in data.items()})
    if hasattr(hint, "_make"):
        return _Codec(list, hint._make)
    return _record(hint) if hasattr(hint, "__dataclass_fields__") else None


def _or_scalar(codec: _Codec) -> _Codec:
    """For a union of one structured type with None or text."""

    def passing(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda value: value if value is None or type(value) is str else convert(value)

    return _Codec(passing(codec.write), passing(codec.read))
