"""Key-value facts in a user's sentence or a tool's result. Precision comes first: what is unclear is left alone."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from trimtab.history import fact_patterns as patterns
from trimtab.text.secrets import has_secret

_LONGEST_SENTENCE = 400
_LONGEST_RESULT = 4_000
_LONGEST_VALUE = 80
_MOST_RESULT_FACTS = 4
_IDENTIFYING = ("name", "full_name", "title", "email", "phone", "address", "tier", "plan", "tracking_number")
_VERBS = frozenset({"get", "fetch", "find", "lookup", "look", "up", "read", "create", "update", "details", "info"})
_compiled = cache(lambda pattern: re.compile(pattern, re.IGNORECASE))


class Fact(NamedTuple):
    key: str
    """A later fact with the same key replaces this one. Facts that can coexist have keys like `allergy:peanuts`."""
    value: str
    confidence: float


def facts_in_sentence(sentence: str) -> list[Fact]:
    """What one sentence of the user's own prose states about the user."""
    if len(sentence) > _LONGEST_SENTENCE or not _compiled(patterns.FIRST_PERSON).search(sentence):
        return []
    sentence = " ".join(sentence.replace("’", "'").split())
    if _compiled(patterns.NOT_ASSERTED).search(sentence):
        return []
    guarded = _compiled(patterns.COMMA_IN_VALUE).sub(lambda value: value[0].replace(", ", ",\n"), sentence)
    clauses = [part.replace("\n", " ") for part in _compiled(patterns.CLAUSE_BREAK).split(guarded.rstrip(".!。！ "))]
    if _compiled(patterns.QUESTION).search(clauses[-1]):
        # "I live in Leeds, is it raining?" states something; "I live in Leeds, right?" does not.
        clauses = [] if _compiled(patterns.TAG_QUESTION).fullmatch(clauses[-1]) else clauses[:-1]
    found: dict[str, Fact] = {}
    facts: list[Fact] = []
    for clause in clauses:
        clause = _compiled(patterns.LEAD_IN).sub("", clause.strip())
        subject = "I " if clause[:1].isascii() else "我"
        facts = list(_in_clause(clause)) or (list(_in_clause(subject + clause)) if facts else [])
        found |= {fact.key: fact for fact in facts}
    return [] if not found or has_secret(sentence) else list(found.values())


def _in_clause(clause: str) -> Iterator[Fact]:
    for statement in patterns.ENGLISH if clause[:1].isascii() else patterns.CHINESE:
        if not (match := _compiled(statement.pattern).fullmatch(clause)):
            continue
        value = _compiled(patterns.TRAILER).sub("", match["value"]).strip()
        if not value or len(value) > _LONGEST_VALUE or _compiled(patterns.VAGUE).search(value):
            continue
        if not statement.key:
            yield from _attribute(match["name"], value)
        elif statement.wording:
            for item in filter(None, _compiled(patterns.AND).split(value)):
                yield Fact(f"{statement.key}:{item.casefold()}", statement.wording.format(item), 0.8)
        else:
            yield Fact(statement.key, value, 0.9)


def _attribute(name: str, value: str) -> Iterator[Fact]:
    """The fact in "my NAME is VALUE", if it is a lasting attribute rather than a passing remark."""
    name = _compiled(patterns.CURRENT).sub("", name.casefold()).strip()
    name = name.replace("favourite", "favorite").replace("colour", "color")
    if _compiled(patterns.NOT_AN_ATTRIBUTE).search(name):
        return
    for key, (names, shape) in patterns.ATTRIBUTES.items():
        if _compiled(names).fullmatch(name):
            if _compiled(shape).fullmatch(value):
                yield Fact(key, value, 0.9)
            return
    if many := _compiled(patterns.ONE_OF_MANY).fullmatch(name):
        if _compiled(patterns.IDENTIFIER).fullmatch(value):
            yield Fact(f"{many[1]}:{value.casefold()}", value, 0.9)
    elif any(
        _compiled(names).search(name) and _compiled(shape).fullmatch(value) for names, shape in patterns.OPEN_ATTRIBUTES
    ):
        yield Fact(name, value, 0.8)


def topics(text: str) -> list[str]:
    """The kinds of fact that bear on a request though it does not name them: an allergy bears on dinner."""
    text = text.lower()
    return [topic for topic, cue in _topic_cues() if cue.search(text)]


@cache
def _topic_cues() -> list[tuple[str, re.Pattern[str]]]:
    return [(topic, re.compile(cue, re.ASCII)) for topic, cue in patterns.TOPICS.items()]


def facts_in_result(tool: str, text: str) -> list[Fact]:
    """The identifying fields of a small JSON object that has an id, keyed like `customer C-17 email`."""
    if len(text) > _LONGEST_RESULT or not text.lstrip().startswith("{"):
        return []
    try:
        record = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return []
    if record.get("error"):
        return []
    noun = " ".join(word for word in _snake(tool).split("_") if word not in _VERBS) or tool
    if len(record) == 1 and isinstance(inner := next(iter(record.values())), dict):
        record = inner
    fields = {_snake(name): value for name, value in record.items() if isinstance(value, str) and value.strip()}
    if not (entity := _entity(noun, fields)):
        return []
    facts = [
        Fact(f"{entity} {name.replace('_', ' ')}", fields[name], 0.7)
        for name in _IDENTIFYING
        if name in fields and len(fields[name]) <= _LONGEST_VALUE and fields[name].isprintable()
    ]
    return [fact for fact in facts if not has_secret(f"{fact.key}: {fact.value}")][:_MOST_RESULT_FACTS]


def _entity(noun: str, fields: dict[str, Any]) -> str:
    ids = {name.removesuffix("_id"): value for name, value in fields.items() if name.endswith("_id")}
    if "id" in fields:
        ids = {noun: fields["id"]}
    elif len(ids) > 1:
        ids = {name: value for name, value in ids.items() if name in noun.split()}
    if len(ids) != 1:
        return ""
    ((kind, identifier),) = ids.items()
    return f"{kind} {identifier}" if re.fullmatch(r"[\w ]{1,40} [\w#.@-]{1,40}", f"{kind} {identifier}") else ""


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
