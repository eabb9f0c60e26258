"""Writing a planned call to the log."""

from trimtab.engine.branch import Branch
from trimtab.engine.envelope import Envelope, Routed
from trimtab.engine.manifest import dump_entry, dump_memo, sparse
from trimtab.engine.order import Order
from trimtab.engine.report import Report
from trimtab.engine.setup import Setup
from trimtab.jsonio import compact, encode
from trimtab.store.log import CallRow
from trimtab.window.planner import Plan
from trimtab.window.view import common_length


def commit(
    setup: Setup,
    branch: Branch,
    envelope: Envelope,
    routed: Routed,
    planned: Plan,
    report: Report,
    order: Order,
    now: float,
    lowered: int | None,
) -> None:
    """Raises ConflictError, and leaves the log as it was, if another call got there first."""
    entries, receiver = planned.view.entries, branch.receiver
    keep = common_length(branch.logged, entries)
    records = branch.transcript.records[branch.logged_length :]
    bodies = branch.unstored
    # An observed call sends the whole history, so even a message that is not an entry must be logged as it was.
    respelled = branch.respelled if order.observed else {}
    for digest, raw in [
        *((r.arrival.body, r.arrival.raw) for r in records),
        *((e.body, e.raw) for e in entries[keep:]),
        *((arrival.body, arrival.raw) for arrival in respelled.values()),
    ]:
        if digest not in bodies and (branch.number is None or digest not in branch.stored):
            bodies[digest] = encode(compact(receiver.redacted(raw)))
    if envelope is not branch.envelope or branch.number is None:
        described = envelope.bodies(receiver) | dict([setup.policy_body])
        bodies |= {digest: data for digest, data in described.items() if digest not in branch.stored}
    manifest = {
        "wire": receiver.wire.name,
        "keep": keep,
        "entries": [dump_entry(entry, receiver.redacted) for entry in entries[keep:]],
        "envelope": envelope.digest,
        "policy": setup.policy_body[0],
        "limits": sparse(order.limits),
        **sparse(report),
    }
    optional = {
        "decisions": [sparse(decision) for decision in report.decisions],
        "memo": dump_memo(planned.view.memo) if not keep or planned.view.memo is not branch.view.memo else None,
        "routed": sparse(routed),
        "max_tokens": lowered,
        "model": order.model,
        "unsent": bool(order.demand),
        "observed": order.observed,
        "respelled": [{"seq": seq, "body": arrival.body} for seq, arrival in respelled.items()],
        "times": [record.time for record in records] if branch.row.forked_at and branch.number is None else None,
    }
    manifest |= {key: value for key, value in optional.items() if value}
    output = branch.output(entries)
    added = [r.arrival.body + (r.arrival.identity if setup.redact else "") for r in records]
    call = CallRow(report.call, branch.number, now, branch.tip, None if output == branch.tip else output, added)
    branch.row = setup.log.append(branch.row, call, manifest, bodies)
    branch.stored.update(bodies)
    branch.view, branch.number, branch.envelope, branch.routed = planned.view, report.call, envelope, routed
    branch.logged, branch.logged_length, branch.unstored = entries, len(branch.transcript), {}
    branch.unsent_reason, branch.respelled = order.demand or None, {}
