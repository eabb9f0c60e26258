"""The report on a planned call."""

from trimtab.engine.envelope import Envelope
from trimtab.engine.order import Order
from trimtab.engine.report import Report
from trimtab.engine.thread import Thread
from trimtab.errors import NotFoundError
from trimtab.intake.counting import Calibration
from trimtab.intake.transcript import HANDLE, Transcript
from trimtab.window.budget import Budget
from trimtab.window.planner import Plan
from trimtab.window.view import tokens_of, zones_of


def report_on(
    thread: Thread, envelope: Envelope, planned: Plan, budget: Budget, calibration: Calibration, order: Order
) -> Report:
    fixed, entries = sum(budget.fixed.values()), planned.view.entries
    zones = zones_of(entries)
    zones["system"] += fixed
    tokens = calibration.theirs(fixed + planned.tokens)
    if calibration.scale != 1 or calibration.offset:
        zones = {zone: int(size * calibration.scale) for zone, size in zones.items()}
        zones["system"] += tokens - sum(zones.values())
    same_prompt = (
        thread.view.entries
        and not thread.unsent_reason
        and (thread.envelope is None or envelope.same_prompt(thread.envelope))
    )
    reused = (
        fixed + planned.tokens - tokens_of(entries[planned.unchanged :]) if same_prompt and not planned.rerouted else 0
    )
    report = Report(
        call=thread.row.calls + 1,
        tokens=tokens,
        window=budget.window,
        output_reserve=budget.reserve,
        trigger=calibration.theirs(fixed + budget.trigger(planned.view.memo.floor)),
        zones=zones,
        reused_tokens=reused and calibration.theirs(reused),
        reason=planned.reason or thread.unsent_reason,
        decisions=list(planned.decisions),
        warnings=list(planned.warnings),
        dead_handles=_dead_handles(thread.transcript, thread.view.length),
    )
    if budget.lowered:
        report.warnings.append(
            f"max_tokens left no room for input, so it is lowered from {order.max_tokens:,} to {budget.reserve:,}."
        )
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
    return list(dead)[:1000]
