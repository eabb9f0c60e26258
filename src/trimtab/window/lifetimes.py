"""Results that have had their time, and bad calls that were corrected."""

from typing import Literal

from trimtab.blocks import Block
from trimtab.history.lessons import Lesson
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Source
from trimtab.messages import Message
from trimtab.policy import UNDECLARED
from trimtab.window.draft import Draft
from trimtab.window.offers.labels import gist
from trimtab.window.view import Entry, common_length, tokens_of

_NEAR_THE_END = 60
"""Messages. An edit further back forfeits too much cache ever to pay, so this bounds the cost of looking."""
_CALLS_TO_PAY_BACK = 3
"""An edit must earn back the cache that it forfeits this soon, since the conversation may end or be compacted."""
# Providers cache nothing shorter than about a thousand tokens, so that much counts as nearly free in any window.
_NEARLY_FREE, _NEARLY_FREE_TOKENS = 0.03, 1024


def retirement(draft: Draft, source: Source, may_expire: bool) -> tuple[Literal["superseded", "expired"], str] | None:
    """Why a result need not be shown whole any longer, if so."""
    transcript, declared = draft.transcript, source.declared
    fate = draft.archive.freshness.fates.get(source)
    if fate and fate.kind in ("superseded", "stale"):
        return "superseded", f"{'replaced' if fate.kind == 'superseded' else 'made stale'} by {fate.by.handle}"
    if not declared.reduce or ending_of(source).went_wrong or not (may_expire or declared.expires_after):
        return None
    lifetime = declared.expires_after or draft.policy.lifetimes.tool_result_steps
    now = transcript[-1].step_number
    if now - transcript[source.seq].step_number < lifetime:
        return None
    own = {*source.names, *(source.asked_by.names if source.asked_by else ())}
    for record in reversed(transcript.records[source.seq + 1 :][-_NEAR_THE_END:]):
        if now - record.step_number >= lifetime:
            break
        if any(other.kind != "result" and not own.isdisjoint(other.names) for other in record.sources):
            return None
    return "expired", f"not used for {lifetime} steps"


def one_line(draft: Draft, at: int, source: Source, why: str) -> str | None:
    """What stands in for a retired result, where that is shorter. An outdated value goes even if it is not."""
    what = "out of date" if why == "superseded" else "one line in this view"
    line = f"{draft.marker(source, what)} {gist(draft.archive, source)}"
    shown = draft.shown(at, source)
    if why == "superseded":
        return None if shown == line else line
    return line if draft.count(line) < draft.count(shown) else None


def retire_while_cheap(draft: Draft, turn_ended: bool) -> None:
    """Apply declared lifetimes once the saving outweighs the lost cache.

    When a turn ends, a value that a newer read has contradicted goes too, if little or no cache goes with it.
    Once the cache has expired, so does all that is out of date.
    """
    prices, previous = draft.policy.prices, draft.situation.previous
    is_free = draft.situation.cache_expired
    if not draft.situation.arrivals or not (draft.policy.tools or turn_ended or is_free):
        return
    cached = 0 if is_free else common_length(previous.entries, draft.entries)
    fates = draft.archive.freshness.fates
    for at, source in draft.results(0 if is_free else max(len(previous.entries) - _NEAR_THE_END, 0)):
        fate = fates.get(source) if turn_ended else None
        contradicted = bool(fate and fate.kind == "superseded" and fate.by.original != source.original)
        if source.seq >= previous.length or not (is_free or contradicted or source.declared is not UNDECLARED):
            continue
        if (retired := retirement(draft, source, False)) and (line := one_line(draft, at, source, retired[0])):
            saved = draft.count(draft.shown(at, source)) - draft.count(line)
            lost = max(tokens_of(draft.entries[at:cached]) - saved, 0)
            pays = lost * (prices.cache_write - prices.cache_read) <= saved * prices.cache_read * _CALLS_TO_PAY_BACK
            if pays or (contradicted and lost <= max(draft.span * _NEARLY_FREE, _NEARLY_FREE_TOKENS)):
                cached = min(cached, at)
                draft.show(at, source, line)
                draft.decide(*retired, source)
                draft.causes.append("a result's lifetime ended")


def withdraw_task(draft: Draft) -> None:
    """Take out the task that the caller had set."""
    for at, entry in enumerate(draft.entries):
        if (entry.before or entry.after) and any(insert.fence == "task" for insert in entry.inserts):
            before, after = (tuple(i for i in side if i.fence != "task") for side in (entry.before, entry.after))
            draft.entries[at] = draft.editor.framed(entry, before, after)
            draft.causes.append("the task was withdrawn")


def fold(draft: Draft) -> list[Lesson]:
    """Take corrected bad calls out of the view, and return their lessons."""
    known = draft.archive.lessons.by_source
    folded: list[Lesson] = []
    if not known:
        return folded
    failures = {source: known[source] for _, source in draft.results() if source in known}
    for step in sorted({draft.transcript[source.seq].step for source in failures}):
        places = [at for at, entry in enumerate(draft.entries) if entry.step == step]
        bad = [source for source in failures if draft.transcript[source.seq].step == step]
        start, end = places[0], places[-1] + 1
        rest = _without(draft, draft.entries[start:end], bad)
        # Two user turns in a row break strict chat templates.
        if rest is None or (not rest and (end == len(draft.entries) or draft.entries[end].message.role != "assistant")):
            continue
        draft.entries[start:end] = rest
        for source in bad:
            folded.append(failures[source])
            draft.decide("folded", f"corrected by {failures[source].corrected.handle}", source, failures[source].text)
    return folded


def _without(draft: Draft, step: list[Entry], bad: list[Source]) -> list[Entry] | None:
    """A step without these calls and their results, or None where something else in it would be lost."""
    if any(entry.inserts and entry.inserts[-1].fence != "recall" for entry in step):
        return None
    if not all(_may_be_folded(entry.message) for entry in step) or any(s.call and s.call.is_async for s in bad):
        return None
    calls, results = (sum(len(getattr(entry.message, key)) for entry in step) for key in ("calls", "results"))
    if len(bad) == calls == results:
        return []
    # The calls that stay would be refused without the signature.
    if len(bad) == calls or any(source.call and source.call.signed for source in bad):
        return None
    ids = tuple(source.call.id for source in bad if source.call)
    edited = [
        draft.editor.patched(entry, results={source.part: None for source in bad if source.seq == entry.seq})
        if entry.message.results
        else draft.editor.patched(entry, dropped_calls=entry.patch.dropped_calls + ids)
        for entry in step
    ]
    return [entry for entry in edited if entry]


def _may_be_folded(message: Message) -> bool:
    """False where it holds something that the rest of the conversation needs."""
    if message.glued or message.anchored or message.defines or message.role == "system":
        return False
    return not (message.role == "tool" and message.text)


def fold_finished_turn(draft: Draft) -> None:
    host = draft.last_host()
    if host is not None and (lessons := fold(draft)):
        told = {block.text for block in draft.blocks("lessons")}
        fresh = {lesson.text: lesson for lesson in lessons if lesson.text not in told}
        if fresh and (host := draft.last_host()) is not None:
            blocks = [Block("lesson", text, lesson.failed.handle) for text, lesson in fresh.items()]
            draft.attach(draft.insert("lessons", blocks), host)
        draft.causes.append("a corrected call was folded")
