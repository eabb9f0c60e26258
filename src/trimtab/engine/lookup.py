"""Reading the archive on request: by query, and by handle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from trimtab.errors import InputError
from trimtab.history.archive import Archive
from trimtab.history.authors import has_paste, voices
from trimtab.history.search.index import Passage, passages_of
from trimtab.history.search.matching import Search
from trimtab.history.transcript import Source, Transcript
from trimtab.history.turns import result_of
from trimtab.intake.counting import Count
from trimtab.memory.long_term import Memory
from trimtab.memory.records import voice_of
from trimtab.text.meaning import Meaning
from trimtab.text.terms import find_whole
from trimtab.window.offers.quoting import Quoter

_LITERAL_BONUS = 1000.0  # More than any score by words.
_LONGEST_LITERAL = 200  # A longer query is a description, not a quotation.
_SPARE = 4  # Candidates for each hit wanted, since outdated ones and repeats fall behind.


@dataclass(frozen=True, slots=True)
class Recalled:
    text: str
    handle: str
    role: str
    """user, assistant, call or result."""
    tool: str
    time: float
    turn: int
    stale: bool
    """A later result or write has outdated it."""
    score: float
    conversation: str = ""
    """The id of the user's other conversation that it is from. Empty for this one."""
    pasted: bool = False
    """It holds text that the user pasted, which is not their own words."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    handle: str
    offset: int
    next_offset: int | None
    """None on the last page."""
    total: int
    """Characters in the whole original."""

    def __str__(self) -> str:
        return self.text


def search(
    archive: Archive, count: Count, query: str, limit: int, skipped_tools: tuple[str, ...], meaning: Meaning | None
) -> list[Recalled]:
    """The best passages of the branch, each with any correction. Exact matches lead; outdated ones trail their like."""
    transcript, holds = archive.transcript, archive.freshness.holds

    def eligible(passage: Passage) -> bool:
        return not passage.source.tool.endswith(skipped_tools)

    def exact(find: Callable[[str, str], int]) -> list[tuple[float, list[Passage]]]:
        found = _literal(archive, query.strip(), limit * _SPARE, find)
        return [(score + _LITERAL_BONUS, run) for score, run in found if eligible(run[0])]

    runs = exact(find_whole) or exact(str.find)
    matches = Search(archive, query, len(transcript), meaning=meaning).matches()
    runs += islice((match for match in matches if eligible(match.run[0])), limit * _SPARE)
    runs.sort(
        key=lambda run: (run[0] < _LITERAL_BONUS, not holds(run[1][0].source, run[1][0].start, run[1][0].end), -run[0])
    )
    quoter = Quoter(archive, count, lambda passage: False)
    found: dict[tuple[str, str], Recalled] = {}
    for score, run in runs:
        if len(found) >= limit:
            break
        # A harness's instructions are in view, and its reminders have passed. Only a quotation finds them.
        spans = [(p.source, p.start, p.end) for p in run if score >= _LITERAL_BONUS or not _is_the_harnesses(p)]
        spans = [placed for span in spans for placed in (span, *_outcome(transcript, span[0]))]
        for needed in dict.fromkeys(offer for passage in run for offer in quoter.passage(passage).needs):
            if span := needed.make().span:
                spans.append((transcript[span.seq].sources[span.part], span.start, span.end))
        for source, start, end in _joined(spans):
            text, record = source.text[start:end].strip("\n"), transcript[source.seq]
            if not any(text in known for handle, known in found if handle == source.handle):
                stale = not holds(source, start, end)
                found[source.handle, text] = Recalled(
                    text,
                    source.handle,
                    source.kind,
                    source.tool,
                    record.time,
                    record.turn,
                    stale,
                    score,
                    pasted=has_paste(source, start, end),
                )
    return list(found.values())


def _outcome(transcript: Transcript, source: Source) -> list[tuple[Source, int, int]]:
    """For a call, the start of its result."""
    result = result_of(transcript, source) if source.kind == "call" else None
    return [(result, passage.start, passage.end) for passage in passages_of(result)[:1]] if result else []


def _is_the_harnesses(passage: Passage) -> bool:
    spans = voices(passage.source) if passage.source.kind == "user" else ()
    held = {span.purpose for span in spans if span.start < passage.end and passage.start < span.end}
    return bool(held) and held <= {"standing", "reminder"}


def search_earlier(memory: Memory, query: str, outside: str) -> list[Recalled]:
    """The best excerpts of the user's other conversations. A request is followed by how it ended."""
    hits, changed = memory.recall(query, outside)
    found: dict[str, Recalled] = {}
    for score, row in ((score, row) for score, rows in hits for row in rows if row.id not in found):
        role, tool = voice_of(row), row.source * (row.role == "result")
        stale = row.id in changed
        found[row.id] = Recalled(row.text, row.id, role, tool, row.time, row.turn, stale, score, row.conversation)
    return list(found.values())


def _joined(spans: list[tuple[Source, int, int]]) -> list[tuple[Source, int, int]]:
    joined = spans[:1]
    for source, start, end in spans[1:]:
        if joined[-1][0] is source and joined[-1][2] == start:
            joined[-1] = (source, joined[-1][1], end)
        else:
            joined.append((source, start, end))
    return joined


def _literal(
    archive: Archive, query: str, most: int, find: Callable[[str, str], int]
) -> Iterator[tuple[float, list[Passage]]]:
    """Passages that hold the query just as it was typed, punctuation and all, the newest first."""
    if not 0 < len(query) <= _LONGEST_LITERAL:
        return
    for record in reversed(archive.transcript.records):
        for source in record.sources:
            if source.kind != "system" and (at := find(source.text, query)) >= 0:
                passages = archive.index.between(record.seq, record.seq + 1)
                if run := [p for p in passages if p.source is source and p.start < at + len(query) and at < p.end]:
                    yield float(source.kind == "user"), run
                    if not (most := most - 1):
                        return


def text_of(transcript: Transcript, handle: str) -> str:
    """The original behind a handle. A range of handles gives each of its messages under a line that names it."""
    first, is_range, last = handle.partition("..")
    if not is_range:
        return transcript.source(handle).original
    records = transcript.records[transcript.source(first).seq : transcript.source(last).seq + 1]
    return "\n".join(
        f"[{f'{source.handle} {source.kind} {source.tool}'.rstrip()}]\n{source.original}"
        for record in records
        for source in record.sources
    )


def page_of(text: str, handle: str, offset: int, max_tokens: int | None, count: Count) -> Page:
    if type(offset) is not int or not 0 <= offset <= len(text):
        raise InputError(f"The offset must be a whole number from 0 to {len(text):,}, not {offset!r}.")
    end = len(text)
    if max_tokens is not None:
        end = min(end, offset + max(max_tokens, 1) * 6)
        while end - offset > 1 and (tokens := count(text[offset:end])) > max_tokens:
            end = offset + max((end - offset) * max_tokens // tokens * 19 // 20, 1)
    return Page(text[offset:end], handle, offset, end if end < len(text) else None, len(text))
