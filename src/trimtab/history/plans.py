"""The open items of the agent's plan, whether it keeps that in a tool call or as a checklist."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Reader, Source, Transcript
from trimtab.text.sentences import sentence_spans

_STATUS_KEYS = ("status", "state", "done", "completed")
_TEXT_KEYS = ("content", "step", "subject", "title", "text", "task", "description", "name")
_CLOSED = frozenset({"completed", "complete", "done", "cancelled", "canceled", "deleted", "skipped", "true", "已完成"})
_OPEN = frozenset({"pending", "in_progress", "in-progress", "todo", "not_started", "not-started", "blocked", "false"})
_NAMES_A_PLAN = re.compile(r"(?i)todo|task|plan|step|checklist")
_NEW_ID = re.compile(r"(?:#|\"?\bid\"?: ?\"?)([\w-]+)")
_ANNOUNCEMENT_CHARS = 300
_BOX = re.compile(r"\[[ xX]\] ")
_UNTICKED = re.compile(r"[ \t]*(?:[-*+]|\d+[.)]) \[ \] ")
_INTENTION = re.compile(
    r"(?i)\b(?:next|I.ll|I will|let me(?! know)|going to|still need)\b|接下来|下一步|然后我|我会|我将|还需要"
)


class Item(NamedTuple):
    text: str
    status: str
    source: Source


class TrackedPlan(Reader):
    """The plan in a planning tool. A call gives the whole list, or adds or updates one item."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._items: dict[str, Item] = {}

    def open_items(self) -> list[Item]:
        for record in self._transcript.records[self._read :]:
            for result in record.results:
                if result.asked_by and _NAMES_A_PLAN.search(result.tool) and ending_of(result).status == "succeeded":
                    self._items = _after(self._items, result)
        self._read = len(self._transcript)
        return [item for item in self._items.values() if item.status not in _CLOSED]


def is_planning(result: Source) -> bool:
    """Whether its call only gave the whole plan again."""
    return result.derived(_is_planning)


def _is_planning(result: Source) -> bool:
    return bool(_NAMES_A_PLAN.search(result.tool) and _listed(result))


def _after(items: dict[str, Item], result: Source) -> dict[str, Item]:
    arguments = result.arguments
    if listed := _listed(result):
        given = {str(entry.get("id", at)): item for at, (entry, item) in enumerate(listed)}
        return items | given if arguments.get("merge") is True else given
    key = next((str(value) for name, value in arguments.items() if name.lower().endswith("id")), None)
    if key in items and (status := _status(arguments)):
        return items | {key: items[key]._replace(status=status)}
    if key is None and isinstance(arguments.get("subject"), str) and (made := _NEW_ID.search(result.original, 0, 80)):
        return items | {made[1]: Item(arguments["subject"], _status(arguments) or "pending", result)}
    return items


def _listed(result: Source) -> list[tuple[dict[str, Any], Item]]:
    for value in result.arguments.values():
        if isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
            found = [(entry, Item(_text(entry), _status(entry), result)) for entry in value]
            if found and all(item.text and item.status in _OPEN | _CLOSED for _, item in found):
                return found
    return []


def _text(entry: dict[str, Any]) -> str:
    return next((entry[key] for key in _TEXT_KEYS if isinstance(entry.get(key), str)), "")


def _status(entry: dict[str, Any]) -> str:
    return next((str(entry[key]).lower() for key in _STATUS_KEYS if key in entry), "")


def has_boxes(source: Source) -> bool:
    return source.derived(_has_boxes)


def _has_boxes(source: Source) -> bool:
    return bool(_BOX.search(source.text))


def unticked(lines: Iterable[str]) -> list[str]:
    return [line.strip() for line in lines if "[ ] " in line and _UNTICKED.match(line)]


def only_announces(said: Source) -> bool:
    """Whether the words before a call say only what is about to be done."""
    text = said.text
    return len(text) < _ANNOUNCEMENT_CHARS and all(
        _INTENTION.search(text, *span) or text[span[1] - 1] in ":：" for span in sentence_spans(text)
    )


def intentions(transcript: Transcript, first: int) -> tuple[Source | None, tuple[str, ...]]:
    """The assistant's last words from this position on, and the sentences in them that say what it will do."""
    for record in reversed(transcript.records[first:]):
        if record.message.role == "assistant" and (text := record.message.text):
            spans = [span for span in sentence_spans(text) if _INTENTION.search(text, *span)]
            return record.prose, tuple(text[start:end] for start, end in spans[-3:])
    return None, ()
