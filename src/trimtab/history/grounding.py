"""Which sentences of a model's summary the conversation bears out."""

import re
from collections.abc import Iterator, Sequence

from trimtab.history.authors import voices
from trimtab.history.transcript import Record, Source
from trimtab.lazy import lazy
from trimtab.text.identifiers import names, numbers
from trimtab.text.sentences import LETTER_OR_DIGIT, sentence_spans
from trimtab.text.terms import find_whole, term_set

_USER = r"\b(?:user|customer|client|owner|you|he|she|they)\b|用户|客户|[你您他她]"
_GRANTED = (
    r"\b(?:approved|approves|authori[sz]e[ds]|permitted|consented|okayed|signed off|go-ahead|green light)\b"
    r"|\b(?:gave|gives|given|granted|grants|has|have) (?:\w+ ){0,2}(?:permission|approval|consent)"
    r"|\b(?:permission|approval|consent) (?:\w+ ){0,2}(?:given|granted)"
    r"|(?:已经?|用户|客户)[^，。]{0,4}(?:批准|授权|同意|允许)|(?:批准|授权|同意|允许)了"
)
_APPROVAL = re.compile(rf"{_GRANTED}|(?:{_USER}) (?:\w+ ){{0,2}}(?:agreed|allowed|confirmed|said yes)\b", re.I)
_NAMES_USER = re.compile(_USER, re.I)
_WITHHELD = re.compile(
    r"(?:\b(?:not|never|no|nobody|unless|until|if|once|be)\b|n['’]t|[未没不须需待])[^,;，；]{0,16}\Z", re.I
)
_ASSENT = re.compile(
    r"\b(?:yes|yep|yeah|ok(?:ay)?|sure|fine|go ahead|proceed|do it|sounds good|lgtm|you (?:can|may)|feel free"
    r"|approved?|authori[sz]ed?|confirm(?:ed)?|agreed?|allow(?:ed)?)\b|好的|可以|是的|没问题|同意|批准|确认|允许|授权",
    re.I,
)
_SHARED_TERMS = 0.5
"""Of a claimed approval's words, those that the exchange must have. A paraphrase brings words of its own."""
_IDENTIFIER = re.compile(r"[\d_@]|[a-z][A-Z]|\w\w\.[a-z]")
_AFFIX = re.compile(r"\Anon-|(?:-[a-z]+)+\Z|(?<=[a-z])s\Z")
_PLAIN_FIGURE = re.compile(r"[\d.,/-]+")


def grounded(summary: str, records: Sequence[Record], prompt: str = "", borrowed: str = "") -> tuple[str, str]:
    """The summary without its unfounded sentences, and a warning. If most are unfounded, none is trusted.

    `prompt` is what else its writer could draw on. `borrowed` is what it saw of other conversations, which must be
    erased with those, and so may not be repeated.
    """
    evidence, lines, dropped = _Evidence(records, prompt, borrowed), [], 0
    for line in summary.splitlines():
        unfounded = [(start, end) for start, end in sentence_spans(line) if not evidence.bears_out(line[start:end])]
        for start, end in reversed(unfounded):
            line = line[:start] + line[end:].lstrip()
        dropped += len(unfounded)
        if LETTER_OR_DIGIT.search(line) and sentence_spans(line):
            lines.append(line.rstrip())
    if dropped * 2 > len(sentence_spans(summary)):
        return "", "The summary is left out, since the conversation does not bear most of it out."
    warning = f"{dropped} sentence(s) of the summary are left out, since the conversation does not bear them out."
    return "\n".join(lines), warning if dropped else ""


class _Evidence:
    def __init__(self, records: Sequence[Record], prompt: str, borrowed: str) -> None:
        self._sources = [source for record in records for source in record.sources]
        self._prompt = prompt
        self._foreign = {term for term in term_set(borrowed) if term not in self._text}

    def bears_out(self, sentence: str) -> bool:
        return (
            all(len(figure) < 2 or _plain(figure) in self._figures for figure in numbers(sentence))
            and all(map(self._has_name, names(sentence)))
            and self._foreign.isdisjoint(term_set(sentence))
            and self._has_approval(sentence)
        )

    @lazy
    def _text(self) -> str:
        return "\n".join([self._prompt, *(f"{source.tool} {source.original}" for source in self._sources)]).lower()

    @lazy
    def _figures(self) -> set[str]:
        # A comma may part a row's cells as well as thousands, and a figure may be given without its decimals.
        found = numbers(self._text) | numbers(self._text.replace(",", " "))
        return {_plain(form) for figure in found for form in (figure, figure.partition(".")[0])}

    def _has_name(self, name: str) -> bool:
        """A writer joins names into paths, lists and phrases, so each part is looked for alone."""
        parts = [_AFFIX.sub("", part) for part in name.split("/")]
        return all(
            not _IDENTIFIER.search(part)
            or _PLAIN_FIGURE.fullmatch(part)
            or find_whole(self._text, part.lower()) >= 0
            or ((pieces := names(part) - {part}) and all(piece.lower() in self._text for piece in pieces))
            for part in parts
        )

    def _has_approval(self, sentence: str) -> bool:
        """True too where it claims none. A tool can report another's approval, but never the user's."""
        claims = [found for found in _APPROVAL.finditer(sentence) if _is_granted(sentence, found)]
        if not claims:
            return True
        about = term_set(_NAMES_USER.sub(" ", _APPROVAL.sub(" ", sentence)))
        exchanges = list(self._assents)
        if not _NAMES_USER.search(sentence):
            word = claims[0][0].lower()
            exchanges += (term_set(s.text) for s in self._sources if s.kind == "result" and word in s.original.lower())
        return any(len(about & terms) >= len(about) * _SHARED_TERMS for terms in exchanges)

    @lazy
    def _assents(self) -> list[frozenset[str]]:
        """The terms of each message in which the user said yes, with those of what it answered."""
        found, asked = [], ""
        for source in self._sources:
            if source.kind in ("assistant", "call"):
                asked = source.text
            elif any(_is_granted(words, yes) for words in _users_words(source) for yes in _ASSENT.finditer(words)):
                found.append(term_set("\n".join([asked, *_users_words(source)])))
        return found


def _users_words(source: Source) -> Iterator[str]:
    return (source.original[span.start : span.end] for span in voices(source) if span.voice == "user")


def _is_granted(text: str, approval: re.Match[str]) -> bool:
    """Whether it is neither denied nor made a condition."""
    return not _WITHHELD.search(text, max(approval.start() - 24, 0), approval.end() - 1)


def _plain(figure: str) -> str:
    """Without the zeros that change nothing: 05 is 5, and 12.50 is 12.5."""
    return (figure.rstrip("0").rstrip(".") if figure.count(".") == 1 else figure).lstrip("0")
