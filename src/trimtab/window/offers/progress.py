"""The task's state as the conversation shows it, for programs and sub-agents: the goal, what is done, what is next."""

from trimtab.blocks import Block
from trimtab.history import plans
from trimtab.history.archive import Archive
from trimtab.history.outcomes import ending_of
from trimtab.history.turns import calls_of
from trimtab.window.offers.labels import call_label, gist

_LATEST_CALLS = 60


def steps(archive: Archive, first: int = 0) -> list[Block]:
    """The latest calls from this position on with their outcomes, and any earlier one whose outcome is unknown."""
    transcript, folded = archive.transcript, archive.lessons.by_source
    calls = [
        call for record in transcript.records[first:] for call in calls_of(record, transcript) if call not in folded
    ]
    latest = [call for call in calls[-_LATEST_CALLS:] if call.seq >= archive.hidden_before]
    unknown = [call for call in calls[: len(calls) - len(latest)] if ending_of(call).status == "unknown"]
    return [
        Block("progress", f"{call_label(call)} → {gist(archive, call)}", call.handle)
        for call in unknown[-_LATEST_CALLS:] + latest
    ]


def task(archive: Archive) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The goal, the steps done towards it, and the open items of the plan or what the assistant said it would do."""
    transcript, start = archive.transcript, archive.task_start
    opening = transcript[start].prose if archive.rules.task_starts else None
    planned = tuple(item.text for item in archive.plan.open_items()) or plans.intentions(transcript, start)[1]
    return opening.own_words if opening else "", tuple(block.text for block in steps(archive, start)), planned
