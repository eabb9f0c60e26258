"""What a sentence such as "the first one is too dear" points at."""

import re

from trimtab.history.rules.statements import Referent, Statement
from trimtab.history.transcript import Source, Transcript
from trimtab.text.sentences import sentences_between

_LONGEST = 400  # characters of a referent: an option or a question, not a whole answer
_SEARCHED = 6_000  # characters at the end of the assistant's message
_BARE_TERMS = 4  # with more, a sentence that has "that" in it names its own subject
_MESSAGES_BACK = 4  # the harness may put messages of its own between a reply and its answer

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_PLACES = {"former": 0, "latter": -1, "last": -1, "前者": 0, "后者": -1, "最后": -1} | {
    word: at for words in (_ORDINALS, "123456", "abcdef", "一二三四五六") for at, word in enumerate(words)
}
_CHOICE = re.compile(
    rf"""\b({"|".join(_ORDINALS)}|last)[ ](?:one|option|choice|idea|suggestion|approach|plan|version)\b
      | \bthe[ ]({"|".join(_ORDINALS)}|former|latter)(?=[ ](?:is|was|looks|sounds|seems|works|please)\b|[,.!?]|$)
      | (?:\b(?:option|choice|approach|plan|number)[ ]|\#|方案|选项|选)
        ([1-6]|(?-i:[A-F])|[一二三四五六])(?![a-z\d个下些])
      | 第([1-6一二三四五六])[个种家款条套项] | (前者|后者) | (最后)[一那][个种家款条套项]""",
    re.I | re.X,
)
_POINTER = re.compile(
    r"\b(?:that|those|it|them|both|neither|either)\b|\A(?:yes|yeah|no|nope)\b|[这那][个样些种么]|都[不可行要]|\A(?:不行|不要|可以)",
    re.I,
)
_ITEM = re.compile(
    r"^(?:[#* ]{0,5}(?:(?:option|方案) ?)?(?:\d{1,2}|[A-F一二三四五六])[.):：、]|(?P<bullet>[-*•] )).+", re.I | re.M
)


def referent(statement: Statement, opens_message: bool, transcript: Transcript) -> Referent | None:
    if call := statement.source.asked_by:
        return Referent(call, 0, min(len(call.text), _LONGEST))
    choice = _CHOICE.search(statement.text)
    points = opens_message and len(statement.terms) <= _BARE_TERMS and _POINTER.search(statement.text)
    if not (choice or points) or not (reply := _reply_before(statement.source.seq, transcript)):
        return None
    text, first = reply.text, max(len(reply.text) - _SEARCHED, 0)
    if choice:
        items = list(_ITEM.finditer(text, first))
        items = [item for item in items if not item["bullet"]] or items
        if -len(items) <= (place := _PLACES[choice[choice.lastindex or 0].lower()]) < len(items):
            start, end = items[place].span()
            return Referent(reply, start, min(end, start + _LONGEST))
    closing = list(sentences_between(text, first, len(text)))
    start = next((start for start, _ in closing if len(text) - start <= _LONGEST), max(len(text) - _LONGEST, 0))
    return Referent(reply, start, len(text.rstrip())) if closing else None


def _reply_before(seq: int, transcript: Transcript) -> Source | None:
    records = reversed(transcript.records[max(seq - _MESSAGES_BACK, 0) : seq])
    return next((r.prose for r in records if r.message.role == "assistant" and r.message.text), None)
