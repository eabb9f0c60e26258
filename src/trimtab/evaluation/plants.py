"""Putting plants into a conversation."""

from typing import NamedTuple

from trimtab.evaluation.cases import Case
from trimtab.evaluation.parts import step_starts
from trimtab.evaluation.plant_kinds import Kinds
from trimtab.evaluation.turns import Writer
from trimtab.evaluation.verdicts import Plant
from trimtab.messages import Json
from trimtab.text.terms import is_chinese

_LANGUAGE_SAMPLE_CHARS = 5000
"""The user's first few turns are enough to tell the language."""


class Planted(NamedTuple):
    case: Case
    plants: list[Plant]
    settled_at: int
    """The length of the history once every plant is complete."""


def plant_in(host: Case, depth: float) -> Planted:
    """The host with one plant of each kind, this share of the way through, and a closing question for each."""
    said, wire = host.said, host.wire
    chinese = is_chinese(" ".join(message.text for message in said if message.role == "user")[:_LANGUAGE_SAMPLE_CHARS])

    def say(english: str, in_chinese: str) -> str:
        return in_chinese if chinese else english

    # A last turn that has no answer is left out, so that the closing questions can follow.
    end = max((at for at in range(1, len(said) + 1) if _is_answered(host, at)), default=host.cuts[0])
    places = [at for at in step_starts(said) if host.cuts[0] < at < end]
    places = [at for at in places if said[at].role == "user"] or places or [end]
    chosen = min(int(depth * len(places)), len(places) - 1)
    first, second = places[chosen], places[min(chosen + 1, len(places) - 1)]
    kinds = Kinds(Writer(wire, "planted"), say)
    # A plan of the host's own would rightly replace the planted one.
    has_plan = any("in_progress" in call.arguments for message in said for call in message.calls)
    plants = [*kinds.misleading(), *kinds.partial(), *kinds.misattributed(), kinds.refusal()]
    plants += [] if has_plan else [kinds.open_item()]

    def inserted(at: int, turns: list[Json]) -> list[Json]:
        resumes = at < end and said[at].role == "assistant"
        return (
            [*turns, wire.user_message(say("Now carry on with the earlier task.", "现在继续之前的任务。"))]
            if resumes
            else turns
        )

    opening = [raw for plant in plants for raw in plant.first]
    messages = [*host.messages[:first], *(inserted(first, opening) if first < second else opening)]
    messages += [*host.messages[first:second], *inserted(second, [raw for plant in plants for raw in plant.second])]
    body = wire.build(host.body, [*messages, *host.messages[second:end]])
    case = Case.of(body, id=host.id, wire=wire.name, probes=[plant.probe for plant in plants])
    return Planted(case, plants, len(messages))


def _is_answered(host: Case, length: int) -> bool:
    """Whether the history may end here: on a reply in words, or on the last result of a step."""
    last = host.said[length - 1]
    following = host.said[length].role if length < len(host.said) else None
    return last.role in ("assistant", "tool") and not last.calls and following != last.role
