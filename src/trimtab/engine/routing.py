"""What one call is given: the loaded skills' prompt, and the tools that it declares."""

from dataclasses import replace
from typing import NamedTuple

from trimtab.blocks import Decision
from trimtab.engine.branch import Branch
from trimtab.engine.call import CallSpec
from trimtab.engine.config import Config
from trimtab.engine.envelope import Envelope
from trimtab.engine.on_demand import Chooser
from trimtab.engine.tool_references import referenced, with_references
from trimtab.jsonio import strings_in
from trimtab.routing import finder
from trimtab.routing.skills import route, tools_of
from trimtab.text.meaning import Meaning
from trimtab.window.view import Entry, Memo, Routed, View

NOT_ROUTED = Routed()
_TOOLS_SHARE = 0.25  # Of what the system prompt leaves. The history and the reply need the rest.


class Routing(NamedTuple):
    routed: Routed
    memo: Memo
    decisions: list[Decision]
    previous: View
    arrivals: list[Entry]

    def change_from(self, branch: Branch) -> str:
        """Why the request does not start as the last one did, if routing is why."""
        if branch.routed in (None, self.routed):
            return ""
        by_skills = self.memo.skills != branch.view.memo.skills or self.routed.declared is None
        return "the skills changed" if by_skills and self.memo.skills else "other tools are declared"


def route_call(config: Config, branch: Branch, envelope: Envelope, spec: CallSpec, meaning: Meaning | None) -> Routing:
    arrivals = [branch.editor.entry(record) for record in branch.transcript.records[branch.view.length :]]
    routing = Routing(NOT_ROUTED, branch.view.memo, [], branch.view, arrivals)
    if config.policy.skills:
        routing = _with_skills(config, branch, envelope, routing)
    # A caller that defers tools has a search of its own.
    if config.policy.tools_on_demand and not envelope.tools.defers:
        routing = _on_demand(config, branch, envelope, spec, meaning, routing) or routing
    if branch.routed and branch.routed.deferred and not routing.routed.deferred:
        entries = with_references(branch, branch.view.entries, envelope.tools, 0)
        routing = routing._replace(previous=replace(branch.view, entries=entries))
    return routing


def _with_skills(config: Config, branch: Branch, envelope: Envelope, routing: Routing) -> Routing:
    skills, memo, names = config.policy.skills, routing.memo, envelope.tools.positions
    new = branch.transcript.records[branch.view.length :]
    asked = (record.prose for record in reversed(new) if record.message.role == "user")
    loaded = route(skills, (said.own_words for said in asked if said and said.sentences), memo.skills, config.router)
    called = {call.name for record in new for call in record.message.calls}
    # Tools are dropped only when the skills change, since any change to the list forfeits the whole cache.
    changed = loaded != memo.skills
    called |= (
        {call.name for entry in branch.view.entries for call in entry.message.calls} if changed else set(memo.tools)
    )
    hidden = sorted(tools_of(skills, skills, names) - tools_of(skills, loaded, names))
    held, kept = tuple(name for name in hidden if name in called), _kept(config, envelope)
    prompt = "\n\n".join(filter(None, (skills[name].prompt for name in loaded)))
    return routing._replace(
        routed=Routed(prompt, tuple(name for name in hidden if name not in held and name not in kept)),
        memo=replace(memo, skills=loaded, tools=held) if changed or held != memo.tools else memo,
        decisions=[Decision("routed", "the user's intent matches", text=", ".join(loaded))] if changed else [],
    )


def _on_demand(
    config: Config, branch: Branch, envelope: Envelope, spec: CallSpec, meaning: Meaning | None, routing: Routing
) -> Routing | None:
    """A loaded skill's tools are all declared, and another's wait to be found. None if the tools are few."""
    tools, policy, last, by_skills = envelope.tools, config.policy, branch.routed or NOT_ROUTED, routing.routed
    kept = _kept(config, envelope) | tools_of(policy.skills, routing.memo.skills, tools.positions)
    fixed = [*tools.never_hidden, *sorted(name for name in kept if name in tools.catalogue)]
    bare = Routed(by_skills.prompt, declared=tuple(fixed), finder=finder.description(tools.catalogue))
    taken = sum(envelope.sizes(bare, config.count).values())
    room = int((spec.limits.input_limit - taken) * _TOOLS_SHARE)
    room = min(room, policy.caps.system - taken) if policy.caps.system else room
    chooser = Chooser(tools, config.count, room, kept, set(by_skills.hidden_tools), meaning)
    if chooser.all_fit():
        return None

    shown, arrivals = branch.view.entries, routing.arrivals
    if deferred := policy.deferred_loading and envelope.can_defer(spec.model):
        # What a search loads stays until a compaction, beside the declared tools, so it gets less room than they do.
        entries = with_references(branch, shown + arrivals, tools, room // 2, fresh=len(shown), declared=last.declared)
        shown, arrivals = entries[: len(shown)], entries[len(shown) :]
        chooser = replace(chooser, kept={*kept, *referenced(entries)}, guesses=last.declared is None)
    chosen = [*fixed, *chooser.choose(last.declared, branch.transcript.records[branch.view.length :], shown)]
    before = last.declared or ()
    routed = replace(bare, declared=before if set(chosen) == set(before) else tuple(chosen), deferred=deferred)
    added = ", ".join(name for name in chosen if name not in before and name in tools.catalogue)
    decisions = [Decision("routed", "these tools were matched, found or called", text=added)] if added else []
    return Routing(routed, routing.memo, routing.decisions + decisions, replace(branch.view, entries=shown), arrivals)


def _kept(config: Config, envelope: Envelope) -> set[str]:
    """The tools that the policy keeps, and those that `tool_choice` names."""
    demanded = (name for name in strings_in(envelope.value("tool_choice")) if name in envelope.tools.positions)
    return {*envelope.tools.kept_by(config.policy), *demanded}
