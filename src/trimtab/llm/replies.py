"""Telling a model's usable reply from junk."""

import re
from bisect import bisect_right
from collections.abc import Callable

from trimtab.errors import ModelError
from trimtab.llm.prompts import HANDOVER_TAG
from trimtab.text.sentences import sentence_spans

_OPENS_THOUGHT = re.compile(r"<(?:think|thinking|thought|reasoning)>|\[THINK\]|<\|channel\|>analysis")
_CLOSES_THOUGHT = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|<\|channel\|>final<\|message\|>")
_TOOL_CALL = re.compile(
    r"<(?:tool_call|function_calls|function=|\|python_tag\||｜tool▁call)|\[TOOL_CALLS\]"
    r'|\A(?:```\w*)?[\s\[]*+\{\s*+"(?:tool_calls"|name":\s*+"[\w.-]++",\s*+"(?:arguments|parameters|input)")'
)
_DODGE = re.compile(
    r"(?:please|(?:could|can) you(?: please)?) (?:provide|share|paste|send)\b[^.\n]{0,40}"
    r"(?:conversation|text|transcript|content|history|output|data)"
    r"|i (?:don't|do not|cannot|can't) see (?:a|any|the) "
    r"|no (?:conversation|text|transcript) (?:was |has been )?provided"
    r"|you (?:haven't|have not|didn't|did not) (?:provide|include|share)|how (?:can|may) i (?:help|assist)"
    r"|i(?: am|'m) (?:sorry|unable to)|i (?:cannot|can't) (?:help|assist|summari)"
    r"|请您?(?:先)?(?:提供|发送|粘贴|把)[^。\n]{0,20}(?:对话|内容|文本|记录)|[你您](?:还)?(?:没有|未)提供"
    r"|有什么(?:我)?(?:可以|能)帮|抱歉[，,]\s?我(?:无法|不能)"
)
_OPENING_CHARS = 160


class JunkReplyError(ModelError):
    """The model answered, with something that cannot be used."""

    def __str__(self) -> str:
        return f"The model's reply is unusable: {self.args[0]}."


def without_reasoning(reply: object) -> str:
    """What follows the reasoning. Some templates open the think block themselves, so only its end may show."""
    if not isinstance(reply, str):
        raise JunkReplyError(f"it is {type(reply).__name__}, not text")
    answer = _OPENS_THOUGHT.split(_CLOSES_THOUGHT.split(reply)[-1], 1)[0].strip()
    if not any(map(str.isalnum, answer)):
        raise JunkReplyError("it is empty, or all reasoning")
    return answer


def answer_in(reply: object, data: str) -> str:
    """The reply to a task about `data`, unless it calls a tool or dodges the task."""
    answer = without_reasoning(reply)
    if _TOOL_CALL.search(answer):
        raise JunkReplyError("it is a tool call")
    dodge = _DODGE.search(answer[:_OPENING_CHARS].lower().replace("’", "'"))
    # A good summary may quote such words from its input, on a line of its list.
    if dodge and not (dodge[0] in data.lower() and answer.startswith(("-", "*", "•"))):
        raise JunkReplyError("it does not do the task")
    return answer


def handover_in(reply: str, truncated: bool) -> str:
    """The tagged part of a reply. Without the tag, the model has most likely carried on with the conversation."""
    _, opened, rest = without_reasoning(reply).partition(f"<{HANDOVER_TAG}>")
    if not opened:
        raise JunkReplyError("it does not do the task")
    text, closed, _ = rest.partition(f"</{HANDOVER_TAG}>")
    # A line that was cut short may say the opposite of the whole.
    return answer_in(text.rpartition("\n")[0] if truncated and not closed else text, "")


def trimmed(answer: str, limit: int, count: Callable[[str], int]) -> str:
    """As many of its sentences as fit the limit."""
    if count(answer) <= limit:
        return answer
    ends = [end for _, end in sentence_spans(answer)]
    if fitting := bisect_right(ends, limit, key=lambda end: count(answer[:end])):
        return answer[: ends[fitting - 1]]
    raise JunkReplyError("its first sentence is longer than its limit")
