"""The order in which a result's signals count: the policy, the harness's frame and flag, JSON fields, then words."""

import ast
import json
import re
from typing import Any

from trimtab.history.actions import Action, action_of
from trimtab.history.outcomes import wording
from trimtab.history.outcomes.fields import output_in, read_fields, text_in
from trimtab.history.outcomes.frames import Frame, frame_of
from trimtab.history.outcomes.model import EVIDENCE_CHARS, Ending, Status, quoted
from trimtab.history.outcomes.slips import is_bare_complaint
from trimtab.history.transcript import Source

_LONGEST_JSON = 200_000  # A report of failure is short; anything longer is data, and not worth parsing.
_LONGEST_LITERAL = 2000  # Python's own parser is slow, and warns of odd escapes.
_LONGEST_ASKED = 2000
_KILLED = (124, 130, 137, 143, -9, -15)  # By `timeout` or a signal, part of the way through.


def read_ending(result: Source) -> Ending:
    action, frame = action_of(result), frame_of(result)
    output = result.original[frame.start : frame.end].strip()
    value = as_sent = _parsed(output)
    if not action.prints_files and (text := text_in(value)) is not None:
        output, value = text.strip(), _parsed(text.strip())
    if action.shell and (printed := output_in(value)) is not None:
        frame, output, value = _frame_in(value, frame), printed.strip(), None
    if isinstance(value, dict) and not (action.prints_files and len(value) > 1) and not frame.exit_code:
        ending = read_fields(value, not (result.declared.read_only or action.only_looks), _asked(result))
    elif value is not None and not frame.exit_code:
        ending = Ending("succeeded", quoted([output]) if len(output) <= EVIDENCE_CHARS else "")
    elif action.shell or frame.words:
        ending = _read_command(output, frame, action)
    else:
        ending = _read_text(output, action)
    declared = _declared_status(result, as_sent if value is None else value)
    if (declared == "failed" and not ending.went_wrong) or (declared == "succeeded" and ending.status == "failed"):
        ending = ending._replace(status=declared or ending.status)
    if not (ending.went_wrong or frame.exit_code) and (result.flagged or (not declared and is_bare_complaint(result))):
        words = ending.evidence if isinstance(value, dict) else _complaint(output)
        return Ending(wording.kind_of_failure(words), words)
    return ending


def _asked(result: Source) -> str:
    return f"{result.tool} {result.call.arguments[:_LONGEST_ASKED]}".lower() if result.call else ""


def printed_in(result: Source) -> str | None:
    """What a command printed, where all of that came as one field of a JSON object."""
    frame = frame_of(result)
    value = _parsed(result.original[frame.start : frame.end].strip()) if action_of(result).shell else None
    return output_in(value) if isinstance(value, dict) and not (value.get("stderr") or value.get("error")) else None


def _parsed(output: str) -> Any:
    """JSON, or a small dict as Python prints it."""
    try:
        if output.startswith("{'") and len(output) < _LONGEST_LITERAL and "\\" not in output.replace("\\n", ""):
            output = json.dumps(ast.literal_eval(output))
        return json.loads(output) if output.startswith(("{", "[")) and len(output) < _LONGEST_JSON else None
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return None


def _frame_in(value: dict[str, Any], frame: Frame) -> Frame:
    for held in (value, value.get("metadata")):
        for key, code in held.items() if isinstance(held, dict) else ():
            if type(code) is int and re.fullmatch(r"(?i)(?:exit|return)_?(?:code|status)", key):
                return frame._replace(exit_code=code, words=f"{key}: {code}")
    return (
        frame._replace(status="pending", words=f"session_id: {value['session_id']}") if "session_id" in value else frame
    )


def _declared_status(result: Source, value: Any) -> Status | None:
    """Where the policy says how this tool fails, our own guess at a failure gives way."""
    declared = result.declared
    if not (declared.fails_when or declared.fails_with):
        return None
    failed = any(words in result.original for words in declared.fails_with)
    if declared.fails_when and value is not None:
        import jmespath

        try:
            failed |= bool(jmespath.search(declared.fails_when, value))
        except (ValueError, TypeError, RecursionError):
            return "failed" if failed else None
    # An expression cannot speak for text that is not JSON, such as a gateway's error page.
    return "failed" if failed else "succeeded" if value is not None or not declared.fails_when else None


def _read_command(output: str, frame: Frame, action: Action) -> Ending:
    code, last = frame.exit_code, output[output.rfind("\n") + 1 :]
    if code == 1 and action.only_looks and not output:
        return Ending("succeeded", frame.words)  # A search that found nothing.
    stated = None if frame.words else wording.stated_status(output, may_be_content=action.only_looks)
    if stated and (stated in ("refused", "unknown", "pending") or action.only_looks or wording.is_error_tag(output)):
        return Ending(stated, _complaint(output), ran=stated != "refused" and not wording.is_error_tag(output))
    reports_failure, signs = (
        (False, []) if action.only_looks and not code else wording.printed_signs(output, failed=bool(code))
    )
    if frame.status or code:
        cause = signs or [last]
        failure: Status = (
            "refused" if wording.kind_of_failure(cause[0]) == "refused" and action.parts == 1 else "failed"
        )
        return Ending(frame.status or ("unknown" if code in _KILLED else failure), quoted([frame.words, *cause]))
    # A pipe or a later command hides an exit code, so a tally of failures counts even beside a zero.
    failed = reports_failure and (code is None or action.hides_status)
    if stated == "failed" and not signs:
        return Ending("failed", _complaint(output))
    told = signs or ([output] if len(output) <= EVIDENCE_CHARS else [] if action.only_looks else [last])
    return Ending("failed" if failed else "succeeded", quoted(told))


def _read_text(output: str, action: Action) -> Ending:
    status = wording.stated_status(output, may_be_content=action.prints_files)
    if not status and action.uses and not action.only_looks and wording.denies(output):
        status = "failed"
    if status and status != "succeeded":
        return Ending(status, _complaint(output))
    return Ending("succeeded", "" if action.prints_files else quoted([wording.opening(output)]))


def _complaint(output: str) -> str:
    """An error's first line, with the cause that a traceback ends in, or the reason that follows a refusal."""
    first, last = wording.opening(output), wording.opening(output[output.rfind("\n") + 1 :])
    if wording.kind_of_failure(first) == "refused" and last != first:
        return quoted([first.partition(". ")[0], last])
    if first.startswith("Traceback"):
        return quoted([last])
    return quoted([output if len(output) <= EVIDENCE_CHARS and not output.startswith("<") else first])
