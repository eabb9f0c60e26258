"""What a conversation's messages leave for later ones: excerpts, the user's lasting statements, and facts."""

from collections.abc import Iterator
from itertools import groupby

from trimtab.history.actions import action_of
from trimtab.history.archive import Archive
from trimtab.history.authors import voices
from trimtab.history.facts import facts_in_result, is_one_clause
from trimtab.history.outcomes import ending_of, frame_of
from trimtab.history.rules import Rules, Statement
from trimtab.history.search.index import EXCERPT_CHARS
from trimtab.history.transcript import Record, Source, Transcript
from trimtab.jsonio import digest
from trimtab.memory.records import sequel
from trimtab.store.memory_rows import MemoryRow, Role
from trimtab.text.identifiers import numbers
from trimtab.text.passages import clip, passage_spans
from trimtab.text.private import mask_private, private_values
from trimtab.text.queries import subject

# How much of each is kept. The log has the rest, and a long result is seldom what a later conversation needs.
_PROSE_CHARS, _RESULT_CHARS, _CALL_CHARS = 24_000, 1_000, 200
_SECRET_TURNS = 20  # How long a secret that was named is watched for.
_STATED = 0.6  # The least worth of a fact that the user states in so many words.
ONLY_IF_NEEDED = 0.01
"""The worth of a change that is shown only beside a statement that it may be about."""


def observations(archive: Archive, start: int) -> Iterator[MemoryRow]:
    """For the messages from `start` on, in order."""
    transcript = archive.transcript
    for record in transcript.records[start:]:
        private = private_near(transcript, record.seq)
        for source in record.sources:
            at = MemoryRow("episode", "", "", "", record.time, 1.0, record.link, record.seq, record.turn)
            if source.kind == "assistant":
                asked = transcript[max(record.seq - 1, 0)]
                yield from reply_excerpts(source.original, asked, record.time, private, bool(record.message.calls))
            elif source.kind == "result":
                yield from _result(source, at, private)
            if source.kind in ("user", "result"):
                said = archive.rules.as_meant(source)
                at = at._replace(source=f"user, turn {record.turn}")
                yield from _user_excerpts(source, said, at, private)
                rows = (row for statement in said for row in _stated(statement, at, archive.rules))
                yield from (row for row in rows if not any(value in row.text + row.context for value in private))


def private_near(transcript: Transcript, seq: int) -> set[str]:
    """The secrets in a message and in the latest requests, which later messages may repeat without naming them."""
    turn = transcript[seq].turn
    earlier = (transcript[at].prose for at in transcript.requests[max(turn - _SECRET_TURNS, 0) : max(turn - 1, 0)])
    return {value for prose in earlier if prose for value in prose.derived(_private_in)} | {
        value
        for at in {seq, *transcript.requests[max(turn - 1, 0) : turn]}
        if transcript[at].message.role == "user"
        for value in private_values(transcript[at].message.text[:_PROSE_CHARS], transcript[max(at - 1, 0)].message.text)
    }


def _private_in(request: Source) -> tuple[str, ...]:
    return tuple(private_values(request.original[:_PROSE_CHARS]))


def reply_excerpts(
    text: str, asked: Record, time: float, private: set[str], calls: bool = False
) -> Iterator[MemoryRow]:
    """They belong to the message that they answer, so a reply is the same whether it was recorded or sent back."""
    at = MemoryRow("episode", "", "", f"assistant, turn {asked.turn}", time, 1.0, asked.link, asked.seq, asked.turn)
    for number, piece in enumerate(_pieces(text, private)):
        yield _excerpt(at, piece, "step" if calls else "assistant" if number else "reply")


def _result(source: Source, at: MemoryRow, private: set[str]) -> Iterator[MemoryRow]:
    action, ending = action_of(source), ending_of(source)
    # Files can be read again, and Trimtab's own tools only repeat what is stored.
    if not source.asked_by or action.prints_files or "trimtab_" in source.tool:
        return
    frame = frame_of(source)
    text = source.original[frame[0] : frame[1]] if source.text is source.original else source.text
    # Masked before it is cut, so that no cut leaves half of a secret.
    call, answer = (mask_private(part[:_PROSE_CHARS], private) for part in (source.asked_by.text, text))
    status = "" if ending.status == "succeeded" else f" [{ending.status}]"
    at = at._replace(source=source.tool)
    yield _excerpt(at, f"({clip(call, _CALL_CHARS)}){status} {clip(answer, _RESULT_CHARS)}", "result")
    if ending.status == "succeeded":
        for entity, (key, value, sure) in facts_in_result(source.tool, source.original, source.arguments):
            # Masked and not left out, since it may replace an older value.
            value = mask_private(value, private)
            yield at._replace(kind="fact", key=key, text=value, confidence=sure, role="entity", context=entity)


def _user_excerpts(source: Source, said: list[Statement], at: MemoryRow, private: set[str]) -> Iterator[MemoryRow]:
    """Cut where the author or the reach changes, so that each excerpt has one."""
    spans = [(statement.start, statement.end, _role(statement)) for statement in said]
    if source.kind == "user":
        spans += [(span.start, span.end, "pasted") for span in voices(source) if span.voice == "third party"]
    asks = any(statement.is_request for statement in said)
    for role, group in groupby(sorted(spans), lambda span: span[2]):
        run = list(group)
        text = source.original[run[0][0] : run[-1][1]]
        if any(span.voice != "user" for span in voices(source)):
            text = "\n".join(source.original[start:end] for start, end, _ in run)
        author = at._replace(source=f"given by the user, turn {at.turn}") if role == "pasted" else at
        for piece in _pieces(text, private):
            yield _excerpt(author, piece, "request" if asks and role == "user" else role)


def _role(statement: Statement) -> Role:
    """What could not be taken for a standing fact or rule, such as a plain request, is seldom set apart."""
    reading = statement.reading
    if reading.is_borrowed and (statement.is_rule or reading.is_surely_borrowed):
        return "others" if reading.is_about_another else "pasted"
    if not (reading.is_passing and (statement.is_rule or reading.limits_itself)):
        return "user"
    return "passing" if statement.is_request or statement.one_off else "for now"


def _pieces(text: str, private: set[str]) -> list[str]:
    text = mask_private(text[: 2 * _PROSE_CHARS], private)[:_PROSE_CHARS]
    pieces = [""]
    for start, end in passage_spans(text) if len(text) > EXCERPT_CHARS else [(0, len(text))]:
        if len(pieces[-1]) + end - start > EXCERPT_CHARS:
            pieces.append("")
        pieces[-1] += text[start:end]
    return [piece.strip() for piece in pieces if piece.strip()]


def _excerpt(at: MemoryRow, text: str, role: Role) -> MemoryRow:
    return at._replace(key=f"excerpt:{digest(at.message + text)[:12]}", text=text, role=role, place=0)


def _stated(statement: Statement, at: MemoryRow, rules: Rules) -> Iterator[MemoryRow]:
    """A sentence's facts, and the sentence itself if it lasts or may change something that does."""
    reading, text = statement.reading, statement.text
    lasts, may_change = reading.reach == "lasting", reading.may_be_change or statement.is_correction
    is_spent = reading.is_passing or any(other.one_off for other in statement.beside)
    # News of someone else may end a rule that names them, as when the one who approves has left.
    if not lasts and (is_spent or (reading.is_borrowed and not (reading.is_about_another and reading.may_be_change))):
        return
    at = at._replace(role="change" if may_change else "lasting", worth=reading.lasting if lasts else 0)
    if statement.facts and reading.is_doubtful and not lasts:
        return  # It would replace what the user did say. Search still finds it.
    for key, value, sure in statement.facts:
        # An order number is worth keeping, but says nothing about the user.
        worth = at.worth if key.endswith(f":{value.casefold()}") else max(at.worth, _STATED)
        yield at._replace(kind="fact", key=key, text=value, confidence=sure, worth=worth, context=text)
    if statement.facts and is_one_clause(text):
        return
    corrected = [old for old in statement.clearly_corrects if not rules.is_borrowed(old)]
    if statement.clearly_corrects and not (corrected or lasts):
        return  # It corrects a paste.
    for old in corrected:
        for key, value, sure in () if old.changed_in else old.facts:
            if numbers(value):
                yield sequel(at._replace(confidence=sure, worth=_STATED), key, value, text)
    if worth := max([old.reading.lasting for old in corrected if old.reading.reach == "lasting"], default=0):
        at = at._replace(role="change", worth=max(at.worth, worth))
    elif not lasts and may_change and not corrected and subject(text):
        at = at._replace(worth=ONLY_IF_NEEDED)
    if at.worth:
        yield at._replace(key=said_key(text), text=text, confidence=max(at.worth, statement.worth))


def said_key(sentence: str) -> str:
    return f"said:{digest(sentence)[:12]}"
