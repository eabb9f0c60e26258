"""Applying the router's choice of skills to one call."""

from dataclasses import replace

from trimtab.blocks import Decision
from trimtab.engine.branch import Branch
from trimtab.engine.config import Config
from trimtab.engine.envelope import Envelope
from trimtab.jsonio import compact
from trimtab.routing.skills import hidden_tools, route
from trimtab.window.view import Memo, Routed

NOT_ROUTED = Routed()


def apply_skills(config: Config, branch: Branch, envelope: Envelope) -> tuple[Routed, Memo, list[Decision]]:
    skills, memo, transcript = config.policy.skills, branch.view.memo, branch.transcript
    if not skills:
        return NOT_ROUTED, memo, []
    new = transcript.records[branch.view.length :]
    asked = (record.prose for record in reversed(new) if record.message.role == "user")
    loaded = route(skills, (said.own_words for said in asked if said and said.sentences), memo.skills, config.router)
    called = {call.name for record in new for call in record.message.calls}
    # Tools are dropped only when the skills change, since any change to the list forfeits the whole cache.
    changed = loaded != memo.skills
    called |= (
        {call.name for entry in branch.view.entries for call in entry.message.calls} if changed else set(memo.tools)
    )
    choice = compact(envelope.value("tool_choice"))
    demanded = {name for name in envelope.tool_names if compact(name) in choice}
    hidden = hidden_tools(skills, loaded, envelope.tool_names)
    held = tuple(name for name in hidden if name in called)
    prompt = "\n\n".join(filter(None, (skills[name].prompt for name in loaded)))
    routed = Routed(prompt, tuple(name for name in hidden if name not in held and name not in demanded))
    if not changed and held == memo.tools:
        return routed, memo, []
    decisions = [Decision("routed", "the user's intent matches", text=", ".join(loaded))] if changed else []
    return routed, replace(memo, skills=loaded, tools=held), decisions
