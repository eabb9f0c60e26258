"""Whether the model reads something else before the history than it did in the last call."""

import json
from typing import Any

from trimtab.engine.branch import Branch
from trimtab.engine.envelope import Envelope
from trimtab.window.view import Routed
from trimtab.wire.content import simplest, without_markers


def prompt_change(branch: Branch, envelope: Envelope) -> str | None:
    """What changed, as a reason for the report. A moved cache marker is no change."""
    last = branch.envelope or branch.logged_envelope
    if last is None or last.digest == envelope.digest or envelope.same_prompt(last):
        return None
    # The log's copy has been through redaction, so it is compared with what the log would get.
    if last is branch.logged_envelope:
        bodies = envelope.bodies(branch.receiver)
        stored = {key: json.loads(bodies[kept.digest]) for key, kept in envelope.fields.items()}
        envelope = Envelope.restored(envelope.wire, stored)
    before, after = _prompt(last), _prompt(envelope)
    changed = [name for name in before if before[name] != after[name]]
    return f"{' and '.join(changed)} changed" if changed else None


def _prompt(envelope: Envelope) -> dict[str, Any]:
    wire = envelope.wire
    request = wire.parse(envelope.assemble([], Routed()))
    texts = [simplest(text) if isinstance(text, list) else text for text in wire.prompt_texts(request.body)]
    return {
        "the system prompt": [*texts, *map(wire.identity, request.lead)],
        "the tools": [without_markers(tool) for tool in request.tools or ()],
    }
