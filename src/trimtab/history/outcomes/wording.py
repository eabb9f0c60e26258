"""What plain text says of how a call ended. Only the places where a tool reports on itself are read."""

import re

from trimtab.history.outcomes.model import Status
from trimtab.lazy import lazy_pattern

_OPENING_CHARS = 240
_LONGEST_REPORT, _MOST_REPORT_LINES = 600, 4  # Anything longer is content, unless it opens with an error's label.
_END_CHARS = 3000  # Runners put their summary last; this much of each end holds it and the first error.
_TAG = lazy_pattern(r"</?[a-z_]+>")
_HTTP = lazy_pattern(
    r"(?i)\W{0,3}(?:(?:HTTP(?:/[\d.]+| error| status)?|status(?:[ _]code)?|状态码)\W{1,3}([1-5]\d\d)\b"
    r"|(?:html>.{0,40}?<title>)?([45]\d\d)\W{1,3}(?:bad|unauth|payment req|forbidden|not |method not|request |conflict"
    r"|gone|unprocessable|too many|internal|service|gateway|client error|server error))"
)
_ERROR_LABEL = lazy_pattern(
    r"(?i)\W{0,3}(?:(?:[\w.]*(?:error|exception)|fatal|panic|failed|failure|denied)\b(?![-/.]\w)"
    r"(?:\s*[^\w\s]|\s*$| (?:\d|in|on|at|to|while|when|during|from|with|code|occurred|\w+ing(?<!handling))\b)"
    r"|traceback \(|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|mcp error|\d+ validation errors?\b"
    r"|[\w ]{1,40}(?<!\d) failed: |(?:错误|异常|失败|出错)(?:[\W\d]|信息|原因|码))"
)
_COMPLAINT = lazy_pattern(
    r"(?i)\W{0,3}(?:could ?n[o']t|can ?n?[o']t|unable to|invalid|missing required|no such|unknown (?:tool|function))\b"
    r"|[^.。\n]{0,80}?(?:(?<!\b0 )(?<!\bno )(?<!not )\b(?:failed|declined|rejected)\b|validation error|no such file"
    r"|\bnot found\b|does(?: not|n't) exist|not a valid|insufficient|rate limit (?:exceeded|reached)|unavailable"
    r"|connection refused)"
    r"|[^。\n]{0,24}?(?<![无有零0未])(?:错误|失败|异常|出错|不存在|未知工具|无效|缺少必|余额不足|库存不足|无法)"
    r"(?![率数]|\W{0,2}0)"
)
_REFUSAL = lazy_pattern(
    r"(?i)\b(?:user|operator|policy|hook|sandbox|administrator)\b[^.\n]{0,30}\b(?:rejected|denied|declined|cancell?ed"
    r"|blocked|refused|(?:does|did)(?: not|n't) (?:want|allow|approve))"
    r"|\b(?:rejected|denied|declined|cancell?ed|blocked|refused|interrupted|aborted) by\b[\w ]{0,20}"
    r"\b(?:user|operator|policy|hook|sandbox|rule|administrator|settings)"
    r"|\b(?:permission|access)\b[^\n]{0,120}\bdenied|\b(?:forbidden|unauthori[sz]ed)\b"
    r"|\bnot (?:permitted|authori[sz]ed)|requires approval"
    r"|用户.{0,4}(?:拒绝|取消)|无权|没有权限|权限不足|拒绝访问|未授权"
)
_NO_ANSWER = lazy_pattern(
    r"(?i)\btimed[ _-]?out|(?:gateway|read|request|socket|upstream)[ _-]?time-?out|timeout(?:error|exception| after)"
    r"|(?:^|: )timeout\W*$|deadline[ _]exceeded|connection (?:was )?(?:reset|closed|lost|aborted|error)|econnreset"
    r"|socket hang up|bad gateway|\b50[24]\b(?![.,]\d)|^\W*(?:interrupted|aborted)\W*$"
    r"|超时(?!时[间长]|设置|配置)|连接(?:中断|断开|被?重置)"
)
_ABOUT_THE_CALL = lazy_pattern(r"(?i)\W{0,3}(?:the |this )?(?:last )?(?:user|command|tool|call|request|permission)\b")
_IN_PROGRESS = lazy_pattern(
    r"(?i)[^.\n]{0,60}\b(?:(?:running|started|launched) in (?:the )?background|(?:is|been|was|job|task) queued"
    r"|(?:pending|awaiting) (?:approval|review|confirmation))|[^。\n]{0,24}(?:处理中|排队中|等待审[批核]|待审[批核])"
)
_CONFIRMS_OR_DENIES = lazy_pattern(
    r"(?i)(?<![\w/.-])(?:success\w*|updated|created|applied|wrote|written|edited|saved|done|ok"
    r"|(?P<denies>no|not|\w+n't|cannot|must|failed))(?![\w/-]|\.\w)|成功|已|(?P<denies_zh>未|没有|无法|必须)"
)
_CODE_OR_HIT = lazy_pattern(r"^\W*\d+[:\t→|-]|^\S+:\d+:|^[\w./-]+\.\w+:|[=;{}]|^//")
_TALLY = lazy_pattern(
    r"(?im)^[= ]*+[^\n:]{0,24}(?:(?:tests?|result|summary):[^\n]{0,30}?)?(?:\b\d+ (?:passed|failed|passing|failing"
    r"|errors?|failures?|issues?|problems?|files? changed)\b|tests run: \d+).{0,120}$"
    r"|^(?-i:OK|PASS|FAIL|FAILED|BUILD \w+)(?: \(.*\)|\t.*)?$|^Ran \d+ tests? .*$"
)
_BAD_TALLY = lazy_pattern(r"(?i)\b[1-9]\d* (?:failed|failing|errors?|failures?)\b|^(?:BUILD )?FAIL|failures: [1-9]")
_ERROR_LINE = lazy_pattern(
    r"(?m)^(?:E +)?(?:[\w.]*(?:Error|Exception)|error(?:\[\w+\])?|ERROR|fatal|panic|npm (?:ERR!|error))"
    r"(?::| (?=[a-z])).+"
    r"|^(?:\[[\w:-]+\] ERROR|\S+(?: -|:) (?:fatal )?error\b|make(?:\[\d+\])?: \*\*\*"
    r"|CONFLICT \(|--- FAIL:|FAILED \S+::).+"
    r"|^[\w/.()-]+: .{0,200}(?:command not found|No such file or directory|Permission denied|syntax error).*"
)
_LOCATED = lazy_pattern(r"(?m)^ {0,8}[\w./-]+\.\w+(?::\d+(?::\d+)?|\(\d+,\d+\)): (?!in |warning|note|\w+Warning).+")


def opening(text: str) -> str:
    """The first line that says anything."""
    return _TAG.sub("", text[: _OPENING_CHARS * 2]).lstrip().partition("\n")[0][:_OPENING_CHARS].strip()


def is_error_tag(text: str) -> bool:
    return bool(re.match(r"\s*<\w*error>", text))


def http_status(code: int) -> Status:
    special: dict[int, Status] = {202: "pending", 401: "refused", 403: "refused", 502: "unknown", 504: "unknown"}
    return special.get(code, "failed" if code >= 400 else "succeeded")


def kind_of_failure(words: str) -> Status:
    """Given that a call went wrong, how."""
    return "refused" if _REFUSAL.search(words) else "unknown" if _NO_ANSWER.search(words) else "failed"


def stated_status(text: str, *, may_be_content: bool) -> Status | None:
    """What a result's first line says, where it is a report and not the start of some content."""
    line = opening(text)
    alone = len(text) < _OPENING_CHARS * 2 and "\n" not in text.strip()
    is_brief = len(text) < _LONGEST_REPORT and text.count("\n", 0, _LONGEST_REPORT) < _MOST_REPORT_LINES
    if is_error_tag(text):
        return kind_of_failure(line)
    if may_be_content and not alone:
        return "refused" if _ABOUT_THE_CALL.match(line) and _REFUSAL.search(line) else None
    if http := _HTTP.match(line):
        return http_status(int(http[1] or http[2]))
    if _ERROR_LABEL.match(line):
        return kind_of_failure(line)
    sentence = re.split(r"\. |。", line, maxsplit=1)[0]
    if line.startswith("#") or (may_be_content and _CODE_OR_HIT.search(line)):
        return None
    # A long text that opens with such words is more likely about them, unless it names the call as its subject.
    if (is_brief or _ABOUT_THE_CALL.match(line)) and _tells_of_a_stop(sentence):
        return kind_of_failure(sentence)
    if is_brief and _COMPLAINT.match(sentence):
        return kind_of_failure(line)
    return "pending" if _IN_PROGRESS.match(line) else None


def _tells_of_a_stop(sentence: str) -> bool:
    return bool(_REFUSAL.search(sentence) or (_NO_ANSWER.search(sentence) and not re.search(r"\b50[24]\b", sentence)))


def denies(reply: str) -> bool:
    """Whether a reply that can only be a confirmation or a complaint, as an editor's is, is a complaint."""
    first = _CONFIRMS_OR_DENIES.search(opening(reply))
    return bool(first and first.lastgroup)


def printed_signs(output: str, *, failed: bool) -> tuple[bool, list[str]]:
    """Whether a command's output reports a failure, and the lines that tell how it went: its error and its tally."""
    if len(output) > 2 * _END_CHARS:
        output = output[:_END_CHARS].rpartition("\n")[0] + "\n" + output[-_END_CHARS:].partition("\n")[2]
    tallies = [found[0].strip("= \r") for found in _TALLY.finditer(output[-_END_CHARS:])]
    bad = [tally for tally in tallies if _BAD_TALLY.search(tally)]
    errors = _ERROR_LINE.findall(output)
    if not (failed or bad) and tallies and output.rfind(tallies[-1]) > (output.rfind(errors[-1]) if errors else -1):
        return False, tallies[-2:] if tallies[-1].startswith("OK") else tallies[-1:]
    # A traceback ends with its cause. A compiler or a linter starts with it, and says where it is.
    located = _LOCATED.search(output) if failed or bad or errors else None
    if "Traceback (" in output or (errors and errors[0].startswith("E ")):
        cause = errors[-1:]
    else:
        cause = [located[0]] if located else errors[:1]
    return bool(bad or errors), [*cause, *(sorted(bad, key=len)[-1:] or tallies[-1:] if bad or failed else ())]
