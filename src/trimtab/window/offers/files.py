"""The files that an agent is working on, kept whole so that it need not read them again."""

from collections.abc import Container

from trimtab.blocks import Offer
from trimtab.history.archive import Archive
from trimtab.history.files import File
from trimtab.window.offers.quoting import Quoter

_LIFETIMES_IN_USE = 3


def files_to_keep_whole(archive: Archive, quoter: Quoter, whole: Container[int], small_chars: int) -> list[Offer]:
    """Every line that still holds of each such file. A file stays or goes whole.

    Fetching the same text again shows that a file is needed. Fetching it after a change may be only a check, so that
    protects a small file alone.
    """
    transcript, freshness, first = archive.transcript, archive.freshness, archive.hidden_before
    lifetimes, now = transcript.policy.lifetimes, transcript[-1].step_number
    in_use = [
        file
        for file in archive.files
        if (file.rereads or lifetimes.keep_files or (file.fetches > 1 and _chars(file) <= small_chars))
        and file.last_use > first
        and now - transcript[file.last_use].step_number <= lifetimes.tool_result_steps * _LIFETIMES_IN_USE
    ]
    # The file at hand, then a fixed order. By recency, an agent that goes round its files would find each just gone.
    latest = max((file.last_use for file in in_use), default=0)
    made = []
    for rank, file in enumerate(sorted(in_use, key=lambda file: file.last_use != latest)):
        parts = [
            quoter.excerpt(source, start, end, 0.0)
            for source in file.snapshots
            if source.seq not in whole
            for start, end in freshness.holding_lines(source)
        ]
        if parts:
            parts[0].score, parts[0].needs = 1 / (1 + rank), parts[1:]
            made.append(parts[0])
    return made


def _chars(file: File) -> int:
    return sum(len(source.text) for source in file.snapshots)
