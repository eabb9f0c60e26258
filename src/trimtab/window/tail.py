"""The recent steps that stay through a compaction as they are."""

from trimtab.window.draft import Draft
from trimtab.window.lifetimes import one_line, retirement
from trimtab.window.view import Entry, tokens_of

_TURNS_SHARE = 0.5
"""The last few turns stay whole if they fit in this much of the free room."""
_STEPS_SHARE = 0.1
"""Otherwise the last steps get only this much: the note says more in the same room."""


def with_tail(draft: Draft, required: dict[int, str], free: int, wanted: int) -> list[Entry]:
    """The required steps, and the recent ones that fit. Results in these that have had their time become one line."""
    first = _earliest_step(draft)
    recent = tokens_of([entry for entry in draft.entries if entry.step >= first and entry.step not in required])
    turns_fit = recent <= free * _TURNS_SHARE
    room = recent if turns_fit else int(free * _STEPS_SHARE)
    if cap := draft.policy.caps.data:
        taken = tokens_of([entry for entry in draft.entries if entry.step in required])
        room = min(room, int(cap * draft.policy.keep_after_compaction) - taken - wanted)
    start = len(draft.entries)
    while start and (step := draft.entries[start - 1].step) >= first:
        at = start
        while at and draft.entries[at - 1].step == step:
            at -= 1
        if step not in required:
            trial = draft.fork()
            _retire(trial, at, start, may_expire=not turns_fit)
            if (room := room - tokens_of(trial.entries[at:start])) < 0:
                break
            draft.adopt(trial)
        start = at
    held, tail = [entry for entry in draft.entries[:start] if entry.step in required], draft.entries[start:]
    # After an earlier message that stays, the tail must open with the other side, so that roles alternate.
    repeated = "assistant" if held and held[-1].message.role == "assistant" and not held[-1].message.calls else "user"
    while held and tail and tail[0].message.role == repeated and tail[0].step not in required:
        tail = tail[1:]
    return held + tail


def _earliest_step(draft: Draft) -> int:
    transcript, turns = draft.transcript, draft.policy.lifetimes.recent_turns
    first = transcript[transcript.requests[-turns]].step if len(transcript.requests) >= turns else 0
    return max(first, transcript[draft.archive.hidden_before].step, draft.memo.horizon)


def _retire(draft: Draft, start: int, end: int, may_expire: bool) -> None:
    for at, source in draft.results(start):
        if at >= end:
            break
        if (retired := retirement(draft, source, may_expire)) and (line := one_line(draft, at, source, retired[0])):
            draft.show(at, source, line)
            draft.decide(*retired, source)
