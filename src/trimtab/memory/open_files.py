"""The files that an agent is working on, kept whole so that it need not read them again."""

from collections.abc import Container

from trimtab.blocks import Offer
from trimtab.memory.archive import Archive
from trimtab.memory.quoting import Quoter

_LIFETIMES_IDLE, _LIFETIMES_IDLE_WHEN_KEPT = 2, 6


def files_to_keep_whole(archive: Archive, quoter: Quoter, whole: Container[int]) -> list[Offer]:
    """Every line that still holds of each such file, the most recently used first. A file stays or goes whole."""
    transcript, freshness, first = archive.transcript, archive.freshness, archive.hidden_before
    lifetimes, now = transcript.policy.lifetimes, transcript[-1].step_number
    longest_idle = lifetimes.tool_result_steps * (
        _LIFETIMES_IDLE_WHEN_KEPT if lifetimes.keep_files else _LIFETIMES_IDLE
    )
    made = []
    for file in freshness.files.values():
        idle = now - transcript[file.last_use].step_number
        if not (file.rereads or lifetimes.keep_files) or idle > longest_idle or file.last_use < first:
            continue
        parts = [
            quoter.excerpt(source, start, end, 0.0)
            for source in file.snapshots
            if source.seq not in whole
            for start, end in freshness.holding_lines(source)
        ]
        if parts:
            parts[0].score, parts[0].needs = 1 / (1 + idle), parts[1:]
            made.append(parts[0])
    return made
