"""The frame that a harness prints around a tool's output: exit codes, timings, tags and reminders."""

from typing import NamedTuple

from trimtab.history.actions import action_of
from trimtab.history.outcomes.model import Status
from trimtab.history.transcript import Source
from trimtab.lazy import lazy_pattern

_EXIT = (
    r"[\[(<]?(?:(?:the )?(?:command|process|script) )?(?:(?:exited|failed|finished|completed) with )?"
    r"(?:(?:exit|return)[ _]?(?:code|status)|(?<=with )(?:code|status)|退出码|返回码)[\s:=>：]{1,3}(?P<code>-?\d{1,10})"
    r"(?:</\w+>|[.\])]{0,2})"
)
_RUNNING = r"(?P<running>(?:process|script|command) (?:is )?(?:still )?running (?:with|in) .*)"
_STOPPED = r"(?P<stopped>[\[(]?(?:command|script|process) (?:was )?(?:timed out|aborted|killed|terminated)\b.*)"
_HEAD = lazy_pattern(
    rf"(?i)(?:{_EXIT}|{_RUNNING}|(?P<failed>script failed)|script completed|(?:chunk id|wall time|original token count"
    r"|total output lines|directory)\b.{0,200}|command: .*|<(?:path|type)>.*</\w+>"
    r"|<(?:output|output_head|content|file|stdout)>)(?:\r?\n|\Z)|<warning>[^<]{0,1000}</warning>\n?"
    r"|(?P<last>(?:output|stdout):[ \n]?)"
)
_TAIL = lazy_pattern(
    rf"(?i){_EXIT}|{_STOPPED}|</(?:output|output_tail|content|file|stdout|\w+_metadata)>|<\w+_metadata>"
    r"|(?:error|stderr|signal|background pids|process group pgid): (?:\(\w+\)|\d+)|\(end of file\b.*"
    r"|\(no (?:output|content)\)|"
)
_REMINDER = "<system-reminder>"
_LONGEST_FRAME_LINE = 300


class Frame(NamedTuple):
    start: int
    end: int
    """The output lies between these."""
    exit_code: int | None = None
    status: Status | None = None
    """What the frame says, where it has no exit code."""
    words: str = ""
    """The line that gives the code or the status."""


def frame_of(result: Source) -> Frame:
    return result.derived(_frame)


def _frame(result: Source) -> Frame:
    text, shell = result.original, action_of(result).shell
    start, end, marks = 0, len(text), []
    # A file that is read directly has no exit code, so only tags can frame it.
    bare = not shell and action_of(result).prints_files
    while (not bare or text.startswith("<", start)) and (line := _HEAD.match(text, start)):
        marks.append(line)
        start = line.end()
        if line["last"] or line[0].startswith(("<output", "<content", "<file", "<stdout")) or start == end:
            break
    # A script's heading and its output are separate parts of a result, which are joined by a newline.
    start += bool(marks) and marks[0][0].startswith("Script ") and text.startswith("\n", start)
    if text[-40:].rstrip().endswith(_REMINDER.replace("<", "</")) and (at := text.rfind(f"\n{_REMINDER}")) >= start:
        end = at
    while end > start:
        at = max(text.rfind("\n", start, end), start - 1)
        last = text[at + 1 : end].strip() if end - at < _LONGEST_FRAME_LINE else "long"
        if last and bare and last[0] not in "<(":
            break
        if not (line := _TAIL.fullmatch(last)) or (last.startswith("</") and not start and "_meta" not in last):
            break
        marks.append(line)
        end = max(at, start)
    statuses: dict[str, Status] = {"running": "pending", "stopped": "unknown", "failed": "failed"}
    for mark in marks:
        if mark.lastgroup in statuses:
            return Frame(start, end, None, statuses[mark.lastgroup or ""], mark[0].strip())
        if mark["code"]:
            return Frame(start, end, int(mark["code"]), None, mark[0].strip())
    return Frame(start, end)
