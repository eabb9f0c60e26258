"""Failures that were the caller's own slip: a tool that does not exist, or arguments of the wrong form."""

from typing import Literal, TypeAlias

from trimtab.history.transcript import Source
from trimtab.lazy import lazy_pattern

Slip: TypeAlias = Literal["tool", "arguments"]

_UNKNOWN_TOOL = lazy_pattern(
    r"(?i)(?:unknown|no such|invalid|unrecogni[sz]ed|undefined|unavailable|unsupported) (?:tool|function)\b"
    r"(?! (?:arg|input|param|call))|unsupported call:|not part of the provided tools"
    r"|not a valid (?:tool|function)|(?:no|find an?) (?:tool|function) (?:named|called)"
    r"|\b(?:tool|function|action)\b\W{0,3}(?:[\w.-]+\W{1,3})?(?:was |is )?"
    r"(?:not found|do(?:es)?(?: not|n't) exist|not (?:defined|registered))"
    r"|(?:未知|没有这个|找不到|不存在)的?(?:工具|函数)|(?:工具|函数)\W{0,3}[\w.-]{0,64}\W{0,3}(?:不存在|未找到|未定义)"
)
_BAD_ARGUMENTS = lazy_pattern(
    r"(?i)(?:invalid|unknown|unexpected|missing|bad|malformed)\b[\w ]{0,24}"
    r"\b(?:arguments?|parameters?|params?|args|fields?)\b"
    r"|validation ?error|field required|required property|invalid json|invalid input for tool"
    r"|did not match (?:the )?expected schema|mandatory input parameters"
    r"|参数.{0,24}(?:错误|无效|缺失|不合法|不正确|校验失败)|(?:无效|缺少|未知|非法).{0,6}参数"
)
_CHARS_READ = 400


def slip_in(result: Source) -> Slip | None:
    """Which slip an error complains of, if any. A traceback is about the code that ran, not about the call."""
    error = result.original[:_CHARS_READ]
    if "Traceback" in error:
        return None
    return "tool" if _UNKNOWN_TOOL.search(error) else "arguments" if _BAD_ARGUMENTS.search(error) else None


def is_bare_complaint(result: Source) -> bool:
    """Such as "Unknown function: x", which has no word for an error. It leads, or stands by the tool's own name."""
    if len(result.original) >= _CHARS_READ:
        return False
    line = result.original.partition("\n")[0]
    is_named = any(f"{quote}{result.tool}{end}" in line for quote in "`'\"" for end in (quote, "("))
    return any((words.search if is_named else words.match)(line) for words in (_UNKNOWN_TOOL, _BAD_ARGUMENTS))
