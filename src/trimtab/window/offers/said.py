"""Messages cut into the parts that the note may quote, each under its own author.

A part's score here is its worth beside the message's lead, which is 1.
"""

from collections.abc import Iterator
from typing import TypeAlias

from trimtab.blocks import Offer
from trimtab.history.authors import Voice, voices
from trimtab.history.rules import Statement
from trimtab.history.transcript import Source
from trimtab.history.turns import report_span
from trimtab.text.sentences import LETTER_OR_DIGIT, sentences_between
from trimtab.text.structure import Unit, units
from trimtab.text.terms import terms
from trimtab.window.offers.labels import remarks
from trimtab.window.offers.scene import Scene

_PARAGRAPH_CHARS = 360
_LEAD_CHARS = 240
_HALF_WORTH_CHARS = 1500
"""A part this far from both ends of a message is worth half as much."""
_BRIEF_CHARS, _MOST_CHARS_A_TOKEN = 1500, 6
_SAID_AGAIN = 0.45
_READ_CHARS = 6000
"""From each end of a message."""
_REPEATING, _WONDERING = 0.3, 0.7
_DISTINCT_CHARS = 80
"""A paragraph longer than this that comes again is boilerplate or a loop, and is offered once."""
_STOCK_CHARS = 50
"""The same for a user's sentence. A message that has only such sentences keeps its first."""
_CODE = 0.4
"""Code in a reply is a draft or a copy. The working set has the real text."""
_OTHER_VOICES: dict[Voice, str] = {
    "third party": "pasted, not the user's words",
    "tool": "tool output",
    "harness": "the application",
}
_Paragraph: TypeAlias = tuple[Unit, float, tuple[str, ...]]


def request_parts(scene: Scene, source: Source) -> tuple[list[Offer], list[Offer]]:
    """The sentences that say what a user's message asks, and the rest of it, pasted text included."""
    said = scene.archive.rules.said_by(source)
    fresh = [s for s in said if len(s.text) <= _STOCK_CHARS or not _is_copy(scene, s.text, source, s.start)] or said[:1]
    leading, lead, rest = _leading(fresh), list[Offer](), list[Offer]()
    # A message with holes where its rules were is hard to read, so these are said again.
    is_quoted = all(scene.shows(source, statement.start, statement.end) for statement in said)
    for statement in () if is_quoted else fresh:
        offer = sentence(scene, statement)
        offer.score = 1.0 if statement in leading else _worth_of(statement)
        offer.score *= _SAID_AGAIN if scene.shows(source, statement.start, statement.end) else 1
        (lead if offer.score == 1 else rest).append(offer)
    if rest and not lead:
        lead = [rest.pop(rest.index(max(rest, key=lambda offer: offer.score)))]
    for span in voices(source):
        if span.purpose in (None, "summary") and (span.voice != "user" or not said):
            label = _label(source, span.start, span.voice) + (", summing up" if span.purpose else "")
            parts = _paragraphs(scene, source, label, span.start, span.end)
            if not (said or lead):
                lead, parts = parts[:1], parts[1:]
            for part in parts:
                part.score *= 1.0 if span.purpose else 0.5
            rest += parts
    return lead, rest


def _is_copy(scene: Scene, text: str, source: Source, start: int) -> bool:
    """Whether this text was offered from another place. If not, this place becomes its own."""
    return scene.first_offered.setdefault(text, (source, start)) != (source, start)


def _label(source: Source, start: int, voice: Voice) -> str:
    # Code in fences is marked as a quotation already.
    return "user" if source.text.startswith("```", start) else _OTHER_VOICES.get(voice, "user")


def briefs(scene: Scene, room: int) -> list[Offer]:
    """A long request that opens a task, whole and in its own order. Its parts depend on each other too much to thin."""
    starts, made = scene.archive.rules.task_starts, list[Offer]()
    for seq in dict.fromkeys(starts[-1:] + ([] if scene.archive.hidden_before else starts[:1])):
        source = scene.transcript[seq].prose
        if not source or seq in scene.in_view:
            continue
        spans = [span for span in voices(source) if span.purpose in (None, "summary")]
        # What the harness put beside a short request does not make it a long one.
        if not _BRIEF_CHARS < sum(span.end - span.start for span in spans) < room * _MOST_CHARS_A_TOKEN:
            continue
        # What has since been corrected is quoted with the rules, where the correction follows it.
        if not any(statement.corrections or statement.one_off for statement in scene.archive.rules.said_in(seq)):
            parts = [
                scene.quote("turn", source, start, end, _label(source, start, voice), 1.0)
                for start, end, voice, *_ in spans
            ]
            parts[0].needs = parts[1:]
            made.append(parts[0])
    return made


def sentence(scene: Scene, statement: Statement) -> Offer:
    """One of the user's sentences. The scene gives the same offer each time, so that it is taken once."""
    if statement not in scene.sentences:
        label = "user" + remarks([statement, *(s for s in statement.beside if s.one_off)], scene.transcript)
        scene.sentences[statement] = scene.quote(
            "turn", statement.source, statement.start, statement.end, label, 0.0, statement.text
        )
    return scene.sentences[statement]


def _leading(said: list[Statement]) -> set[Statement]:
    """A short message whole; of a long one, its requests and then its first sentences."""
    if sum(len(statement.text) for statement in said) <= _LEAD_CHARS:
        return set(said)
    lead, chars = set[Statement](), 0
    for statement in sorted(said, key=lambda s: (s.is_small_talk, not (s.is_request or s.is_correction))):
        if (chars := chars + len(statement.text)) > _LEAD_CHARS and lead:
            break
        lead.add(statement)
    return lead


def _worth_of(statement: Statement) -> float:
    if statement.is_small_talk:
        return 0.2
    is_specific = any(not term.isalpha() for term in statement.terms)
    return (0.9 if is_specific else 0.65) * _by_place(statement.source, statement.start, statement.end)


def paragraphs(scene: Scene, source: Source, label: str) -> list[Offer]:
    """What the assistant or another agent wrote, in order, without the sentences that have gone out of date."""
    return _paragraphs(
        scene, source, label, *(report_span(source) if source.kind == "result" else (0, len(source.text)))
    )


def _paragraphs(scene: Scene, source: Source, label: str, start: int, end: int) -> list[Offer]:
    known, made = source.derived(_weighed_spans), list[Offer]()
    if (start, end) not in known:
        known[start, end] = _weighed(source, start, end)
    for unit, worth, said in known[start, end]:
        for first, last in _holding(scene, source, unit.start, unit.end):
            text = source.text[first:last]
            is_copy = len(text) > _DISTINCT_CHARS and _is_copy(scene, text, source, first)
            if LETTER_OR_DIGIT.search(text) and not is_copy and not scene.shows(source, first, last):
                made.append(offer := scene.quote("turn", source, first, last, label, worth, text))
                offer.terms = said if (first, last) == unit[:2] else tuple(terms(text))
                if unit.heads and LETTER_OR_DIGIT.search(source.text, *unit.heads[-1]):
                    offer.needs = [scene.quote("turn", source, *unit.heads[-1], label, 0.0)]
    return made


def _weighed_spans(_: Source) -> dict[tuple[int, int], list[_Paragraph]]:
    return {}


def _weighed(source: Source, start: int, end: int) -> list[_Paragraph]:
    """Each paragraph with its worth and terms. The point comes first or last, and the rest is the way to it."""
    text = source.text
    last = max(end - _READ_CHARS, min(start + _READ_CHARS, end))
    stretches = [(start, end)] if end - start <= 2 * _READ_CHARS else [(start, start + _READ_CHARS), (last, end)]
    weighed, seen, in_code = list[_Paragraph](), set[str](), False
    for unit in (u.moved(at) for at, to in stretches for u in units(text[at:to], _PARAGRAPH_CHARS)):
        paragraph = text[unit.start : unit.end]
        worth = _by_place(source, unit.start, unit.end)
        distinct = set(said := tuple(terms(paragraph)))
        if source.kind != "user" and weighed:
            # Going over the same words again, or asking itself questions, a model is still thinking.
            worth *= _REPEATING + (1 - _REPEATING) * min(len(distinct - seen) / max(len(distinct), 1) * 2, 1)
            worth *= _WONDERING ** min(paragraph.count("?") + paragraph.count("？"), 2) if unit.end < end else 1
            worth *= _CODE if in_code or paragraph.lstrip().startswith("```") else 1
        seen |= distinct
        in_code ^= paragraph.count("```") % 2 == 1
        weighed.append((unit, worth, said))
    return weighed


def _holding(scene: Scene, source: Source, start: int, end: int) -> Iterator[tuple[int, int]]:
    holds = scene.archive.freshness.holds
    if holds(source, start, end):
        yield start, end
    else:
        yield from (span for span in sentences_between(source.text, start, end) if holds(source, *span))


def _by_place(source: Source, start: int, end: int) -> float:
    return 1 / (1 + min(start, len(source.text) - end) / _HALF_WORTH_CHARS)
