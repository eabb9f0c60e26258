"""Short accounts of the stretches that have left the view, rolled up so that together they stay under a cap."""

import re
import time
from collections import Counter
from dataclasses import dataclass, replace

from trimtab.history.archive import Archive
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Record, Transcript
from trimtab.intake.counting import Count
from trimtab.text.secrets import has_secret
from trimtab.text.sentences import sentence_spans
from trimtab.text.terms import term_set

_LINES, _TOPICS = 4, 3
_LINE_CHARS = range(8, 240)
_MESSAGES_SAMPLED = 120
_ENGLISH_WORD = re.compile(r"(?<![\w/.@-])[a-z]{5,24}(?![\w/@-])", re.ASCII)
_FILLERS = term_set("please thanks hello could would should there think really about something need want help")
# Chinese has no spaces, so a topic is a short run of characters between words that carry none.
_CHINESE_BREAK = re.compile(
    r"[^\u4e00-\u9fff]+|什么样?|怎么样?|为什么|多少|哪[个些里儿]?|一[下个些份]|可以|需要|现在|今天|谢谢|继续|帮忙|如何|是否|请问"
    r"|[我你您他她它]们?|[这那][个些里]?|[的了吗呢吧啊呀是把被给请帮和与或并就都也很想在再]"
)


@dataclass(frozen=True, slots=True)
class Segment:
    first: int
    last: int
    topics: tuple[str, ...]
    lines: tuple[str, ...]
    """The most telling first."""
    level: int = 0
    """How many times it has been rolled up."""
    by_model: bool = False

    def label(self, transcript: Transcript) -> str:
        first, last = transcript[self.first], transcript[self.last]
        start, end = (time.strftime("%m-%d %H:%M", time.gmtime(record.time)) for record in (first, last))
        times = start if start == end else f"{start} to {end}"
        return f"{transcript.range_handle(self.first, self.last)}, {self.last - self.first + 1} messages, {times}"

    @property
    def text(self) -> str:
        return " ".join(filter(None, (f"[{', '.join(self.topics)}]" if self.topics else "", *self.lines)))


def extract(archive: Archive, first: int, last: int) -> Segment:
    """What was asked and what was concluded, in the speakers' own sentences, without small talk or repeats."""
    transcript, statements = archive.transcript, archive.rules
    records = transcript.records[first : last + 1][-_MESSAGES_SAMPLED:]
    ranked: list[tuple[float, str]] = []
    # What was concluded from a result that can go out of date would outlive it here.
    perishable, folded = archive.freshness.is_perishable, archive.lessons.by_source
    passing = {record.turn for record in records for result in record.results if perishable(result)}
    for record in records:
        said = statements.by_turn.get(record.turn, [])
        # Rules and figures are carried by quotation, with their corrections. A copy here could outlive them.
        if record.message.role == "user":
            ranked += [
                (statement.is_request + (record.seq in statements.task_starts), f'User: "{statement.text}"')
                for statement in said
                if not (statement.is_firm or statement.is_small_talk) and not statement.needs and not statement.one_off
            ]
        elif record.turn in passing or any(source in folded for source in record.sources):
            continue
        elif record.message.role == "assistant" and not any(s.needs or s.is_firm or s.one_off for s in said):
            ends_turn = not record.message.calls
            ranked += [(0.8 if ends_turn else 0.2, f'Assistant: "{line}"') for line in _conclusion(record, ends_turn)]
    lines: list[str] = []
    seen: frozenset[str] = frozenset()
    for _, line in sorted(ranked, key=lambda item: item[0])[::-1]:
        found = term_set(line)
        if len(line) in _LINE_CHARS and len(found - seen) * 2 > len(found) > 3 and not has_secret(line):
            lines.append(line)
            seen |= found
            if len(lines) == _LINES:
                break
    return Segment(first, last, _topics(archive, records), tuple(lines))


def _conclusion(record: Record, ends_turn: bool) -> list[str]:
    """An answer leads with its point; reasoning before a call ends with it."""
    text = record.message.text[:600] if ends_turn else record.message.text[-600:]
    sentences = [text[start:end] for start, end in sentence_spans(text)]
    if len(record.message.text) > len(text):
        sentences = sentences[:-1] if ends_turn else sentences[1:]
    return [line for line in (sentences if ends_turn else sentences[::-1]) if len(term_set(line)) > 3][:1]


def _topics(archive: Archive, records: list[Record]) -> tuple[str, ...]:
    """The tools that ran and the user's words, the most frequent first."""
    counts: Counter[str] = Counter()
    for record in records:
        counts.update(result.tool for result in record.results if result.tool and not ending_of(result).went_wrong)
        for statement in archive.rules.by_turn.get(record.turn, ())[:8] if record.message.role == "user" else ():
            if not statement.is_small_talk and not has_secret(text := statement.text):
                counts.update(word for word in _ENGLISH_WORD.findall(text.lower()) if term_set(word) - _FILLERS)
                counts.update(run for run in _CHINESE_BREAK.split(text) if 2 <= len(run) <= 5)
    return tuple(topic for topic, _ in counts.most_common(_TOPICS))


def roll_up(segments: list[Segment], transcript: Transcript, room: int, count: Count) -> list[Segment]:
    """Merge the oldest of the least merged, and at last drop lines, until all fit. No stretch loses its record."""
    segments = list(segments)
    if len(segments) > 1 and not segments[-1].lines and not segments[-2].lines:
        segments[-2:] = [_merged(*segments[-2:])]
    while segments and sum(count(s.label(transcript)) + count(s.text) + 3 for s in segments) > room:
        if len(segments) > 1:
            at = min(range(max(len(segments) - 2, 1)), key=lambda at: segments[at].level + segments[at + 1].level)
            segments[at : at + 2] = [_merged(segments[at], segments[at + 1])]
        elif segments[0].text:
            only = segments[0]
            segments[0] = replace(only, lines=only.lines[:-1]) if only.lines else replace(only, topics=())
        else:
            break
    return segments


def _merged(older: Segment, newer: Segment) -> Segment:
    def alternate(first: tuple[str, ...], second: tuple[str, ...], most: int) -> tuple[str, ...]:
        ranked = sorted([*enumerate(first), *enumerate(second)], key=lambda item: item[0])
        return tuple(dict.fromkeys(text for _, text in ranked))[:most]

    lines = alternate(newer.lines, older.lines, max(len(older.lines), len(newer.lines), _LINES))
    topics, level = alternate(newer.topics, older.topics, _TOPICS), max(older.level, newer.level) + 1
    return Segment(older.first, newer.last, topics, lines, level, older.by_model or newer.by_model)
