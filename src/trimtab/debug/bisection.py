"""Shrinking a request to the few blocks that a misbehaviour needs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TypeAlias

from trimtab.debug.review import required_steps
from trimtab.debug.shown import Shown
from trimtab.debug.version import Version
from trimtab.errors import InputError
from trimtab.evaluation.cases import Case
from trimtab.jsonio import plain
from trimtab.messages import Json
from trimtab.window.view import Entry, Insert, common_length

Judge: TypeAlias = Callable[[Json], object]
"""True if this request shows the misbehaviour."""
MAX_TRIALS = 200
"""A trial may be a paid call. This finds about fifteen culprits among a thousand blocks."""
OMITTED = "[omitted]"
_SYSTEM_PROMPT = "system"
_QUOTED_CHARS = 200
"""A saved check quotes one line of a culprit, cut so that the case stays readable."""
_Unit: TypeAlias = int | str


@dataclass(frozen=True, slots=True)
class Bisection:
    request: Json
    """The smallest request that showed the misbehaviour."""
    culprits: list[Shown]
    """The blocks that the request holds besides the tools, the live request and the newest step."""
    candidates: int
    kept: int
    """How many candidates it holds. A step counts as one, as do the system prompt and each block that Trimtab added."""
    trials: int
    minimal: bool
    """False if the trials ran out before each culprit was shown to be needed."""
    version: Version = field(repr=False)

    def case(self, must_see: Sequence[str] | str = (), must_not_see: Sequence[str] | str = ()) -> Case:
        """A regression case: the whole history, for a policy to fit. By default, the culprits must not be seen."""
        if not must_see and not must_not_see:
            # A case holds messages only, so a check on a pin or a document could never fail.
            said = (block for block in self.culprits if block.seq is not None and block.kind not in ("call", "other"))
            texts = (block.text for block in said)
            must_not_see = [max(text.splitlines(), key=len)[:_QUOTED_CHARS] for text in texts if text.strip()]
            if not must_not_see:
                raise InputError("No message is to blame. Say what the call must see.")
        version = self.version
        labels = {"wire": version.wire.name, "budget": version.manifest.trigger, "kinds": "regression"}
        return Case.of(version.original(), must_see=must_see, must_not_see=must_not_see, **labels)


class _OutOfTrialsError(Exception):
    pass


def bisect(version: Version, judge: Judge, *, max_trials: int = MAX_TRIALS) -> Bisection:
    """Find each needed block by binary search, which takes about log2(n) trials a block."""
    requests = _Requests(version)
    verdicts: dict[frozenset[_Unit], bool] = {}

    def shows(units: Collection[_Unit]) -> bool:
        if (key := frozenset(units)) not in verdicts:
            if verdicts and len(verdicts) >= max_trials:
                raise _OutOfTrialsError
            verdicts[key] = bool(judge(requests.holding(key)))
        return verdicts[key]

    if not shows(requests.units):
        raise InputError(f"The judge sees no misbehaviour in call {version.number} as it was sent: nothing to shrink.")
    try:
        best, minimal = frozenset(_minimise(list(requests.units), shows)), True
    except _OutOfTrialsError:
        best, minimal = min((units for units, bad in verdicts.items() if bad), key=len), False
    culprits = [block for block in version.blocks if requests.unit_of(block) in best]
    return Bisection(requests.holding(best), culprits, len(requests.units), len(best), len(verdicts), minimal, version)


def _minimise(rest: list[_Unit], shows: Callable[[Collection[_Unit]], bool]) -> list[_Unit]:
    needed: list[_Unit] = []
    # `needed + rest` has always been seen to misbehave, so the result has too, however odd the judge.
    while rest and not shows(needed):
        low, high = 0, len(rest)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if shows(needed + rest[:middle]) else (middle, high)
        needed, rest = [*needed, rest[high - 1]], rest[: high - 1]
    while (spare := next((unit for unit in needed if shows(set(needed) - {unit})), None)) is not None:
        needed.remove(spare)
    return needed


class _Requests:
    """Valid requests made of some of a call's blocks. A step goes whole, so calls stay with their results."""

    def __init__(self, version: Version) -> None:
        self._version, self._wire, self._body = version, version.wire, version.request()
        self._required = required_steps(version)
        self.units = dict.fromkeys(unit for block in version.blocks if (unit := self.unit_of(block)) is not None)
        self._added: dict[int | None, list[str]] = defaultdict(list)
        for block in version.blocks:
            if block.fence:
                self._added[block.message].append(block.id)

    def unit_of(self, block: Shown) -> _Unit | None:
        """None for what always stays."""
        if block.fence:
            return block.id
        if block.message is None:
            return _SYSTEM_PROMPT if block.kind == "system" else None
        step = self._version.entries[block.message].step
        return None if step in self._required else step

    def holding(self, units: frozenset[_Unit]) -> Json:
        body, lead = self._body, self._wire.parse(self._body).lead
        prompt_gone = _SYSTEM_PROMPT in self.units and _SYSTEM_PROMPT not in units
        if prompt_gone:
            body, lead = {key: value for key, value in body.items() if key != self._wire.system_key}, []
        entries = list(self._entries(units))
        intact = 0 if prompt_gone else common_length(entries, self._version.entries)
        # A signature covers all that came before it, so after a cut the provider would refuse it.
        if any(entry.message.bound_reasoning for entry in entries[intact:]):
            edit = self._version.editor.patched
            entries = list(
                filter(None, (edit(e, drop_reasoning=True) if e.message.bound_reasoning else e for e in entries))
            )
        request: Json = plain(self._wire.build(body, lead + [entry.sent for entry in entries]))
        return request

    def _entries(self, units: frozenset[_Unit]) -> Iterator[Entry]:
        editor, last, gap = self._version.editor, "", False
        for step, group in groupby(enumerate(self._version.entries), lambda pair: pair[1].step):
            members = [self._framed(at, entry, units) for at, entry in group]
            cut = step not in units and step not in self._required and not (step < 0 and members[0].inserts)
            if cut:
                # What was added to a step can stay without it.
                text = "\n\n".join(insert.text for entry in members for insert in entry.inserts)
                members, gap = [editor.made(self._wire.user_message(text), step)] if text else [], True
                if not members:
                    continue
            if gap and (role := _missing_role(last, members[0].message.role)):
                filler = self._wire.user_message if role == "user" else self._wire.assistant_message
                yield editor.made(filler(OMITTED), step)
            yield from members
            last, gap = members[-1].message.role, cut

    def _framed(self, at: int, entry: Entry, units: frozenset[_Unit]) -> Entry:
        if units.issuperset(self._added[at]):
            return entry
        ids = iter(self._added[at])

        def thinned(insert: Insert) -> Iterator[Insert]:
            stays = [next(ids) in units for _ in range(len(insert.blocks) or 1)]
            if any(stays):
                verdicts = iter(stays)
                yield replace(insert, pieces=tuple(p for p in insert.pieces if isinstance(p, str) or next(verdicts)))

        before, after = (tuple(kept for one in side for kept in thinned(one)) for side in (entry.before, entry.after))
        return self._version.editor.framed(entry, before, after)


def _missing_role(previous: str, following: str) -> str | None:
    """The role of the filler that a gap needs: some models want a user first, and many strict turns."""
    if following == "user":
        return "assistant" if previous in ("user", "tool", "system") else None
    return "user" if previous in ("", "assistant") else None
