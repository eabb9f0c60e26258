"""What was done in the steps that have left the view, a line each."""

import re
from collections.abc import Container, Iterator

from trimtab.blocks import Block
from trimtab.intake.passages import clip
from trimtab.intake.prose import sentence_spans
from trimtab.intake.reducers import describe
from trimtab.intake.transcript import Source
from trimtab.memory.archive import Archive
from trimtab.memory.quoting import call_label

_CALLS_CONSIDERED = 60
_MESSAGES_CONSIDERED = 2000
_FILES_NAMED = 12
UNKNOWN_OUTCOME = "outcome unknown"
_INTENTION = re.compile(
    r"(?i)\b(?:next|I.ll|I will|let me(?! know)|going to|still need)\b|接下来|下一步|然后我|我会|我将|还需要"
)


def lessons(archive: Archive, in_view: Container[int]) -> Iterator[Block]:
    """Each distinct lesson whose bad call is out of view, the newest first."""
    seen = set()
    for lesson in reversed(archive.lessons.by_source.values()):
        if lesson.text not in seen and lesson.failed.seq not in in_view:
            seen.add(lesson.text)
            yield Block("lesson", lesson.text, lesson.failed.handle, score=4 / len(seen) ** 0.25)


def files(archive: Archive) -> Iterator[Block]:
    recent = sorted(archive.freshness.files.items(), key=lambda item: -item[1].last_use)
    for label, changed in (("files changed", True), ("files read", False)):
        paths = [path for path, file in recent if file.changed == changed]
        # Shorter lists stand by in case the longer has no room; one key admits only one of them.
        for named in {_FILES_NAMED, _FILES_NAMED // 4} if paths else ():
            more = f" and {len(paths) - named} more" if len(paths) > named else ""
            yield Block("progress", ", ".join(paths[:named]) + more, label, key=label, score=1.5 + named / 100)


def steps(archive: Archive, in_view: Container[int]) -> list[Block]:
    """Calls with their outcomes, in order. Failures that nothing resolved and unknown outcomes rank first."""
    freshness, folded, transcript = archive.freshness, archive.lessons.by_source, archive.transcript
    task_start = max(archive.statements.task_starts, default=0)
    succeeded: set[tuple[str, str]] = set()
    blocks: list[Block] = []
    for record in reversed(transcript.records[-_MESSAGES_CONSIDERED:]):
        following = transcript[record.seq + 1] if record.seq + 1 < len(transcript) else None
        abandoned = record.open_calls if following and following.step != record.step else ()
        for source in (*abandoned, *reversed(record.results)):
            call = source.asked_by or source
            if source.kind == "result" and not source.failed:
                succeeded.add((call.tool, call.original))
            if source.seq in in_view or source in folded or not source.call:
                continue
            unresolved = source.kind == "call" or (
                source.failed and ((call.tool, call.original) not in succeeded or _may_have_happened(source))
            )
            if (len(blocks) >= _CALLS_CONSIDERED and not unresolved) or len(blocks) > 2 * _CALLS_CONSIDERED:
                continue
            if not unresolved and (
                source.failed or source in freshness.uses or transcript.policy.tool(call.tool).read_only
            ):
                weight = 0.3
            else:
                weight = 3.0 if source.kind == "call" or _may_have_happened(source) else 2.0 if unresolved else 1.0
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
        wording = {"repeated": "done; called again in", "superseded": "superseded by"}
        return f"{wording.get(fate.kind, 'stale since')} {fate.by.handle}"
    return clip(source.original, 120) if source.failed and "\n" not in source.original else describe(source.original)


def _may_have_happened(source: Source) -> bool:
    error = source.original[:200].lower()
    return source.failed and any(sign in error for sign in ("timeout", "timed out", "超时", "connection"))


def task(archive: Archive) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The goal, the steps done towards it, and what the assistant last said it would do."""
    transcript, starts = archive.transcript, archive.statements.task_starts
    start = starts[-1] if starts else 0
    opening = transcript[start].prose if starts else None
    done = tuple(block.text for block in steps(archive, range(start)))
    spoken = (
        record.message.text for record in reversed(transcript.records[start:]) if record.message.role == "assistant"
    )
    text = next(filter(None, spoken), "")
    planned = tuple(text[first:last] for first, last in sentence_spans(text) if _INTENTION.search(text, first, last))
    return opening.own_words if opening else "", done, planned[-3:]
