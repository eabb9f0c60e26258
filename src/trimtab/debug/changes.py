"""What changed between two calls, and where a provider's cache stops matching."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff
from itertools import zip_longest
from typing import Any, Literal

from trimtab.debug.needle import AROUND_CHARS
from trimtab.debug.shown import Shown
from trimtab.debug.version import Version
from trimtab.jsonio import compact
from trimtab.messages import Json
from trimtab.store.codec import to_stored

# difflib is quadratic at worst, so longer texts are shown as replaced whole.
_MOST_LINES_MATCHED = 2000


@dataclass(frozen=True, slots=True)
class Change:
    change: Literal["added", "removed", "changed"]
    block: Shown
    reason: str = ""
    lines: tuple[str, ...] = ()
    """For a changed block, a unified diff."""


@dataclass(frozen=True, slots=True)
class PrefixBreak:
    """The first place at which the newer request does not repeat the older."""

    where: str
    old: str
    new: str
    reason: str


@dataclass(frozen=True, slots=True)
class Diff:
    old: int
    new: int
    old_tokens: int
    new_tokens: int
    shared_tokens: int
    """The size of the whole messages before the break."""
    prefix_break: PrefixBreak | None
    settings: dict[str, tuple[Any, Any]]
    """The policy's settings and the limits that differ."""
    changes: list[Change]


def diff(old: Version, new: Version) -> Diff:
    before, after = ({block.id: block for block in version.blocks} for version in (old, new))
    descends = old.conversation == new.conversation and old.number in new.branch
    between = new.branch[new.branch.index(old.number) + 1 :] if descends else []
    fates = old.fates(between)

    def reason(name: str) -> str:
        fate = fates.get(name)
        return f"{fate.action} at call {fate.call}: {fate.reason}" if fate else ""

    changes = [Change("removed", block, reason(name)) for name, block in before.items() if name not in after]
    for name, block in after.items():
        if name not in before:
            changes.append(Change("added", block))
        elif block.text != before[name].text:
            changes.append(Change("changed", block, reason(name), _lines(before[name].text, block.text)))
    was, now = (dict(_flattened({**v.policy, **to_stored(v.manifest.limits)})) for v in (old, new))
    settings = {key: (was.get(key), now.get(key)) for key in {**was, **now} if was.get(key) != now.get(key)}
    shared, broken = _prefix(old, new, between)
    return Diff(old.number, new.number, old.tokens, new.tokens, shared, broken, settings, changes)


def _prefix(old: Version, new: Version, between: list[int]) -> tuple[int, PrefixBreak | None]:
    shared = 0
    for was, now in zip_longest(_read_in_order(old), _read_in_order(new)):
        if was is None:
            break
        if now is None:
            return shared, PrefixBreak(was[0], was[1][: AROUND_CHARS * 2], "", "the request ends before it")
        if was[1] != now[1]:
            at = next(at for at, (one, other) in enumerate(zip_longest(was[1], now[1])) if one != other)
            excerpts = [text[max(at - AROUND_CHARS, 0) : at + AROUND_CHARS] for text in (was[1], now[1])]
            reasons = (f"call {n}: {why}" for n in between if (why := new.timeline.manifests[n].reason))
            cause = next(reasons, "") if now[0].startswith("message") else "it differs between the two requests"
            return shared, PrefixBreak(now[0], excerpts[0], excerpts[1], cause or "the histories differ")
        shared += now[2]
    return shared, None


def _read_in_order(version: Version) -> Iterator[tuple[str, str, int]]:
    """The name, the content and the tokens of each thing that a cache matches."""
    yield "the model's name", version.manifest.model or "", 0
    for name, kind in (("the tools", "tool"), ("the system prompt", "system")):
        blocks = [block for block in version.blocks if block.kind == kind and block.message is None]
        yield name, "\n".join(block.text for block in blocks), sum(block.tokens for block in blocks)
    sizes = [0] * len(version.entries)
    for block in version.blocks:
        if block.message is not None:
            sizes[block.message] += block.tokens
    for at, entry in enumerate(version.entries):
        content = dict(sorted(version.wire.identity(entry.sent).items(), key=lambda item: (item[0] != "role", item[0])))
        yield f"message {at + 1} of the request", compact(content), sizes[at]


def _lines(old: str, new: str) -> tuple[str, ...]:
    was, now = old.splitlines(), new.splitlines()
    if max(len(was), len(now)) > _MOST_LINES_MATCHED:
        return (*(f"-{line}" for line in was), *(f"+{line}" for line in now))
    return tuple(unified_diff(was, now, lineterm="", n=2))[2:]


def _flattened(settings: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
