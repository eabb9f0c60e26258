"""What a JSON result says of how its call ended."""

import re
from typing import Any

from trimtab.history.actions import plain_key, word_set
from trimtab.history.outcomes import wording
from trimtab.history.outcomes.model import Ending, Status, quoted
from trimtab.jsonio import compact
from trimtab.lazy import lazy_pattern

# Keys are compared in lower case and without separators.
_FLAGS = frozenset({"ok", "success", "succeeded", "successful", "issuccess", "成功", "是否成功"})
_ERRORS = word_set("error errors err exception iserror errormessage errormsg errorcode 错误 错误信息 异常")
_EXITS = frozenset({"exitcode", "returncode", "exitstatus", "rc", "退出码"})
_ERROR_NUMBERS = frozenset({"errcode", "errno", "retcode", "ret", "错误码"})
_CODES = frozenset({"code", "status", "statuscode", "httpstatus", "httpcode", "resultcode", "状态码", "返回码"})
_STATES = frozenset({"status", "state", "result", "outcome", "code", "resultcode", "type", "状态", "结果"})
_MESSAGES = word_set("message msg errmsg reason detail title stderr 消息 信息 原因 提示 说明")
_WRAPPERS = frozenset({"data", "result", "response", "body", "metadata", "outcome", "数据", "结果"})
_OUTPUTS = ("output", "stdout")
_TELLING = _FLAGS | _ERRORS | _EXITS | _ERROR_NUMBERS | _CODES | (_STATES - {"type", "state"}) | _MESSAGES
_ID = lazy_pattern(r"(?:^|[_-])(?:id|no|number|ref|identifier)$|[a-z](?:Id|ID|No)$|[单编]号$")
_NOISE = lazy_pattern(
    r"(?i)trace|span|timestamp|latency|elapsed|duration|req(?:uest)?_?id|correlation|log_?id|node_?id|chunk|nonce|流水|请求|追踪"
)
_STATE_WORDS: dict[Status, re.Pattern[str]] = {
    "unknown": lazy_pattern(r"(?i)time[d_ ]*out|unknown|.{0,6}超时|未知"),
    "refused": lazy_pattern(r"(?i)(?:\w+_)?denied|forbidden|unauthori[sz]ed|blocked|refused|无权限?|权限不足"),
    "failed": lazy_pattern(
        r"(?i)(?:\w+[_ ])?(?:error|errored|fail|failed|failure|declined|rejected|not[_ ]found)|invalid\w*|unsuccessful"
        r"|.{0,6}(?:失败|错误|异常|拒绝|驳回)"
    ),
    "pending": lazy_pattern(
        r"(?i)(?:pending|awaiting|requires)(?:[_ ]\w+)?|queued|processing|running|in[_ ]progress"
        r"|.{0,4}(?:处理|排队|进行|审[批核])中|(?:等?待)(?:处理|审[批核]|确认)"
    ),
}
_MOST_IDS, _MOST_FIELDS = 2, 6  # As much as evidence has room for.
_MOST_EXTRAS = 2

Fields = list[tuple[str, str, Any]]
"""Each field's plain key, its key as written, and its value."""


def output_in(value: Any) -> str | None:
    """What a command printed, where a harness reports that in JSON."""
    found = (value.get(key) for key in _OUTPUTS) if isinstance(value, dict) else ()
    return next((text for text in found if isinstance(text, str)), None)


def text_in(value: Any) -> str | None:
    """The text in a wrapper that says nothing itself: one text block, or a lone `result`."""
    match value:
        case [{"type": "text", "text": str(text)}]:
            return text
        case {"content": [{"type": "text", "text": str(text)}]} if not value.get("isError"):
            return text
        case {"result": str(text)} if len(value) == 1 and " " in text:
            return text
    return None


def read_fields(value: dict[str, Any], changes: bool, asked: str) -> Ending:
    """`asked` is the call's name and arguments.

    The state of a record that was only looked up says nothing of the call. Nor does a state that the call asked for.
    """
    outer = _fields(value)
    inner = [field for key, _, held in outer if key in _WRAPPERS and isinstance(held, dict) for field in _fields(held)]
    status = _status(outer, not changes and _is_record(outer), asked)
    if not status:
        status = _status([field for field in inner if changes or field[0] in _EXITS], False, asked)
    errors = [held[0] if isinstance(held, list) else held for key, _, held in outer if key in _ERRORS and held]
    details = [field for error in errors if isinstance(error, dict) for field in _fields(error)]
    evidence = _evidence([*outer, *details, *inner])
    if status == "failed":
        codes = (wording.http_status(code) for key, _, held in outer + details if (code := _http_code(key, held)))
        said = " ".join(str(held)[:200] for key, _, held in outer + details if key in _TELLING and type(held) is str)
        status = next((kind for kind in codes if kind in ("refused", "unknown")), wording.kind_of_failure(said))
    return Ending(status or "succeeded", evidence)


def _fields(value: dict[str, Any]) -> Fields:
    return [(plain_key(key), key, held) for key, held in value.items()]


def _is_record(fields: Fields) -> bool:
    """Whether these are a thing's own fields. A report on a call adds little, such as a path or an id."""
    own = [
        (name, value)
        for key, name, value in fields
        if value and key not in _TELLING and key not in _WRAPPERS and not _NOISE.search(name)
    ]
    has_state = any(key in _STATES and isinstance(value, str) and value != "error" for key, _, value in fields)
    has_id = any(_ID.search(name) for name, _ in own)
    return len(own) > _MOST_EXTRAS or (has_id and has_state)


def _http_code(key: str, value: Any) -> int | None:
    return int(value) if key in _CODES and re.fullmatch(r"[1-5][0-9][0-9]", str(value)[:4]) else None


def _status(fields: Fields, is_record: bool, asked: str) -> Status | None:
    found: list[Status] = []
    has_data = any(key == "data" and value for key, _, value in fields)
    message = next((value for key, _, value in fields if key in _MESSAGES - {"title"} and isinstance(value, str)), "")
    for key, _, value in fields:
        if key not in _TELLING and key not in _STATES:
            continue
        is_set = bool(value) and value not in ("0", "none", "None", "null", "ok", "OK")
        if (key in _FLAGS and value in (False, "false", "否")) or (key in _EXITS | _ERROR_NUMBERS and is_set):
            found.append("failed")
        elif is_record:
            continue
        elif key in _ERRORS and is_set and not (key == "errors" and (has_data or type(value) is int)):
            found.append("failed")
        elif code := _http_code(key, value):
            found.append(wording.http_status(code))
        elif key in _STATES and isinstance(value, str) and len(value) < 40:
            wanted = key in ("status", "state", "状态") and _is_asked_for(value.lower(), asked)
            found += [status for status, words in _STATE_WORDS.items() if words.fullmatch(value) and not wanted][:1]
        elif key == "code" and type(value) is int and value < 0:
            found.append("failed")
    # An API's own codes mean nothing to us, so its message decides.
    affirmed = any((key in _FLAGS and value is True) or (key == "code" and value == 0) for key, _, value in fields)
    if not (found or is_record or affirmed) and (stated := wording.stated_status(message, may_be_content=False)):
        found.append(stated)
    return next((status for status in _STATE_WORDS if status in found), None)


def _is_asked_for(state: str, asked: str) -> bool:
    """As `rejected` is by `reject_claim`, and `blocked` by `update_ticket(status="blocked")`."""
    tool, _, arguments = asked.partition(" ")
    stem = state.removeprefix("已").removesuffix("ed")
    return f'"{state}"' in arguments or (stem in tool and not re.search("error|fail|time|失败|错误", stem))


def _evidence(fields: Fields) -> str:
    plain = [(key, name, value) for key, name, value in fields if _is_plain(value) and not _NOISE.search(name)]
    told = [(name, value) for key, name, value in plain if key in _TELLING]
    ids = [(name, value) for key, name, value in plain if key not in _TELLING and _ID.search(name)]
    others = [(name, value) for key, name, value in plain if key not in _TELLING]
    shown = told[: _MOST_FIELDS - _MOST_IDS] + (ids[:_MOST_IDS] or others)
    return quoted((f"{name}: {v if isinstance(v, str) else compact(v)}" for name, v in shown[:_MOST_FIELDS]), ", ")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, str) for item in value)
    return value not in (None, "") and not isinstance(value, dict)
