"""Key-value facts in a user's sentence or a tool's result. Precision comes first: what is unclear is left alone."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from trimtab.history import fact_patterns as patterns
from trimtab.text.secrets import has_secret

_LONGEST_SENTENCE = 400
_LONGEST_RESULT = 4_000
_LONGEST_VALUE = 80
# What identifies or limits something, as against its state of the moment, which a later call should read afresh.
_IDENTIFYING = (
    *("name", "full_name", "title", "email", "phone", "address", "contact", "owner", "approver", "tier", "plan"),
    *("account", "account_no", "account_number", "iban", "bank", "tracking_number", "limit", "threshold"),
)
_VERBS = frozenset(
    {"get", "fetch", "find", "lookup", "look", "up", "query", "search", "read", "create", "update", "details", "info"}
)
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


def is_one_clause(sentence: str) -> bool:
    """Then a fact that it states is all that it says."""
    return not _compiled(patterns.CLAUSE_BREAK).search(sentence.rstrip(".!。！ "))


def facts_in_result(tool: str, text: str, arguments: Mapping[str, Any]) -> list[tuple[str, Fact]]:
    """The identifying fields of a small JSON object that has an id, keyed like `customer C-17 email`, with its name.

    The call succeeded, so a field that its arguments set counts too.
    """
    if len(text) > _LONGEST_RESULT or not text.lstrip().startswith("{"):
        return []
    try:
        record = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return []
    noun = " ".join(word for word in _snake(tool).split("_") if word not in _VERBS) or tool
    given = {**arguments, str(arguments.get("field")): arguments.get("value")}
    # An envelope, such as {"code": 0, "data": {...}}, holds one object.
    inner = [value for value in record.values() if isinstance(value, dict)]
    for candidate in (record, *inner[: len(inner) == 1]):
        fields = _fields(candidate)
        if entity := _entity(noun, fields):
            fields = _fields(given) | fields if _entity(noun, _fields(given)) == entity else fields
            keyed = zip(fields_of(entity), map(fields.get, _IDENTIFYING), strict=True)
            return [(entity, Fact(key, value, 0.7)) for key, value in keyed if value and value.isprintable()]
    return []


def fields_of(entity: str) -> list[str]:
    """The keys of the facts that an entity may have."""
    return [f"{entity} {name.replace('_', ' ')}" for name in _IDENTIFYING]


def _fields(record: Mapping[str, Any]) -> dict[str, str]:
    values = ((name, str(value).strip()) for name, value in record.items() if type(value) in (str, int))
    return {_snake(name): value for name, value in values if 0 < len(value) <= _LONGEST_VALUE}


def _entity(noun: str, fields: dict[str, Any]) -> str:
    ids = {name.removesuffix("_id"): value for name, value in fields.items() if name.endswith("_id")}
    ids = {name: value for name, value in ids.items() if name not in ("trace", "request")}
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
