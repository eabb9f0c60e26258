"""Old steps that later ones depend on: the call of an async result, and the search that defined a tool."""

from trimtab.history.transcript import Source
from trimtab.window.draft import Draft, steps_of
from trimtab.window.view import tokens_of

_SHARE = 0.3
"""Of the history's room. These steps stay whole, and must leave a compaction something to free."""
IN_USE = "earlier steps in use"


def needed_steps(draft: Draft, required: dict[int, str]) -> dict[int, str]:
    """The steps that must stay because the required ones do, and under the name `IN_USE` those that should."""
    transcript = draft.transcript
    answers = {
        source.asked_by: entry.step
        for entry in draft.entries
        if entry.seq is not None
        for source in transcript[entry.seq].results
        if source.asked_by and source.call and source.call.is_async
    }
    asked_in = {call: transcript[call.seq].step for call in (*answers, *transcript[-1].awaited)}
    needed = {asked_in[call]: "async calls" for call, step in answers.items() if step in required}
    pending = [asked_in[call] for call in reversed(transcript[-1].awaited)]
    # A call that stays without its result would seem to be still running.
    answered = [step for call, step in answers.items() if asked_in[call] in (*needed, *pending, *required)]
    wanted = dict.fromkeys(pending + answered + _definitions(draft))
    sizes = {step[0].step: tokens_of(step) for step in steps_of(draft.entries)} if wanted or needed else {}
    room = draft.span * _SHARE
    for step in wanted:
        if step not in required and step not in needed and sizes.get(step, room + 1) <= room:
            needed[step] = IN_USE
            room -= sizes[step]
    return {step: name for step, name in needed.items() if step in sizes}


def _definitions(draft: Draft) -> list[int]:
    """The latest step that defines each tool which a later step calls, the most recently called first."""
    defined_in = {name: entry.step for entry in draft.entries for name in entry.message.defines}
    return [
        defined_in[call.name]
        for entry in (reversed(draft.entries) if defined_in else ())
        for call in entry.message.calls
        if defined_in.get(call.name, entry.step) < entry.step
    ]


def has_lost_its_call(source: Source, shown: set[int | None]) -> bool:
    return bool(source.asked_by and source.call and source.call.is_async and source.asked_by.seq not in shown)


def drop_parted_results(draft: Draft) -> None:
    """An async result leaves with its call, though it is in a later step."""
    shown = {entry.seq for entry in draft.entries}
    for entry in list(draft.entries):
        results = draft.transcript[entry.seq].results if entry.seq is not None else ()
        if results and all(has_lost_its_call(source, shown) for source in results):
            draft.entries.remove(entry)
            draft.decide("archived", "its async call was archived", results[0])
