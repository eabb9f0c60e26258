"""What was done in the steps that have left the view, a line each."""

import re
from collections.abc import Container, Iterator

from trimtab.blocks import Block
from trimtab.history.archive import Archive
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Source
from trimtab.intake.reducers import describe
from trimtab.text.passages import clip
from trimtab.text.sentences import sentence_spans
from trimtab.window.offers.quoting import call_label, confidence_label

_CALLS_CONSIDERED = 60
_MESSAGES_CONSIDERED = 1000
_FILES_NAMED = 12
_VALUES_CONSIDERED, _LONGEST_VALUE = 100, 200
UNKNOWN_OUTCOME = "outcome unknown"
_INTENTION = re.compile(
    r"(?i)\b(?:next|I.ll|I will|let me(?! know)|going to|still need)\b|接下来|下一步|然后我|我会|我将|还需要"
)


def lessons(archive: Archive, in_view: Container[int]) -> Iterator[Block]:
    """Each distinct lesson whose bad call has left the view, the newest first."""
    seen = set()
    for lesson in reversed(archive.lessons.by_source.values()):
        # One bad call of several is folded out of a message that stays.
        shares_message = len(archive.transcript[lesson.failed.seq].results) > 1
        if lesson.text not in seen and (shares_message or lesson.failed.seq not in in_view):
            seen.add(lesson.text)
            yield Block("lesson", lesson.text, lesson.failed.handle, score=4 / len(seen) ** 0.25)


def files(archive: Archive) -> Iterator[Block]:
    first = archive.hidden_before
    used = [(file.name, file) for file in archive.files if file.last_use > first]
    recent = sorted(used, key=lambda item: -item[1].last_use)
    for label, changed in (("files changed", True), ("files read", False)):
        paths = [path for path, file in recent if file.changed == changed]
        # Shorter lists stand by in case the longer has no room; one key admits only one of them.
        for named in {_FILES_NAMED, _FILES_NAMED // 4} if paths else ():
            more = f" and {len(paths) - named} more" if len(paths) > named else ""
            yield Block("progress", ", ".join(paths[:named]) + more, label, key=label, score=1.5 + named / 100)


def values(archive: Archive, in_view: Container[int]) -> list[Block]:
    """What each read-only tool last returned, where that still holds, the newest first."""
    first, blocks = archive.hidden_before, list[Block]()
    for result in sorted(archive.freshness.current(), key=lambda result: -result.seq)[:_VALUES_CONSIDERED]:
        if result.seq >= first and result.seq not in in_view:
            value = result.text.strip() if len(result.text) <= _LONGEST_VALUE else result.derived(_described)
            label = f"{result.handle} latest {call_label(result)}{confidence_label(archive, result)}"
            blocks.append(Block("fact", value, label, score=1 / (1 + len(blocks))))
    return blocks


def account(archive: Archive, in_view: Container[int], most: int) -> list[Block]:
    """The files used, the steps done and the next ones, in the order in which they are shown."""
    return [*files(archive), *steps(archive, in_view, most=most), *_plans(archive, in_view)]


def _plans(archive: Archive, in_view: Container[int]) -> Iterator[Block]:
    """What the assistant last said it would do, once it has left the view."""
    said, planned = _intentions(archive)
    if said and planned and said.seq not in in_view:
        yield Block("progress", clip(" ".join(planned), 200), f"{said.handle} planned next", score=1.2)


def steps(
    archive: Archive, in_view: Container[int], with_values: bool = False, most: int = _CALLS_CONSIDERED
) -> list[Block]:
    """Calls with their outcomes, in order. Failures that nothing resolved and unknown outcomes rank first."""
    freshness, folded, transcript = archive.freshness, archive.lessons.by_source, archive.transcript
    task_start, first, current = archive.task_start, archive.hidden_before, set(freshness.current())
    succeeded: set[tuple[str, str]] = set()
    blocks: list[Block] = []
    for record in reversed(transcript.records[-_MESSAGES_CONSIDERED:]):
        following = transcript[record.seq + 1] if record.seq + 1 < len(transcript) else None
        abandoned = record.open_calls if following and following.step != record.step else ()
        for source in (*abandoned, *reversed(record.results)):
            call = source.asked_by or source
            if source.kind == "result" and not ending_of(source).went_wrong:
                succeeded.add((call.tool, call.original))
            if source.seq in in_view or source in folded or not source.call:
                continue
            unknown = ending_of(source).status == "unknown"
            unresolved = unknown or (ending_of(source).went_wrong and (call.tool, call.original) not in succeeded)
            if (source.seq < first and not unknown) or (source in current and not with_values):
                continue
            if (len(blocks) >= most and not unresolved) or len(blocks) > 2 * _CALLS_CONSIDERED:
                continue
            if not unresolved and (
                ending_of(source).went_wrong
                or source in archive.files.used_by
                or transcript.policy.tool(call.tool).read_only
            ):
                weight = 0.3
            else:
                weight = 3.0 if unknown else 2.0 if unresolved else 1.0
            score = weight * 0.97 ** len(blocks) * (1 if source.seq >= task_start else 0.6)
            blocks.append(
                Block("progress", f"{call_label(source)} → {outcome(archive, source)}", source.handle, score=score)
            )
    return blocks[::-1]


def outcome(archive: Archive, source: Source) -> str:
    """One line on a result. The value of an outdated one is left out."""
    if source.kind == "call":
        return UNKNOWN_OUTCOME
    if fate := archive.freshness.fates.get(source):
        wording = {"repeated": "done; called again in", "superseded": "replaced by"}
        return f"{wording.get(fate.kind, 'stale since')} {fate.by.handle}"
    if (ending := ending_of(source)).went_wrong:
        return ending.evidence + (f" ({UNKNOWN_OUTCOME})" if ending.status == "unknown" else "")
    return source.derived(_described) + confidence_label(archive, source)


def _described(result: Source) -> str:
    return describe(result.original)


def task(archive: Archive) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The goal, the steps done towards it, and what the assistant last said it would do."""
    start = archive.task_start
    opening = archive.transcript[start].prose if archive.rules.task_starts else None
    done = tuple(block.text for block in steps(archive, range(start), with_values=True))
    return opening.own_words if opening else "", done, _intentions(archive)[1]


def _intentions(archive: Archive) -> tuple[Source | None, tuple[str, ...]]:
    for record in reversed(archive.transcript.records[archive.task_start :]):
        if record.message.role == "assistant" and record.message.text:
            text = record.message.text
            spans = [span for span in sentence_spans(text) if _INTENTION.search(text, *span)]
            return record.prose, tuple(text[start:end] for start, end in spans[-3:])
    return None, ()
