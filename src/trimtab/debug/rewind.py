"""Going back to an earlier call, as a new branch."""

import time
from dataclasses import dataclass, replace
from typing import Any

from trimtab.debug.version import Version
from trimtab.engine.fitter import ATTEMPTS, back_off
from trimtab.errors import NotFoundError
from trimtab.messages import Json
from trimtab.store.log import ConflictError


@dataclass(frozen=True, slots=True)
class Rollback:
    call: int
    """The number of the new call."""
    parent: int
    messages: list[Json]
    """The whole history as the caller had it. Fitting it, with any new messages after it, extends that version."""
    system: str
    tools: list[Any] | None
    policy: Json
    """`Context` takes it as its policy."""
    request: Json
    """The whole body, for formats that keep the system prompt outside the messages."""


def rollback(version: Version) -> Rollback:
    """Make this version the conversation's head again. Later calls stay in the log, and pins stay as they are."""
    log, body, number = version.timeline.log, version.original(), version.number
    manifest = replace(
        version.manifest,
        keep=len(version.logged.entries),
        entries=(),
        unsent=True,
        reason=f"rolled back to call {number}",
        # What follows describes the old call, and not the view that it left.
        observed=False,
        times=(),
        reused_tokens=0,
        decisions=(),
        warnings=(),
        dead_handles=(),
        summarizer_tokens=0,
        summarizer_cached_tokens=0,
    )
    system, messages = version.logged.envelope().system_text(), version.wire.messages_of(body)
    for attempt in range(ATTEMPTS):
        row = log.conversation(version.conversation)
        if row is None or row.created != version.timeline.row.created:
            raise NotFoundError("This conversation has been forgotten.")
        call = version.timeline.calls[number]._replace(number=row.calls + 1, parent=number, time=time.time(), added=[])
        try:
            log.append(row, call, replace(manifest, call=call.number), {})
        except ConflictError:
            back_off(attempt)
        else:
            return Rollback(call.number, number, messages, system, body.get("tools"), version.policy, body)
    raise ConflictError
