"""Handing a scope to a tool or a sub-agent, and logging what it saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from trimtab.blocks import Block
from trimtab.engine.reference import Reference
from trimtab.errors import ConfigError
from trimtab.messages import Json
from trimtab.policy import Policy, Scope
from trimtab.routing.scopes import slices
from trimtab.store.codec import to_stored
from trimtab.text.terms import is_chinese
from trimtab.window.render import render
from trimtab.window.view import Fence

_SCOPE_FENCES: dict[str, Fence] = {
    "pins": "pins",
    "goal": "task",
    "rules": "user-said",
    "progress": "background",
    "summaries": "background",
    "documents": "documents",
}


@dataclass(frozen=True, slots=True)
class Scoped:
    """What a tool or a sub-agent may see."""

    messages: list[Json]
    """A system message where the scope includes one, then one user message."""
    blocks: list[Block]

    @property
    def text(self) -> str:
        return "\n\n".join(message["content"] for message in self.messages)


def hand_out(reference: Reference, name: str, declared: Json, pins: Sequence[str], task: str) -> Scoped:
    config = reference.fitter.config
    scopes = Policy(scopes={name: declared}).scopes if declared else config.policy.scopes
    if name not in scopes:
        raise ConfigError(
            f"No scope is declared as {name!r}. Add it to the policy, or pass include=, tools= or turns=."
        )
    scope: Scope = scopes[name]
    with reference.borrowed() as branch:
        found = list(slices(scope, branch.archive, pins, task, list(branch.view.blocks())))
        number, request = branch.number, branch.transcript.live_request()
        logged = [{"slice": part, **to_stored(b), "text": branch.receiver.redacted(b.text)} for part, b in found]
    chinese = is_chinese(request.original[:300] if request else "")
    texts = []
    for slice_name, group in groupby(found, lambda item: item[0]):
        blocks = [block for _, block in group]
        fenced = render(_SCOPE_FENCES.get(slice_name, "data"), blocks, chinese).text
        texts.append(blocks[0].text if slice_name == "request" else fenced)
    system = reference.call().envelope().system_text() if "system" in scope.include else ""
    messages = [
        {"role": role, "content": text} for role, text in (("system", system), ("user", "\n\n".join(texts))) if text
    ]
    event = {
        "kind": "scope",
        "name": name,
        "call": number,
        "declared": scope.model_dump(mode="json"),
        "blocks": logged,
    }
    config.log.add_event(reference.id, config.clock(), event)
    return Scoped(messages, [block for _, block in found])
