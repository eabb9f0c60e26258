"""What a transcript has said so far: the truth that a view is measured against.

It does not use the engine's judgement of rules or freshness, so that the engine's mistakes show.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trimtab.evaluation.parts import Part, flat, runs_in, words_in
from trimtab.history.authors import own_sentences
from trimtab.jsonio import strings_in
from trimtab.messages import Message

_RULE_CUE = re.compile(
    r"(?i)\b(?:always|never|must(?:n['’]t)?|from now on|make sure|remember (?:to|that))\b"
    r"|^\W*(?:(?:and|also|but|please),? )*(?:do not|don['’]t|avoid|only use)\b"
    r"|必须|务必|一定要|一律|永远|始终|禁止|不要|不得|不许|千万|记住|从现在"
)
_CORRECTION_CUE = re.compile(
    r"(?i)\b(?:actually,|instead|scratch that|make that|changed my mind|no longer|correction)"
    r"|改成|改为|换成|不对|更正|说错"
)
_LONGEST_RULE = 400
"""In characters. A longer sentence is likely to be pasted text."""
_TOKEN = re.compile(r"\w[\w./@:-]*\w", re.ASCII)
_IDENTIFIER = re.compile(r"[\d_./@]|[a-z][A-Z]")
_SHORTEST_VALUE, _SHORTEST_IDENTIFIER, _WORDS_IN_A_LINE = 3, 4, 4
"""Shorter values, identifiers and lines turn up in a history by chance."""


class Wanted(NamedTuple):
    """A text that a tool call took from the history. `marks` are its runs of words, or else its words."""

    text: str
    marks: frozenset[str] | frozenset[int]

    @classmethod
    def of(cls, text: str) -> "Wanted":
        words = words_in(text)
        return cls(text, runs_in(words) or frozenset(words))


class Truth:
    def __init__(self, labelled_rules: Sequence[str] | None) -> None:
        self.rules: list[str] = []
        self.stale: set[str] = set()
        """Values that were stated only by results that have since been replaced."""
        self.has_conflict = False
        self.request: Part | None = None
        """The user's latest message."""
        self._labelled = None if labelled_rules is None else list(map(flat, labelled_rules))
        self._known_rules: set[str] = set()
        self._marks: set[str | int] = set()
        self._asked: dict[str, tuple[str, str]] = {}
        self._values: dict[tuple[str, str], frozenset[str]] = {}

    def add(self, part: Part) -> None:
        message, (words, runs) = part.message, part.marks
        self.stale -= words
        for call in message.calls:
            self._asked[call.id] = call.name, call.arguments
        for result in message.results:
            if (question := self._asked.get(result.call_id)) and not result.failed:
                now = words if len(message.results) == 1 else frozenset(words_in(flat(result.text)))
                before = self._values.get(question, frozenset())
                outdated = {word for word in before - now if len(word) >= _SHORTEST_VALUE}
                self.stale |= outdated
                self.has_conflict |= bool(outdated)
                self._values[question] = (before & now) | now.difference(self._marks)
        self._marks.update(words, runs)
        if message.role in ("user", "tool") and message.text:
            self.request = part if message.role == "user" else self.request
            self._read_prose(message.text)

    def _read_prose(self, text: str) -> None:
        self.has_conflict |= bool(_CORRECTION_CUE.search(text))
        if self._labelled is not None:
            said = flat(text)
            stated = [rule for rule in self._labelled if rule in said]
        else:
            sentences = (text[start:end] for start, end in own_sentences(text) if end - start <= _LONGEST_RULE)
            stated = [flat(each) for each in sentences if _RULE_CUE.search(each) and each[-1] not in "?？"]
        self.rules += [rule for rule in dict.fromkeys(stated) if rule not in self._known_rules]
        self._known_rules.update(stated)

    def needed_by(self, reply: Sequence[Message], prompt: Sequence[Part]) -> list[Wanted]:
        """The lines, values and identifiers in a reply's tool calls that came from the history and not the prompt."""

        def is_from_history(wanted: Wanted) -> bool:
            in_prompt = any(wanted.marks <= marks for part in prompt for marks in part.marks)
            return bool(wanted.marks) and wanted.marks <= self._marks and not in_prompt

        found: dict[str, Wanted] = {}
        for value in (value for message in reply for call in message.calls for value in _values_in(call.arguments)):
            lines = value.splitlines()
            for line in map(flat, lines):
                telling = len(line) >= _SHORTEST_VALUE if len(lines) == 1 else len(words_in(line)) >= _WORDS_IN_A_LINE
                if telling and is_from_history(whole := Wanted.of(line)):
                    found[line] = whole
                    continue
                tokens = (token for token in _TOKEN.findall(line) if len(token) >= _SHORTEST_IDENTIFIER)
                names = map(Wanted.of, filter(_IDENTIFIER.search, tokens))
                found |= {name.text: name for name in names if is_from_history(name)}
        return list(found.values())


def _values_in(arguments: str) -> Iterator[str]:
    try:
        parsed = json.loads(arguments, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        parsed = arguments
    return strings_in(parsed)
