"""System messages inside the history: which of them outlast a compaction, and where they may stand."""

from collections import Counter
from dataclasses import replace

from trimtab.window.draft import Draft
from trimtab.window.view import Entry

_SHARE = 0.25
"""Of the history's room. With more, reminders would take most of what a compaction keeps."""
_SHARE_WITH_LASTING = 0.5
"""Of the hard limit, for the messages that `_is_lasting` names. The other half is left for the work."""


def thin_system_messages(draft: Draft) -> None:
    """Archive the cleared, empty and repeated ones, and then the oldest of those that outgrow their room."""
    if not any(entry.message.role == "system" for entry in draft.entries):
        return
    entries = _in_first_order(draft)
    last_input = max((e.step for e in entries if e.message.role in ("user", "tool")), default=-1)
    step_tokens: Counter[int] = Counter()
    for entry in entries:
        step_tokens[entry.step] += entry.tokens
    leaving: dict[Entry, str] = {}
    wanted: dict[tuple[str, tuple[str, ...], bool], Entry] = {}
    for entry in reversed(entries):
        message = entry.message
        if message.role != "system":
            continue
        if message.transient and entry.step < last_input:
            leaving[entry] = "the provider no longer shows this system message"
        elif not (message.text.strip() or message.fixed or message.media_bytes):
            leaving[entry] = "the system message is empty"
        elif wanted.setdefault((message.text, message.fixed, message.transient), entry) is not entry:
            leaving[entry] = "a later system message repeats it"
    newest_first, used, crowded_out = list(wanted.values()), 0, 0
    first_reply = next(
        (r.seq for r in draft.transcript.records if r.message.role == "assistant"), len(draft.transcript)
    )
    lasting = [entry for entry in newest_first if _is_lasting(entry, first_reply) or entry is newest_first[0]]
    others = [entry for entry in newest_first if entry not in lasting]
    for group, room in ((lasting, draft.budget.room * _SHARE_WITH_LASTING), (others, draft.span * _SHARE)):
        for entry in group:
            if used + step_tokens[entry.step] <= room or entry is entries[-1]:
                used += step_tokens[entry.step]
            else:
                leaving[entry] = "later system messages outgrew their room"
                crowded_out += 1
    # One alone in the request cannot leave it empty.
    draft.entries = [entry for entry in entries if entry not in leaving] or entries[-1:]
    for entry, reason in reversed(leaving.items()):
        if entry.seq is not None:
            draft.decide("archived", reason, draft.transcript[entry.seq].sources[0])
    if crowded_out:
        draft.warnings.append(f"Later system messages outgrew their room, and {crowded_out} of them were archived.")


def _is_lasting(entry: Entry, first_reply: int) -> bool:
    """It was sent before the model first spoke, as an environment is, or it changes the tools or the settings."""
    return (entry.seq or 0) < first_reply or bool(entry.message.fixed)


def _in_first_order(draft: Draft) -> list[Entry]:
    """The entries, with those that `place_system_messages` moved back in their own steps."""
    moved = {
        entry: replace(entry, step=step)
        for entry in draft.entries
        if entry.message.role == "system"
        and entry.seq is not None
        and (step := draft.transcript[entry.seq].step) != entry.step
    }
    entries = [moved.get(entry, entry) for entry in draft.entries]
    return sorted(entries, key=lambda entry: entry.step) if moved else entries


def misplaced(entries: list[Entry]) -> bool:
    """Whether a run of system messages fails to follow a user message, or to precede the assistant or the end."""
    roles = ["", *(entry.message.role for entry in entries), "assistant"]
    return any(
        role == "system" and (roles[at - 1] in ("", "assistant") or roles[at + 1] in ("user", "tool"))
        for at, role in enumerate(roles)
    )


def place_system_messages(draft: Draft) -> None:
    """Move each one that has lost its neighbours to the next place that the format allows, or else to the last."""
    if not (draft.editor.wire.places_system_messages and misplaced(draft.entries)):
        return
    placed: list[Entry] = []
    waiting: list[Entry] = []
    last_place = 0
    for entry in (*draft.entries, None):
        if entry and entry.message.role == "system":
            waiting.append(entry)
            continue
        if placed and placed[-1].message.role != "assistant" and (not entry or entry.message.role == "assistant"):
            placed += (_after(placed[-1], one) if one.step < placed[-1].step else one for one in waiting)
            waiting, last_place = [], len(placed)
        placed += [entry] if entry else []
    if waiting and not last_place:
        return
    placed[last_place:last_place] = [_after(placed[last_place - 1], one) for one in waiting]
    draft.entries = placed


def _after(previous: Entry, moved: Entry) -> Entry:
    """Steps must stay in order, so a message that moved joins the one before it, unless that is the note's."""
    return replace(moved, step=max(previous.step, 0))
