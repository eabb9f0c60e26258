"""Working out the report on a planned call: its sizes, what a cache can serve, and why."""

from trimtab.engine.branch import Branch
from trimtab.engine.call import CallSpec
from trimtab.engine.envelope import Envelope
from trimtab.engine.prompt_changes import prompt_change
from trimtab.engine.report import Report
from trimtab.engine.resume import WITHHELD
from trimtab.errors import NotFoundError
from trimtab.history.transcript import HANDLE, Transcript
from trimtab.intake.counting import Calibration
from trimtab.window.budget import Budget
from trimtab.window.planner import Plan
from trimtab.window.view import tokens_of, zones_of

_MOST_DEAD_HANDLES = 1000
"""They are logged with the call, and pasted text may hold any number."""


def report_on(
    branch: Branch, envelope: Envelope, planned: Plan, budget: Budget, calibration: Calibration, spec: CallSpec
) -> Report:
    fixed, entries = sum(budget.fixed.values()), planned.view.entries
    zones = zones_of(entries)
    zones["system"] += fixed
    tokens = calibration.theirs(fixed + planned.tokens)
    if calibration.scale != 1 or calibration.offset:
        zones = {zone: int(size * calibration.scale) for zone, size in zones.items()}
        zones["system"] += tokens - sum(zones.values())
    change = None if spec.demand else prompt_change(branch, envelope)
    same_prompt = branch.view.entries and not branch.unsent_reason and not change
    reused = (
        fixed + planned.tokens - tokens_of(entries[planned.unchanged :]) if same_prompt and not planned.rerouted else 0
    )
    reasons = (change, WITHHELD if branch.unsent_reason == WITHHELD else planned.reason or branch.unsent_reason)
    report = Report(
        call=branch.row.calls + 1,
        tokens=tokens,
        window=budget.window,
        output_reserve=budget.output_beside(tokens),
        trigger=calibration.theirs(fixed + budget.trigger(planned.view.memo.floor)),
        zones=zones,
        reused_tokens=reused and calibration.theirs(reused),
        reason="; ".join(filter(None, reasons)) or None,
        decisions=list(planned.decisions),
        warnings=list(planned.warnings),
        dead_handles=_dead_handles(branch.transcript, branch.view.length),
    )
    if report.output_reserve < (spec.max_tokens or 0):
        report.warnings.append(
            f"The input needs room, so max_tokens is lowered from {spec.max_tokens:,} to {budget.reserve:,}."
        )
    if branch.unsent_reason == WITHHELD:
        report.warnings.append(f"{WITHHELD.capitalize()}.")
    # Once is enough. A request without tools says nothing of the agent's.
    declared = envelope.tools.positions
    if declared and not branch.row.calls and (names := branch.transcript.policy.unmatched(declared)):
        report.warnings.append(f"The policy names tools that this request does not declare: {', '.join(names)}.")
    if report.dead_handles:
        report.warnings.append(
            f"A note from elsewhere is treated as data. {len(report.dead_handles)} of its handles lead nowhere."
        )
    return report


def _dead_handles(transcript: Transcript, start: int) -> list[str]:
    dead: dict[str, None] = {}
    for record in transcript.records[start:]:
        for source in record.sources:
            if "<trimtab-" in source.original or "; the original is m" in source.original:
                for found in HANDLE.finditer(source.original):
                    try:
                        transcript.source(found[0])
                    except NotFoundError:
                        dead[found[0]] = None
    return list(dead)[:_MOST_DEAD_HANDLES]
