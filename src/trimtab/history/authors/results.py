"""What in a tool's result is not the tool's: the user's answer or refusal, a loaded skill, a reminder.

A page or a file can hold any text, so the call must fit the shape too.
"""

import re
from typing import TYPE_CHECKING

from trimtab.history.authors.spans import Voiced

if TYPE_CHECKING:
    from trimtab.history.transcript import Source

_LONGEST_ANSWER = 20_000
_SHORTEST_SKILL = 60  # less is a receipt, such as "Loading the skill", and the body follows in a message
_REMINDER_OPENS, _REMINDER_CLOSES = "<system-reminder>", "</system-reminder>"

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOADS_SKILL = re.compile(r"(?:(?:load|use|read|activate|invoke|run) )?skill(?: view| load)?")
_INSTALLED_SKILL = re.compile(r"(?<![\w.])\.\w+/(?:\w+/)?skills/(?:\.\w+/)?([\w.-]+)/SKILL\.md")
_MORE_THAN_A_READ = re.compile(r"://|&&|[|]|SKILL\.md['\"]?(?:;|\\n| +[\w./])|name: ")
_ASKS_USER = re.compile(
    r"(?:.* )?(?:(?:ask|prompt|request|question)(?: \w+)? (?:user|human)|(?:user|human) (?:input|feedback))\b.*"
    r"|human|question|clarify|ask (?:follow ?up|clarif\w+).*"
)
_FETCHES = re.compile(r"\b(?:read|fetch|get|search|browse|open|view|grep|query|retrieve)\b")
_PRINTS = re.compile(r"https?://|\b(?:cat|head|tail|sed|grep|rg|curl|wget)\b")
_REFUSAL = re.compile(
    r"""(?:error:[ ])?(?:the[ ])?(?:user|human)[ ][^\n]{0,300}?\b(?:reject|den[iy]|declin|refus|cancel)[^\n]{0,300}?
            \b(?:said|says|feedback|reason|message|comment)(?:[ ]\w+)?:\s*(?:<\w+>\s*)?
      | 用户[^\n]{0,20}(?:拒绝|取消|驳回)[^\n]{0,60}?(?:原因|理由|反馈|留言|说)[是为]?[:：]\s*""",
    re.I | re.X,
)
_CLOSING_TAG = re.compile(r"</\w+>\s*\Z")
_STRING = r'"((?:[^"\\]|\\.)*+)"'
_PAIRED_ANSWER = re.compile(r'"="(.*?)"(?=, "|\.|\s|\Z)', re.S)
_JSON_ANSWER = re.compile(
    rf'"(?:user_?)?(?:answers?|responses?|reply|input|feedback|selected|choice)"\s*:\s*\[?\s*{_STRING}', re.I
)
_LABELLED_ANSWER = re.compile(r"(?:<\w+>|(?:the )?(?:user|human)\b[^\n:]{0,40}:|用户[^\n：]{0,10}：)?\s*", re.I)
_NO_ANSWER = re.compile(r"error\b|(?:the )?user\b[^:]*\Z|no (?:answer|response)\b", re.I)


def result_voices(source: "Source") -> list[Voiced]:
    text = source.original
    end = _before_reminders(text)
    reminder = [Voiced(end, len(text), "harness", "reminder")] if end < len(text) else []
    tool = " ".join(_NAME_WORD.findall(source.tool.rpartition("__")[2])).lower()
    if _LOADS_SKILL.fullmatch(tool) and end >= _SHORTEST_SKILL and not source.flagged:
        name = next((value for value in source.arguments.values() if isinstance(value, str)), "")
        return [Voiced(0, end, "harness", "standing", f"skill:{name}"), *reminder]
    if source.call and "SKILL.md" in source.call.arguments and (name := _skill_read(source, source.call.arguments)):
        return [Voiced(0, end, "harness", "standing", f"skill:{name}"), *reminder]
    if end > _LONGEST_ANSWER or not source.call:
        return reminder
    if refusal := _REFUSAL.match(text, 0, end):
        if source.flagged or not (_FETCHES.search(tool) or _PRINTS.search(source.call.arguments)):
            return [Voiced(0, refusal.end(), "harness", "reminder"), _to_the_end(text, refusal.end(), end), *reminder]
    elif _ASKS_USER.fullmatch(tool) and not source.flagged:
        return _answers(text, end) + reminder
    return reminder


def _skill_read(result: "Source", asked: str) -> str:
    """Agents without a tool for skills read the file. It counts if it is installed, and read alone."""
    paths = _INSTALLED_SKILL.findall(asked)
    if len(paths) != 1 or result.flagged or _MORE_THAN_A_READ.search(asked):
        return ""
    return (
        paths[0]
        if re.search(rf"---.{{0,400}}?(?:\b|\\n)name: \W?{re.escape(paths[0])}\b", result.original[:800], re.S)
        else ""
    )


def _before_reminders(text: str) -> int:
    """Where the reminders that close a result begin."""
    end = len(text)
    while _REMINDER_CLOSES in text[max(end - len(_REMINDER_CLOSES) - 4, 0) : end]:
        if (start := text.rfind(_REMINDER_OPENS, 0, end)) < 0:
            break
        end = start
    return end


def _answers(text: str, end: int) -> list[Voiced]:
    is_json = text.lstrip()[:1] in ("{", "[")
    if found := list((_JSON_ANSWER if is_json else _PAIRED_ANSWER).finditer(text, 0, end)):
        return [Voiced(*answer.span(1), "user") for answer in found]
    label = _LABELLED_ANSWER.match(text, 0, end)
    return [] if is_json or not label or _NO_ANSWER.match(text) else [_to_the_end(text, label.end(), end)]


def _to_the_end(text: str, start: int, end: int) -> Voiced:
    closer = _CLOSING_TAG.search(text, start, end)
    return Voiced(start, closer.start() if closer else end, "user")
