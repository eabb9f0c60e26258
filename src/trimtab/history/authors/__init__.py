"""Whose words a span is: the user's, the harness's, a third party's, a tool's or the assistant's."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from trimtab.history.authors.pastes import typed_lines
from trimtab.history.authors.results import result_voices
from trimtab.history.authors.spans import Purpose, Voice, Voiced
from trimtab.history.authors.wrappers import unwrapped
from trimtab.text.sentences import LETTER_OR_DIGIT, Offsets, sentences_between

if TYPE_CHECKING:
    from trimtab.history.transcript import Source

__all__ = [
    "Purpose",
    "Voice",
    "Voiced",
    "harness_spans",
    "has_paste",
    "is_mostly_quoted",
    "message_voices",
    "own_sentences",
    "quotations",
    "sentences_in",
    "voices",
]

_LINE = re.compile(r"[^\n]+")
_QUOTATION = re.compile(
    r'(?<![A-Za-z0-9])"[^"]{1,600}"|“[^“”]{1,600}”|「[^「」]{1,600}」'
    r"|(?<![^\s:：])['‘](?=\w)(?:[^'‘’]|(?<=\w)['’](?=\w)){1,600}+['’]"  # Inside, an apostrophe joins two letters.
)
_ONE_QUOTATION = re.compile(r'\s*+(?:"((?:[^"\\]++|\\++"(?!\s*\Z)|\\)++)"|“([^“”]++)”|「([^「」]++)」)\s*')
_NOT_SPACE = re.compile(r"\S")


def voices(source: "Source") -> tuple[Voiced, ...]:
    """The spans of a source in order. Together they hold every word of it."""
    return source.derived(_voices)


def has_paste(source: "Source", start: int, end: int) -> bool:
    """Whether this part of a user's message holds words of a third party."""
    spans = voices(source) if source.kind == "user" else ()
    return any(span.voice == "third party" and span.start < end and start < span.end for span in spans)


def message_voices(text: str) -> tuple[Voiced, ...]:
    """The spans of a message that was sent under the user's role."""
    parts = _unquoted(text, unwrapped(text))
    found = [span for span in parts if span.voice != "user"]
    found += (Voiced(*line, "user") for line in typed_lines(text, [span[:2] for span in parts if span.voice == "user"]))
    return _whole(text, sorted(found), "third party")


def harness_spans(text: str) -> list[Voiced]:
    """Those of `message_voices` that are the harness's. Telling the user's words from a paste costs far more."""
    found = sorted(span for span in unwrapped(text) if span.voice == "harness")
    return [span for span in _whole(text, found, "user") if span.voice == "harness"] if found else []


def own_sentences(text: str) -> list[Offsets]:
    """The sentences of a user message that are the user's own prose, in order."""
    return sentences_in(text, message_voices(text))


def sentences_in(text: str, spans: Iterable[Voiced]) -> list[Offsets]:
    """The sentences of those spans that are the user's."""
    lines = (line for span in spans if span.voice == "user" for line in _LINE.finditer(text, span.start, span.end))
    return [sentence for line in lines for sentence in _with_whole_quotations(text, *line.span())]


def is_mostly_quoted(sentence: str) -> bool:
    """Whether a sentence of the user's does little but report someone else's."""
    return sum(map(len, quotations(sentence))) * 2 > len(sentence)


def quotations(sentence: str) -> list[str]:
    return _QUOTATION.findall(sentence)


def _voices(source: "Source") -> tuple[Voiced, ...]:
    text = source.original
    if source.kind == "user":
        return message_voices(text)
    if source.kind == "result":
        return _whole(text, result_voices(source), "tool")
    if source.kind == "system":
        return _whole(text, [Voiced(0, len(text), "harness", "standing", f"system:{source.seq}")], "harness")
    return _whole(text, [], "assistant")


def _unquoted(text: str, parts: list[Voiced]) -> list[Voiced]:
    """Without the marks, if all that the user sent is one quotation. It names no speaker, and some clients add them."""
    sent = [part for part in parts if part.voice != "harness" and _NOT_SPACE.search(text, part.start, part.end)]
    if not (sent and sent[0].voice == sent[-1].voice == "user"):
        return parts
    if not (whole := _ONE_QUOTATION.fullmatch(text, sent[0].start, sent[-1].end)):
        return parts
    start, end = whole.span(whole.lastindex or 0)
    return [
        part._replace(start=max(part.start, start), end=min(part.end, end)) if sent[0] <= part <= sent[-1] else part
        for part in parts
    ]


def _whole(text: str, found: list[Voiced], rest: Voice) -> tuple[Voiced, ...]:
    """The spans and what lies between them, without outer space. Neighbours in one voice are joined."""
    spans: list[Voiced] = []
    for span in _with_gaps(found, len(text), rest):
        if not LETTER_OR_DIGIT.search(text, span.start, span.end):
            continue
        words = text[span.start : span.end]
        start, end = span.end - len(words.lstrip()), span.start + len(words.rstrip())
        if spans and span.voice != "harness" and spans[-1].voice == span.voice:
            start = spans.pop().start
        spans.append(Voiced(start, end, *span[2:]))
    return tuple(spans)


def _with_gaps(found: list[Voiced], length: int, rest: Voice) -> Iterator[Voiced]:
    position = 0
    for span in found:
        yield Voiced(position, span.start, rest)
        yield span
        position = span.end
    yield Voiced(position, length, rest)


def _with_whole_quotations(text: str, start: int, end: int) -> list[Offsets]:
    """A line's sentences. A quotation is not split, since its later sentences would pass for the user's own."""
    quoted = {at for found in _QUOTATION.finditer(text, start, end) for at in range(found.start() + 1, found.end())}
    spans: list[Offsets] = []
    for first, last in sentences_between(text, start, end):
        spans.append((spans.pop()[0] if spans and first in quoted else first, last))
    return spans
