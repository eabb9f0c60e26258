"""A provider's own compaction block. The model reads nothing that precedes it, so that costs no room."""

from dataclasses import replace

from trimtab.blocks import Decision
from trimtab.window.draft import Draft
from trimtab.window.view import Entry, View
from trimtab.wire.base import Wire


def anchor_step(entries: list[Entry]) -> int:
    """The step of the latest compaction block, or -1."""
    return max((entry.step for entry in entries if entry.message.anchored), default=-1)


def mark_unread(view: View, arrivals: list[Entry], wire: Wire) -> tuple[View, list[Entry]]:
    """Stop counting what precedes a block that has just arrived. It is still sent as it was."""
    if (anchor := anchor_step(arrivals)) < 0:
        return view, arrivals

    def marked(entry: Entry) -> Entry:
        if entry.step >= anchor or entry.patch.unread or entry.message.role in wire.read_before_compaction:
            return entry
        return replace(entry, patch=replace(entry.patch, unread=True), tokens=0, added={})

    return replace(view, entries=list(map(marked, view.entries))), list(map(marked, arrivals))


def drop_unread(draft: Draft) -> None:
    """At a compaction of ours it leaves the request, so that the note may quote it. The live request stays."""
    live = draft.transcript.requests[-1:]
    steps = {entry.step for entry in draft.entries if entry.patch.unread and entry.seq not in live}
    if gone := tuple(entry.seq for entry in draft.entries if entry.step in steps and entry.seq is not None):
        draft.entries = [entry for entry in draft.entries if entry.step not in steps or entry.seq in live]
        handle = draft.transcript.range_handle(min(gone), max(gone))
        draft.decisions.append(Decision("archived", "the provider's compaction block replaces it", gone, handle))
