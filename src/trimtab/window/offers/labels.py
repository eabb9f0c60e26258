"""The labels of quotations, and how a call and its outcome are put in one line."""

import re
from typing import Any

from trimtab.history.actions import Replacement, action_of, command_in, essentials
from trimtab.history.archive import Archive
from trimtab.history.entities import changes, record_in
from trimtab.history.outcomes import Status, ending_of, frame_of, may_change, printed_in
from trimtab.history.rules import Statement
from trimtab.history.transcript import Source, Transcript
from trimtab.intake.reducers import describe
from trimtab.intake.reducers.dense import write
from trimtab.jsonio import as_text, mend
from trimtab.text.passages import clip

_VERDICTS: dict[Status, str] = {
    "succeeded": "ok",
    "failed": "FAILED",
    "refused": "REFUSED",
    "pending": "still pending",
    "unknown": "outcome unknown",
}
_HERE_DOCUMENT = re.compile(r"""(?P<opening><<-? ?['"]?(\w+)[^\n]*)(?P<body>\n(?s:.*?))\n\2\b""")
_COMMAND_READ = 20_000
SHORT_OUTPUT_CHARS = 240
"""An output this short is its own best account."""
_CHANGES_CHARS = 320
_SHORTEST_VALUE = 24
LABEL_CHARS = 48


def call_label(source: Source, chars: int = 80) -> str:
    """A call as `tool(value, value)`."""
    if action_of(source).shell and not _is_patch(source):
        command = max(
            map(as_text, essentials(_given(source)).values()), key=len, default=_unparsed(source, _COMMAND_READ)
        )
        return f"{source.tool}({clip(_HERE_DOCUMENT.sub(_counted, mend(command[:_COMMAND_READ])), chars)})"
    given = _written_paths(source) or source.arguments.values() or [_unparsed(source, chars)]
    values = ", ".join(str(value)[: chars * 2] for value in given)
    searched = [use.path for use in action_of(source).uses if use.verb == "search" and use.path in given]
    if len(values) > chars and searched:
        # Hits in one file may not name it, so its name must not be what is cut.
        others = (str(value)[:chars] for value in given if value != searched[0])
        values = ", ".join([_end_of_path(searched[0], chars // 2), *others])
    return f"{source.tool}({clip(_end_of_path(values, chars), chars)})"


def _end_of_path(text: str, chars: int) -> str:
    """A long path loses its first folders. Other text stays as it is."""
    if len(text) <= chars or "/" not in text[:chars] or " " in text[:chars]:
        return text
    return "…" + text[text.index("/", min(len(text) - chars, text.rindex("/"))) :]


def call_in_full(source: Source, chars: int) -> str:
    """A call with its arguments' names. Short values stay whole. What it writes to a file is left out."""
    action, given = action_of(source), _given(source)
    wanted = essentials(given) if action.shell else {}
    texts = {key: mend(as_text(value)[:_COMMAND_READ]) for key, value in given.items()}
    if action.shell and not _is_patch(source):
        # Settings such as a timeout are copied into the next call. A remark is not.
        texts = {
            key: _HERE_DOCUMENT.sub(_counted, text) for key, text in texts.items() if key in wanted or " " not in text
        }
    elif paths := _written_paths(source):
        texts = {key: text for key, text in texts.items() if text in paths} or {"files": ", ".join(paths)}
    for done, key in enumerate(sorted(texts, key=lambda key: len(texts[key]))):
        texts[key] = clip(texts[key], max(chars // (len(texts) - done), _SHORTEST_VALUE))
        chars -= len(texts[key])
    command = next(iter(wanted), None)
    listed = ", ".join(text if key == command else f"{key}={text}" for key, text in texts.items())
    return f"{source.tool}({listed or _unparsed(source, chars)})"


def _given(source: Source) -> dict[str, Any]:
    """Its arguments. A script that only wraps a command is named by that."""
    if source.arguments or not (source.call and action_of(source).shell):
        return source.arguments
    return {"command": command} if (command := command_in(source.call.arguments[:_COMMAND_READ])) else {}


def _is_patch(source: Source) -> bool:
    return any(use.edits and isinstance(use.edits[0], Replacement) for use in action_of(source).uses)


def _written_paths(source: Source) -> list[str]:
    """An edit is named by these alone, since its arguments hold the old text, which must not pass for current."""
    return [use.path for use in action_of(source).uses if use.verb in ("write", "edit") and (use.edits or use.text)]


def _counted(document: re.Match[str]) -> str:
    """The text that a command writes to a file is left to the working set."""
    lines = document["body"].count("\n")
    return (
        f"{document['opening']} […{lines} lines] ;"
        if "> " in document["opening"] + document.string[: document.start()][-80:]
        else document[0]
    )


def _unparsed(source: Source, chars: int) -> str:
    return clip(source.call.arguments, chars).removeprefix("{}") if source.call else ""


def confidence_label(result: Source) -> str:
    return f" (confidence: {result.declared.confidence})" if result.declared.confidence else ""


def status_word(source: Source) -> str:
    return _VERDICTS[ending_of(source).status]


def result_label(archive: Archive, result: Source) -> str:
    """What stands over an excerpt of a result: its call, and how that ended unless it worked."""
    status, fate = ending_of(result).status, archive.freshness.fate(result)
    ended = "" if status == "succeeded" else f" → {_VERDICTS[status]}"
    cut = " (stale lines omitted)" if fate and fate.by is not result else ""
    return result.derived(_short_label) + ended + confidence_label(result) + cut


def _short_label(result: Source) -> str:
    return call_label(result, LABEL_CHARS)


def verdict(archive: Archive, source: Source) -> str:
    """How a call ended, with the result's own words unless they are out of date."""
    ending, fate = ending_of(source), archive.freshness.fates.get(source)
    word = _VERDICTS[ending.status]
    if fate and fate.kind != "repeated":
        return f"{word}, but out of date since {fate.by.handle}"
    output = short_output(source)
    if output is None and ending.status == "succeeded":
        if may_change(source) and (changed := changes(archive.transcript, source)):
            return f"{word}, changed {_changed_fields(changed)}"
        if fields := _in_use(archive, source):
            return f"{word}: {fields}{confidence_label(source)}"
    said = output if output and ending.status != "refused" else ending.evidence
    return f"{word}: {said}{confidence_label(source)}" if said else word


def _changed_fields(changed: dict[str, Any]) -> str:
    """The shortest first, so that a status is not crowded out. A long value is only named."""
    written = {key: write(value, tables=False) for key, value in changed.items()}
    shown = [f"{key}: {text}" if len(text) <= SHORT_OUTPUT_CHARS else key for key, text in written.items()]
    return clip("; ".join(sorted(shown, key=len)), _CHANGES_CHARS)


def _in_use(archive: Archive, result: Source) -> str:
    fields = result.derived(_plain_fields)
    unused = archive.fields.unused(result) if fields else ()
    return clip(", ".join(f"{key}: {value}" for key, value in fields.items() if key not in unused), SHORT_OUTPUT_CHARS)


def _plain_fields(result: Source) -> dict[str, object]:
    """A record's short values that its call did not give, and the sizes of its lists."""
    record = {} if action_of(result).is_on_workspace else record_in(result)
    given = set(map(str, result.arguments.values()))
    shown = {
        key: f"{len(value)} listed" if isinstance(value, list) else value
        for key, value in record.items()
        if value and not isinstance(value, dict) and (isinstance(value, list) or len(str(value)) <= _SHORTEST_VALUE * 2)
        if str(value) not in given
    }
    return shown if len(shown) > 2 and "data" not in record else {}


def short_output(source: Source) -> str | None:
    """A result without the frame that the harness put round it, if that is short."""
    return source.derived(_short_output)


def _short_output(source: Source) -> str | None:
    return output if len(output := _output(source)) <= SHORT_OUTPUT_CHARS else None


def _output(source: Source) -> str:
    if source.kind != "result":
        return ""
    if (printed := printed_in(source)) is not None:
        return printed.strip()
    frame = frame_of(source)
    return (source.original[frame.start : frame.end] if source.text is source.original else source.text).strip()


def gist(archive: Archive, source: Source) -> str:
    """One line that stands for a result. The value of an outdated one is left out."""
    if fate := archive.freshness.fates.get(source):
        wording = {"repeated": "done; called again in", "superseded": "replaced by"}
        if fate.kind != "repeated" or not ending_of(source).went_wrong:
            return f"{wording.get(fate.kind, 'stale since')} {fate.by.handle}"
    if ending_of(source).status != "succeeded":
        return verdict(archive, source)
    return source.derived(_described) + confidence_label(source)


def _described(result: Source) -> str:
    return describe(result.original)


def remarks(statements: list[Statement], transcript: Transcript) -> str:
    """What a reader must know of these sentences, to follow their label."""
    found = set()
    for statement in statements:
        if statement.one_off:
            found.add("that one time only")
        if statement.may_be_pasted:
            found.add("probably pasted, not the user's words")
        if statement.changed_in:
            found.add(f"superseded in {transcript[transcript.requests[statement.changed_in - 1]].handle}")
    return f" ({'; '.join(sorted(found))})" if found else ""
