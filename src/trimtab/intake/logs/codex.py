"""Codex's session files: Responses items, among events that give the model, the usage and edits to the history."""

from trimtab.intake.logs.recording import Recording, seconds
from trimtab.messages import Json
from trimtab.wire import WIRES

_WIRE = WIRES["responses"]
_NEVER_SENT = ("ghost_snapshot", "internal_chat_message_metadata_passthrough")
"""A kind of item and a field that the client keeps for itself."""


def writes(line: Json) -> bool:
    return "payload" in line and line.get("type") in ("session_meta", "response_item")


def read(lines: list[Json]) -> list[Json]:
    """Each compaction starts a conversation. Turns that were undone are left out."""
    recordings, model, prompt, time = [Recording()], None, "", None
    for line in lines:
        recording, kind, payload = recordings[-1], line["type"], line.get("payload") or {}
        if kind == "session_meta":
            prompt = (payload.get("base_instructions") or {}).get("text", prompt)
        elif kind == "turn_context":
            model = payload.get("model", model)
        elif kind == "response_item":
            for item in _as_sent([payload]):
                if _role(item) != "assistant":
                    time = seconds(line.get("timestamp"))
                elif recording.messages and _role(recording.messages[-1]) != "assistant":
                    recording.called(time=time, model=model)
                recording.messages.append(item)
        elif kind == "compacted":
            # Older versions saved only the summary, which followed the user's messages.
            asked = [item for item in recording.messages if _role(item) in ("system", "user")]
            history = payload.get("replacement_history") or [*asked, _WIRE.user_message(payload["message"])]
            recordings.append(Recording())
            recordings[-1].messages, time = _as_sent(history), seconds(line.get("timestamp"))
        elif payload.get("type") == "token_count" and payload.get("info"):
            _record_usage(recording, payload["info"]["last_token_usage"])
        elif payload.get("type") == "thread_rolled_back":
            _undo(recording, payload["num_turns"])
    for recording in recordings:
        # Newer versions put the prompt among the items.
        if prompt and all(_WIRE.read(item).text != prompt for item in recording.messages if "role" in item):
            recording.fields["instructions"] = prompt
    return [recording.body(_WIRE.history_key) for recording in recordings if recording.messages]


def _as_sent(items: list[Json]) -> list[Json]:
    sent = (item for item in items if item.get("type") not in _NEVER_SENT)
    return [{key: value for key, value in item.items() if key not in _NEVER_SENT} for item in sent]


def _role(item: Json) -> str:
    return _WIRE.read(item).role


def _record_usage(recording: Recording, usage: Json) -> None:
    """The count follows its reply, and later events repeat it."""
    if recording.calls and "tokens" not in recording.calls[-1]:
        names = {"tokens": "input_tokens", "cached": "cached_input_tokens", "written": "cache_write_input_tokens"}
        recording.calls[-1] |= {ours: usage.get(theirs) or 0 for ours, theirs in names.items()}


def _undo(recording: Recording, turns: int) -> None:
    roles = [*map(_role, recording.messages), ""]
    # Of several user messages in a row, the earlier ones are the client's own context.
    starts = [at for at, role in enumerate(roles[:-1]) if role == "user" != roles[at + 1]]
    if turns and starts:
        del recording.messages[starts[-turns:][0] :]
        recording.calls = [call for call in recording.calls if call["length"] < len(recording.messages)]
