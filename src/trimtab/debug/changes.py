"""What changed between two calls, and where a provider's cache stops matching."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff
from itertools import zip_longest
from typing import Any, Literal

from trimtab.debug.causes import Causes
from trimtab.debug.needle import AROUND_CHARS
from trimtab.debug.shown import PURPOSES, Shown
from trimtab.debug.version import Version
from trimtab.jsonio import compact
from trimtab.messages import Json
from trimtab.store.codec import to_stored

# difflib is quadratic at worst, so longer texts are shown as replaced whole.
_MOST_LINES_MATCHED = 2000
_LINE_MARK = re.compile(r"\[(?:line \d+|…)\]")
_NO_WORD = re.compile(r"\W+")
GROUPS = {
    "left": "Left the view",
    "kept": "Kept in the note",
    "dropped": "No longer in the note",
    "edited": "Shortened or edited",
    "new": "New",
    "moved": "Same text, new place or label",
}
"""The groups of a diff in order, with their titles."""
_BESIDE_THE_NOTE = ("", "profile", "pins", "task", "recall", "memory", "documents", "stray")


@dataclass(frozen=True, slots=True)
class Change:
    change: Literal["added", "removed", "changed", "moved"]
    block: Shown
    reason: str = ""
    lines: tuple[str, ...] = ()
    """For a changed block, a unified diff."""
    group: str = ""
    """One of `GROUPS`."""
    quoted: bool = False
    """It is a message that left, and the newer call quotes some of it."""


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
    """In the order of `GROUPS`."""


def diff(old: Version, new: Version) -> Diff:
    descends = old.conversation == new.conversation and old.number in new.branch
    between = new.branch[new.branch.index(old.number) + 1 :] if descends else []
    order = list(GROUPS)
    changes = sorted(_changes(old, new, between), key=lambda change: order.index(change.group))
    was, now = (dict(_flattened({**v.policy, **to_stored(v.manifest.limits)})) for v in (old, new))
    settings = {key: (was.get(key), now.get(key)) for key in {**was, **now} if was.get(key) != now.get(key)}
    shared, broken = _prefix(old, new, between)
    return Diff(old.number, new.number, old.tokens, new.tokens, shared, broken, settings, changes)


def _changes(old: Version, new: Version, between: list[int]) -> Iterator[Change]:
    before, after = ({block.id: block for block in version.blocks} for version in (old, new))
    had, has, reasons = _Additions(old), _Additions(new), _Reasons(old, new, between)
    for block in (block for name, block in before.items() if name not in after):
        if block.fence:
            # Where its text is still there, the block that now has it stands for both.
            if not has.hold(block):
                yield Change("removed", block, reasons.left(block), group=_group(block, "dropped", "left"))
        elif has.hold(block):
            yield Change("moved", block, "the message left, and all its words are quoted", group="moved")
        else:
            is_quoted = (block.seq, block.part) in has.quoted
            yield Change("removed", block, reasons.left(block), group="left", quoted=is_quoted)
    for name, block in after.items():
        if name in before:
            if block.text != before[name].text:
                yield Change("changed", block, reasons.edited(block), _lines(before[name].text, block.text), "edited")
        elif block.fence and had.hold(block):
            yield Change("moved", block, f"it was already shown, and is now in the {block.section}", group="moved")
        else:
            yield Change("added", block, reasons.came(block), group=_group(block, "kept", "new"))


def _group(block: Shown, in_the_note: str, otherwise: str) -> str:
    return otherwise if block.fence in _BESIDE_THE_NOTE else in_the_note


class _Additions:
    """The texts that Trimtab added to a call, however they are cut and labelled."""

    def __init__(self, version: Version) -> None:
        added = [block for block in version.blocks if block.fence]
        self._lines = {line.strip() for block in added for line in block.text.splitlines()}
        self.quoted: dict[tuple[int | None, int], str] = defaultdict(str)
        """The words that are quoted of each source."""
        for block in (block for block in added if block.seq is not None):
            self.quoted[block.seq, block.part] += "" if block.kind == "action" else _NO_WORD.sub("", block.text)

    def hold(self, block: Shown) -> bool:
        words = _NO_WORD.sub("", block.text)
        if words and words in self.quoted.get((block.seq, block.part), ""):
            return True
        lines = (line.strip() for line in block.text.splitlines() if not _LINE_MARK.fullmatch(line))
        return bool(block.fence) and self._lines.issuperset(filter(None, lines))


class _Reasons:
    """Why each block differs. `between` are the calls that lead from the older to the newer, if any do."""

    def __init__(self, old: Version, new: Version, between: list[int]) -> None:
        self._old, self._new, self._between = old, new, between
        self._last_change: dict[int | str | None, tuple[int, Causes]] = {}
        for delta in new.timeline.deltas(between, old.logged.entries):
            if delta.removed:
                touched = [e.seq for e in delta.removed] + [b.text for e in delta.removed for b in e.blocks]
                self._last_change |= dict.fromkeys(touched, (delta.number, Causes(delta)))

    def left(self, block: Shown) -> str:
        if block.message is None:
            is_hidden = block.kind == "tool" and self._new.manifest.routed.hides(block.tool)
            return "the tool is not loaded" if is_hidden else "the system prompt or the tools changed"
        if not self._between:
            return f"call {self._new.number} is earlier, or on another branch"
        if not (found := self._last_change.get(block.text if block.fence else block.seq)):
            return "the view was rebuilt without it"
        number, causes = found
        if block.fence or block.seq is None:
            action, reason = causes.of_addition(block.kind, block.key, block.text)
        else:
            action, reason = causes.of_message(block.seq, block.part, block.kind)
        return f"{action} at call {number}: {reason}"

    def edited(self, block: Shown) -> str:
        return f"{block.state} {block.reason}" if block.reason else self.left(block)

    def came(self, block: Shown) -> str:
        if block.fence:
            return f"{block.section}: {PURPOSES.get(block.section, 'Trimtab added it')}"
        if block.message is None:
            was_hidden = block.kind == "tool" and self._old.manifest.routed.hides(block.tool)
            return "the tool was loaded" if was_hidden else "the system prompt or the tools changed"
        return "Trimtab wrote it to keep the request valid" if block.seq is None else "the caller sent it"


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
