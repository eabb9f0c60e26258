"""Compaction: everything but the recent steps becomes one note."""

from dataclasses import replace

from trimtab.blocks import Block, Decision
from trimtab.errors import BudgetError
from trimtab.window import sections, segments
from trimtab.window.allocation import Claims, allocate
from trimtab.window.draft import Draft
from trimtab.window.lifetimes import fold, retirement
from trimtab.window.note import Note
from trimtab.window.offers.carried_chunks import report_left
from trimtab.window.offers.scene import Scene
from trimtab.window.required import required_steps, shrink_required, sizes_by_name
from trimtab.window.validity import after_compaction, before_compaction
from trimtab.window.view import Entry, Insert, tokens_of, zones_of

_KEPT_FENCES = ("documents", "memory", "stray")
_LEDGER_BESIDE_A_SUMMARY = 4000
"""Tokens. The client compacted to have room, so the record of what it dropped stays short."""


def compact(draft: Draft, wanted: int) -> None:
    """Cut the view well below its trigger, leaving `wanted` tokens free for what this step will add."""
    before_compaction(draft)
    before = Scene(draft, draft.entries, [block for entry in draft.entries for block in entry.blocks])
    _take_off_notes(draft)
    fold(draft)
    _take_summary(draft)
    pinned, required = standing_inserts(draft), required_steps(draft)
    claims = Claims.of(draft, required, sum(draft.count(insert.text) + 1 for insert in pinned))
    shrink_required(draft, required, claims.hard, claims.room_for_required(draft))
    crowded = claims.rules > max(
        draft.budget.room - claims.hard - sum(sizes_by_name(draft.entries, required).values()), 0
    )

    kept, note = allocate(draft, required, claims, wanted)
    horizon = _horizon(draft, kept)
    # The sections were filled by estimates, so the whole is counted, and gives way until it fits.
    while (
        excess := _excess(draft, entries := with_opening(draft, kept, (*pinned, *note.inserts(draft, kept, horizon))))
    ) > 0:
        if not note.bundles:
            raise _too_big(
                draft, kept, required, claims.standing, tokens_of(entries) - tokens_of(kept) - claims.standing
            )
        note = note.shed(excess, draft)

    report_left(draft, kept, note.blocks)
    _record_stretch(draft, horizon, note)
    draft.entries = entries
    draft.memo = replace(
        draft.memo, horizon=horizon, floor=draft.tokens, compacted_at=len(draft.transcript), rules_crowded_out=crowded
    )
    _report(draft, before, Scene(draft, entries, note.blocks))
    after_compaction(draft)


def note_the_past(draft: Draft) -> None:
    """After the client's own compaction, add what a summary loses. The client's messages stay as they are."""
    pinned, note = standing_inserts(draft), Note()
    free = (draft.span - draft.tokens) // 2
    for section in (*sections.ASSURED, sections.LEDGER):
        wanted = section.room(draft.span if section in sections.ASSURED else min(free, _LEDGER_BESIDE_A_SUMMARY))
        note = note.with_section(section, draft, draft.entries, min(wanted, free - note.tokens))
    draft.entries = with_opening(draft, draft.entries, (*pinned, *note.inserts(draft, draft.entries, draft.memo.past)))


def standing_inserts(draft: Draft) -> tuple[Insert, ...]:
    situation = draft.situation
    pins = (draft.insert("pins", [Block("pin", pin) for pin in situation.pins]),) if situation.pins else ()
    profile = (draft.profile,) if draft.profile else ()
    return profile + pins + ((draft.insert("task", [Block("task", situation.task)]),) if situation.task else ())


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


def _take_summary(draft: Draft) -> None:
    """A summary replaces every stretch that it reaches."""
    if summary := draft.situation.summary:
        draft.memo = replace(draft.memo, segments=segments.with_summary(draft.memo.segments, summary))
        handle = draft.transcript.range_handle(summary.first, summary.last)
        draft.decisions.append(Decision("summarised", "written by the summariser", handle=handle))


def _horizon(draft: Draft, kept: list[Entry]) -> int:
    """The position of the first step after the last one that leaves."""
    staying = {entry.step for entry in kept}
    last = max((entry.step for entry in draft.entries if entry.step not in staying), default=None)
    if last is None:
        return draft.memo.horizon
    return max(min((step for step in staying if step > last), default=len(draft.transcript)), draft.memo.horizon)


def _excess(draft: Draft, entries: list[Entry]) -> int:
    zones, caps = zones_of(entries), draft.policy.caps
    return max(
        tokens_of(entries) - draft.budget.room,
        zones["state"] - (caps.state or zones["state"]),
        zones["history"] - (caps.history or zones["history"]),
    )


def _record_stretch(draft: Draft, horizon: int, note: Note) -> None:
    known = draft.memo.segments
    if horizon > draft.memo.horizon:
        draft.stretch = (draft.memo.horizon, horizon - 1)
    if (first := known[-1].last + 1 if known else 0) < horizon:
        added = segments.described(draft.archive, first, horizon - 1, note.blocks)
        draft.memo = replace(draft.memo, segments=segments.bounded([*known, added]))


def _too_big(draft: Draft, kept: list[Entry], required: dict[int, str], taken: int, note: int) -> BudgetError:
    caps = draft.policy.caps
    if caps.state and taken > caps.state:
        return BudgetError(caps.state, {"pins and the task": taken}, "the state zone's cap")
    if caps.history and tokens_of(kept) + taken + note <= draft.budget.room:
        return BudgetError(caps.history, {"the record of what is archived": note}, "the history zone's cap")
    return draft.budget.error(
        {"pins and the task": taken, **sizes_by_name(kept, required), "the record of what is archived": note}
    )


def _report(draft: Draft, before: Scene, after: Scene) -> None:
    transcript = draft.transcript
    if gone := sorted(before.in_view - after.in_view):
        handle = transcript.range_handle(gone[0], gone[-1])
        draft.decisions.append(Decision("archived", "older than the steps that stay", tuple(gone), handle))
        retired = {decision.handle for decision in draft.decisions}
        for source in (source for seq in gone for source in transcript[seq].results if source.handle not in retired):
            if (ended := retirement(draft, source, may_expire=False)) and ended[0] == "superseded":
                draft.decide(*ended, source)
    for rule in draft.archive.rules.current:
        place = (rule.source, rule.start, rule.end)
        if rule.is_firm and before.shows(*place) and not after.shows(*place):
            why = "the user's words outgrew their room; recall can bring it back"
            draft.decide("rule left", why, rule.source, rule.text)
    for source, span in draft.archive.standing.in_force():
        if before.shows(source, span.start, span.end) and not after.shows(source, span.start, span.end):
            draft.warnings.append(f"The application's instructions in {source.handle} no longer fit the window.")
    if reread := sorted(file.name for file in draft.archive.files if file.rereads > 1):
        draft.warnings.append(f"The agent keeps reading the same text again: {', '.join(reread[:5])}.")
