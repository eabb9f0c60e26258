"""From the previous view and the new messages to the next view. Read `plan` from top to bottom."""

from trimtab.blocks import Decision
from trimtab.errors import BudgetError
from trimtab.values import value_class
from trimtab.window import promises
from trimtab.window.additions import add
from trimtab.window.arrival import admit
from trimtab.window.compaction import compact, note_the_past, standing_inserts, with_opening
from trimtab.window.draft import Draft, Situation
from trimtab.window.lifetimes import fold_finished_turn, retire_while_cheap
from trimtab.window.media import limit_media
from trimtab.window.offers.documents import shrink_unused
from trimtab.window.offers.memories import profile
from trimtab.window.validity import drop_invalid_reasoning
from trimtab.window.view import View, common_length, tokens_of, zones_of


@value_class()
class Plan:
    view: View
    tokens: int
    """Of the history as sent, in our own count."""
    unchanged: int
    """How many entries are as the previous request had them."""
    reason: str | None
    """Why it does not simply extend the previous request."""
    evicted: bool
    rerouted: bool
    stretch: tuple[int, int] | None
    """The first and last message that it archives."""
    decisions: list[Decision]
    warnings: list[str]


def plan(situation: Situation) -> Plan:
    draft = Draft(situation)
    draft.profile = profile(draft)
    try:
        return _plan(draft)
    except BudgetError:
        if not draft.profile:
            raise
    bare = Draft(situation)
    bare.warnings.append("The user's profile does not fit beside this request, and is left out from here on.")
    return _plan(bare)


def _plan(draft: Draft) -> Plan:
    situation = draft.situation
    admit(draft)
    if draft.profile and not situation.previous.length:
        draft.entries = with_opening(draft, draft.entries, (draft.profile,))
    if turn_ended := any(entry.message.role == "user" for entry in situation.arrivals):
        fold_finished_turn(draft)
    shrink_unused(draft)
    retire_while_cheap(draft, turn_ended)
    _show_pins(draft)
    limit_media(draft)

    if replaced := 0 < situation.memo.past == situation.previous.length:
        note_the_past(draft)
    draft, evicted = _extended_or_compacted(draft)
    drop_invalid_reasoning(draft)

    previous = situation.previous.entries
    unchanged = common_length(previous, draft.entries)
    promises.check(draft, unchanged)
    reasons = [situation.prompt_changed] if situation.prompt_changed else []
    reasons += ["the client replaced its history with a summary"] if replaced else []
    reasons += draft.causes[:1] if evicted or unchanged < len(previous) else []
    view = View(draft.entries, len(draft.transcript), draft.memo)
    reason = "; ".join(reasons) or None
    return Plan(
        view,
        draft.tokens,
        unchanged,
        reason,
        evicted,
        bool(situation.prompt_changed),
        draft.stretch,
        draft.decisions,
        draft.warnings,
    )


def _extended_or_compacted(bare: Draft) -> tuple[Draft, bool]:
    """The draft with this step's additions, and whether it had to be compacted to take them."""
    situation, cause = bare.situation, _reason_to_compact(bare)
    extended = bare.fork()
    if not cause or situation.documents:
        add(extended, lambda: extended.budget.room)
        cause = cause or _reason_to_compact(extended)
    if not cause:
        return extended, False
    compacted = bare.fork()
    compacted.causes.insert(0, cause)
    try:
        compact(compacted, wanted=max(extended.tokens - bare.tokens, 0))
    except BudgetError:
        # A note can be larger than the little that it replaces, and then the request may fit as it is.
        add(bare, lambda: _free(bare))
        if situation.demand or bare.tokens > bare.budget.room or _zone_over_cap(bare):
            raise
        return bare, False
    add(compacted, lambda: _free(compacted))
    return compacted, True


def _free(draft: Draft) -> int:
    cap = draft.policy.caps.data
    return min(draft.free, cap - zones_of(draft.entries)["data"]) if cap else draft.free


def _zone_over_cap(draft: Draft) -> str | None:
    caps = draft.policy.caps
    if not (caps.data or caps.state or caps.history):
        return None
    zones = zones_of(draft.entries).items()
    return next((zone for zone, size in zones if zone != "system" and size > (getattr(caps, zone) or size)), None)


def _reason_to_compact(draft: Draft) -> str | None:
    situation, policy, transcript, memo = draft.situation, draft.policy, draft.transcript, draft.memo
    if draft.tokens > draft.budget.trigger(memo.floor):
        return situation.demand or "the input passed the watermark"
    if situation.demand:
        return situation.demand
    if zone := _zone_over_cap(draft):
        return f"the {zone} zone passed its cap"
    # By the last request's size, since that one started any summary.
    if situation.cache_expired and draft.budget.is_near_trigger(tokens_of(situation.previous.entries), memo.floor):
        return "a compaction was near, and the provider's cache had expired"
    if not situation.arrivals or transcript[-1].message.role != "user":
        return None
    if memo.rules_crowded_out:
        return "there may be room for the user's rules again"
    every = policy.summaries.every_turns
    since = transcript[memo.compacted_at - 1].turn if memo.compacted_at else 1
    if every and transcript[-1].turn - since >= every and transcript[-1].turn > policy.lifetimes.recent_turns:
        return f"{every} turns have passed"
    if policy.lifetimes.hide_unrelated and draft.archive.rules.task_starts[1:][-1:] == [len(transcript) - 1]:
        return "a new task started"
    return None


def _show_pins(draft: Draft) -> None:
    framed = [entry for entry in draft.entries if entry.before or entry.message.anchored]
    # What precedes a provider's compaction block is not read, so the pins must stand after the latest.
    opening = framed[-1].before if framed else ()
    shown = [block.text for insert in opening if insert.fence == "pins" for block in insert.blocks]
    if shown != list(draft.situation.pins):
        pins = tuple(insert for insert in standing_inserts(draft) if insert.fence in ("profile", "pins"))
        others = tuple(insert for insert in opening if insert.fence not in ("profile", "pins"))
        draft.entries = with_opening(draft, draft.entries, pins + others)
        draft.causes.append("the pins changed")
