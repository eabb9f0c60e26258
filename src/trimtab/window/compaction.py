"""Compaction: everything but the recent steps becomes one note."""

from dataclasses import replace

from trimtab.blocks import Block, Decision
from trimtab.errors import BudgetError
from trimtab.window.draft import Draft, steps_of
from trimtab.window.lifetimes import fold, one_line, retirement
from trimtab.window.note import Note
from trimtab.window.required import required_steps, shrink_required, sizes_by_name
from trimtab.window.segments import Segment, extract
from trimtab.window.validity import after_compaction, before_compaction
from trimtab.window.view import Entry, Insert, tokens_of, zones_of

_TURNS_SHARE, _TAIL_SHARE = 0.75, 0.15
_MOST_WITH_RULES = 0.85
_SMALLEST_NOTE = 70
_KEPT_FENCES = ("documents", "memory", "stray")


def compact(draft: Draft, wanted: int) -> None:
    """Cut the view well below its trigger, leaving `wanted` tokens free for what this step will add."""
    previous = list(draft.blocks("user-said"))
    before_compaction(draft)
    was_shown = {entry.seq for entry in draft.entries}
    _take_off_notes(draft)
    fold(draft)
    standing = standing_inserts(draft)
    taken = sum(draft.count(insert.text) + 1 for insert in standing)
    required = required_steps(draft)
    smallest, for_rules = _smallest_note(draft), _least_for_rules(draft, required)
    aim = min(draft.span * _MOST_WITH_RULES, draft.budget.room - taken - smallest - for_rules)
    shrink_required(draft, required, taken + smallest, aim)
    steps = {step[0].step: step for step in steps_of(draft.entries)}
    kept = [entry for number in sorted(required) for entry in steps[number]]
    used = tokens_of(kept) + taken
    span = min(draft.span, draft.tokens + taken) if draft.situation.demand else draft.span
    target = int(max(span, min(draft.span, 1000)) * draft.policy.keep_after_compaction)
    most = int(max(draft.span * _MOST_WITH_RULES, used + (draft.budget.room - used) / 2)) - wanted

    note = Note(draft, kept)
    left = draft.budget.room - used - smallest
    note.add_instructions(max(most - used - smallest, min(for_rules, left)), taken)
    note.add_files_in_use(int(draft.budget.room * _MOST_WITH_RULES) - wanted - used - note.used)
    free = max(target - used - note.used, min(max(span, 1000) // 5, draft.span // 5, (most - used - note.used) // 2))
    kept = _with_tail(draft, required, min(free, left - note.used), wanted)
    note.see(kept)
    note.add_the_rest(_segments(draft, kept, required), free - (tokens_of(kept) + taken - used))

    while True:
        entries = with_opening(draft, kept, (*standing, *note.inserts()))
        zones, caps = zones_of(entries), draft.policy.caps
        excess = max(
            tokens_of(entries) - draft.budget.room,
            zones["state"] - (caps.state or zones["state"]),
            zones["history"] - (caps.history or zones["history"]),
        )
        if excess <= 0:
            break
        if not note.shed(excess):
            raise _too_big(draft, kept, required, taken, tokens_of(entries) - tokens_of(kept) - taken)
    draft.entries = entries
    horizon = note.segments[-1].last + 1 if note.segments else 0
    draft.memo = replace(
        draft.memo,
        horizon=horizon,
        segments=tuple(note.segments),
        floor=draft.tokens,
        compacted_at=len(draft.transcript),
        rules_crowded_out=for_rules > max(left, 0),
    )
    _report(draft, was_shown, previous)
    after_compaction(draft)


def standing_inserts(draft: Draft) -> tuple[Insert, ...]:
    situation = draft.situation
    pins = (draft.insert("pins", [Block("pin", pin) for pin in situation.pins]),) if situation.pins else ()
    return pins + ((draft.insert("task", [Block("task", situation.task)]),) if situation.task else ())


def with_opening(draft: Draft, entries: list[Entry], inserts: tuple[Insert, ...]) -> list[Entry]:
    """The entries with these inserts at the start of the first user message, which is made if there is none."""
    at = max((at + 1 for at, entry in enumerate(entries) if entry.message.anchored), default=0)
    while 0 < at < len(entries) and entries[at].step == entries[at - 1].step:
        at += 1
    rest = entries[at:]
    if rest and rest[0].seq is None and rest[0].step < 0:
        rest = rest[1:]
    if rest and rest[0].message.role == "user":
        return [*entries[:at], draft.editor.framed(rest[0], inserts, rest[0].after), *rest[1:]]
    if not inserts:
        return entries[:at] + rest
    opening = draft.editor.framed(draft.editor.made(draft.editor.wire.user_message(""), -1), inserts, ())
    return [*entries[:at], opening, *rest]


def _take_off_notes(draft: Draft) -> None:
    draft.entries = [
        draft.editor.framed(entry, (), tuple(insert for insert in entry.after if insert.fence in _KEPT_FENCES))
        for entry in draft.entries
        if entry.step >= 0
    ]


def _smallest_note(draft: Draft) -> int:
    """The room for a bare record of everything, which no note can do without."""
    label = Segment(0, len(draft.transcript) - 1, (), ()).label(draft.transcript)
    record = draft.insert("background", [Block("summary", "archived", label)])
    return max(draft.count(record.text) + 8, _SMALLEST_NOTE)


def _least_for_rules(draft: Draft, required: dict[int, str]) -> int:
    """The room that the user's rules may claim ahead of a result that must stay."""
    rules = [
        s for s in draft.archive.rules.current if s.is_firm and draft.transcript[s.source.seq].step not in required
    ][-20:]
    # The task's opening may take half of the room.
    wanted = sum(2 * (draft.count(rule.text) + 8) for rule in rules)
    return wanted and min(wanted + _SMALLEST_NOTE, max(draft.span // 7, 2 * _SMALLEST_NOTE))


def _with_tail(draft: Draft, required: dict[int, str], free: int, wanted: int) -> list[Entry]:
    """The required steps, and the recent ones that fit."""
    transcript, lifetimes = draft.transcript, draft.policy.lifetimes
    requests = transcript.requests[-lifetimes.recent_turns :]
    first = transcript[requests[0]].step if len(requests) == lifetimes.recent_turns else 0
    if lifetimes.hide_unrelated and (starts := draft.archive.rules.task_starts):
        first = max(first, transcript[starts[-1]].step)
    first = max(first, draft.memo.horizon)
    recent = [entry for entry in draft.entries if entry.step >= first and entry.step not in required]
    turns_fit = tokens_of(recent) <= free * _TURNS_SHARE
    room = tokens_of(recent) if turns_fit else int(free * _TAIL_SHARE)
    if cap := draft.policy.caps.data:
        taken = tokens_of([entry for entry in draft.entries if entry.step in required])
        room = min(room, int(cap * draft.policy.keep_after_compaction) - taken - wanted)
    start = at = len(draft.entries)
    while at and draft.entries[at - 1].step >= first:
        end, step = at, draft.entries[at - 1].step
        while at and draft.entries[at - 1].step == step:
            at -= 1
        decisions = len(draft.decisions)
        if step not in required:
            _retire(draft, at, end, may_expire=not turns_fit)
            if (room := room - tokens_of(draft.entries[at:end])) < 0:
                del draft.decisions[decisions:]
                break
        start = at
    held = [entry for entry in draft.entries[:start] if entry.step in required]
    # After an earlier user or system message, the tail must open with the assistant, so that roles alternate.
    while (
        held
        and start < len(draft.entries)
        and draft.entries[start].message.role == "user"
        and draft.entries[start].step not in required
    ):
        start += 1
    return held + draft.entries[start:]


def _retire(draft: Draft, start: int, end: int, may_expire: bool) -> None:
    for at, source in draft.results(start):
        if at >= end:
            break
        if (retired := retirement(draft, source, may_expire)) and (line := one_line(draft, at, source, retired[0])):
            draft.show(at, source, line)
            draft.decide(*retired, source)


def _segments(draft: Draft, kept: list[Entry], required: dict[int, str]) -> list[Segment]:
    """The earlier segments, and one for what leaves now."""
    steps = {entry.step for entry in kept}
    gone = [entry.step for entry in draft.entries if entry.step not in steps]
    segments = list(draft.memo.segments)
    if not gone:
        return segments
    end = min((step for step in steps if step > gone[-1]), default=len(draft.transcript))
    if end <= draft.memo.horizon:
        return segments
    segment = extract(draft.archive, draft.memo.horizon, end - 1)
    handle = draft.transcript.range_handle(segment.first, segment.last)
    if written := draft.situation.written.get(handle):
        segment = replace(segment, lines=tuple(filter(None, map(str.strip, written.splitlines()))), by_model=True)
        draft.decisions.append(Decision("summarised", "written by the summariser", handle=handle))
    draft.stretch = (segment.first, segment.last)
    return [*segments, segment]


def _too_big(draft: Draft, kept: list[Entry], required: dict[int, str], taken: int, note: int) -> BudgetError:
    caps = draft.policy.caps
    if caps.state and taken > caps.state:
        return BudgetError(caps.state, {"pins and the task": taken}, "the state zone's cap")
    if caps.history and tokens_of(kept) + taken + note <= draft.budget.room:
        return BudgetError(caps.history, {"the record of what is archived": note}, "the history zone's cap")
    return draft.budget.error(
        {"pins and the task": taken, **sizes_by_name(kept, required), "the record of what is archived": note}
    )


def _report(draft: Draft, was_shown: set[int | None], previous: list[Block]) -> None:
    transcript, shown = draft.transcript, {entry.seq for entry in draft.entries}
    if gone := sorted(seq for seq in was_shown - shown if seq is not None):
        handle = transcript.range_handle(gone[0], gone[-1])
        draft.decisions.append(Decision("archived", "older than the steps that stay", tuple(gone), handle))
        retired = {decision.handle for decision in draft.decisions}
        for source in (source for seq in gone for source in transcript[seq].results if source.handle not in retired):
            if (ended := retirement(draft, source, may_expire=False)) and ended[0] == "superseded":
                draft.decide(*ended, source)
    quoted = {block.text for block in draft.blocks("user-said")}
    before = {block.span for block in previous}
    statements = draft.archive.rules
    for statement in statements.all:
        source = statement.source
        held = statement.is_firm if draft.policy.capture_rules else False
        was_there = source.seq in was_shown or (source.seq, source.part, statement.start, statement.end) in before
        if (
            (held or source.seq in statements.task_starts[-1:])
            and was_there
            and source.seq not in shown
            and statement.text not in quoted
        ):
            draft.decide(
                "rule left", "the user's words outgrew their room; recall can bring it back", source, statement.text
            )
    if reread := sorted(file.name for file in draft.archive.files if file.rereads > 1):
        draft.warnings.append(f"The agent keeps reading the same text again: {', '.join(reread[:5])}.")
