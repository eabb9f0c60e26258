"""Messages cut into the parts that the note may quote, each under its own author.

A part's score here is its worth beside the message's lead, which is 1.
"""

from collections.abc import Iterator

from trimtab.blocks import Kind, Offer
from trimtab.history.authors import Voice, voices
from trimtab.history.rules import Statement
from trimtab.history.transcript import Source
from trimtab.text.sentences import LETTER_OR_DIGIT, sentences_between
from trimtab.text.structure import Unit, units
from trimtab.window.offers.labels import remarks
from trimtab.window.offers.scene import Scene

_PARAGRAPH_CHARS = 360
_LEAD_CHARS = 240
_HALF_WORTH_CHARS = 1200
"""People and models put the point first: a part this far into a message is worth half as much."""
_BRIEF_CHARS, _BRIEF_CHARS_A_TOKEN = 1500, 0.6
"""A brief is whole if it takes no more than about a seventh of the room."""
_READ_CHARS = 12_000
_DISTINCT_CHARS = 80
"""A paragraph longer than this that comes again is boilerplate or a loop, and is offered once."""
_CODE = 0.4
"""Code in a reply is a draft or a copy. The working set has the real text."""
_OTHER_VOICES: dict[Voice, str] = {
    "third party": "pasted, not the user's words",
    "tool": "tool output",
    "harness": "the application",
}


def request_parts(scene: Scene, source: Source, remark: str = "") -> tuple[list[Offer], list[Offer]]:
    """The sentences that say what a user's message asks, and the rest of it, pasted text included."""
    said = [s for s in scene.archive.rules.said_in(source.seq) if s.source is source]
    leading, lead, rest = _leading(said), list[Offer](), list[Offer]()
    for statement in said:
        if not scene.shows(source, statement.start, statement.end):
            offer = sentence(scene, statement, remark)
            offer.score = 1.0 if statement in leading else _worth_of(statement)
            (lead if statement in leading else rest).append(offer)
    for span in voices(source):
        if span.purpose in (None, "summary") and (span.voice != "user" or not said):
            label = _OTHER_VOICES.get(span.voice, "user") + (", summing up" if span.purpose else remark)
            parts = _paragraphs(scene, "turn", source, label, span.start, span.end)
            if not (said or lead):
                lead, parts = parts[:1], parts[1:]
            for part in parts:
                part.score *= 1.0 if span.purpose else 0.5
            rest += parts
    return lead, rest


def brief(scene: Scene, source: Source) -> list[Offer]:
    """A long request that opens a task, whole and in its own order. Its parts depend on each other too much to thin."""
    if source.seq in scene.whole or not _BRIEF_CHARS < len(source.text) < scene.draft.span * _BRIEF_CHARS_A_TOKEN:
        return []
    spans = [span for span in voices(source) if span.purpose in (None, "summary")]
    if all(scene.shows(source, s.start, s.end) for s in scene.archive.rules.said_in(source.seq)):
        spans = [span for span in spans if span.voice != "user" and not scene.shows(source, span.start, span.end)]
    made = []
    for start, end, voice, *_ in spans:
        # Code in fences is marked as a quotation already.
        label = "user" if source.text.startswith("```", start) else _OTHER_VOICES.get(voice, "user")
        made.append(scene.quote("turn", source, start, end, label, 1.0))
    return made


def sentence(scene: Scene, statement: Statement, remark: str = "") -> Offer:
    """One of the user's sentences. The scene gives the same offer each time, so that it is taken once."""
    if statement not in scene.sentences:
        label = "user" + remarks([statement, *(s for s in statement.beside if s.one_off)], scene.transcript) + remark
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
    return (0.9 if is_specific else 0.65) * _by_place(statement.start)


def paragraphs(scene: Scene, source: Source, label: str) -> list[Offer]:
    """What the assistant or another agent wrote, in order, without the sentences that have gone out of date."""
    return _paragraphs(scene, "turn", source, label, 0, len(source.text))


def _paragraphs(scene: Scene, kind: Kind, source: Source, label: str, start: int, end: int) -> list[Offer]:
    whole = (start, end) == (0, len(source.text))
    parts = source.derived(_units) if whole else units(source.text[start:end][:_READ_CHARS], _PARAGRAPH_CHARS)
    made: list[Offer] = []
    for unit in parts:
        # A long message's last paragraph holds its conclusion or its question.
        place = start + (min(unit.start, _HALF_WORTH_CHARS // 3) if unit is parts[-1] and whole else unit.start)
        is_code = source.kind == "assistant" and source.text.count("```", 0, unit.start + 3) % 2
        for first, last in _holding(scene, source, start + unit.start, start + unit.end):
            text = source.text[first:last]
            is_copy = len(text) > _DISTINCT_CHARS and scene.first_offered.setdefault(text, (source, first)) != (
                source,
                first,
            )
            if LETTER_OR_DIGIT.search(text) and not is_copy and not scene.shows(source, first, last):
                made.append(scene.quote(kind, source, first, last, label, _by_place(place) * (_CODE if is_code else 1)))
                made[-1].needs = [
                    scene.quote(kind, source, start + a, start + b, label, 0.0)
                    for a, b in unit.heads[-1:]
                    if LETTER_OR_DIGIT.search(source.text, start + a, start + b)
                ]
    return made


def _units(source: Source) -> list[Unit]:
    return units(source.text[:_READ_CHARS], _PARAGRAPH_CHARS)


def _holding(scene: Scene, source: Source, start: int, end: int) -> Iterator[tuple[int, int]]:
    holds = scene.archive.freshness.holds
    if holds(source, start, end):
        yield start, end
    else:
        yield from (span for span in sentences_between(source.text, start, end) if holds(source, *span))


def _by_place(chars: int) -> float:
    return 1 / (1 + chars / _HALF_WORTH_CHARS)
