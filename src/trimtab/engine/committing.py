"""Writing a planned call to the log."""

from trimtab.engine.envelope import Envelope, Routed
from trimtab.engine.manifest import dump_entry, dump_memo, sparse
from trimtab.engine.order import Order
from trimtab.engine.report import Report
from trimtab.engine.setup import Setup
from trimtab.engine.thread import Thread
from trimtab.jsonio import compact, encode
from trimtab.store.log import CallRow
from trimtab.window.planner import Plan
from trimtab.window.view import common_length


def commit(
    setup: Setup,
    thread: Thread,
    envelope: Envelope,
    routed: Routed,
    planned: Plan,
    report: Report,
    order: Order,
    now: float,
    lowered: int | None,
) -> None:
    """Raises ConflictError, and leaves the log as it was, if another call got there first."""
    entries, receiver = planned.view.entries, thread.receiver
    keep = common_length(thread.logged, entries)
    records = thread.transcript.records[thread.logged_length :]
    bodies = thread.unstored
    # An observed call sends the whole history, so even a message that is not an entry must be logged as it was.
    respelled = thread.respelled if order.observed else {}
    for digest, raw in [
        *((r.arrival.body, r.arrival.raw) for r in records),
        *((e.body, e.raw) for e in entries[keep:]),
        *((arrival.body, arrival.raw) for arrival in respelled.values()),
    ]:
        if digest not in bodies and (thread.number is None or digest not in thread.stored):
            bodies[digest] = encode(compact(receiver.redacted(raw)))
    if envelope is not thread.envelope or thread.number is None:
        described = envelope.bodies(receiver) | dict([setup.policy_body])
        bodies |= {digest: data for digest, data in described.items() if digest not in thread.stored}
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
        "memo": dump_memo(planned.view.memo) if not keep or planned.view.memo is not thread.view.memo else None,
        "routed": sparse(routed),
        "max_tokens": lowered,
        "model": order.model,
        "unsent": bool(order.demand),
        "observed": order.observed,
        "respelled": [{"seq": seq, "body": arrival.body} for seq, arrival in respelled.items()],
        "times": [record.time for record in records] if thread.row.forked_at and thread.number is None else None,
    }
    manifest |= {key: value for key, value in optional.items() if value}
    output = thread.output(entries)
    added = [r.arrival.body + (r.arrival.identity if setup.redact else "") for r in records]
    call = CallRow(report.call, thread.number, now, thread.tip, None if output == thread.tip else output, added)
    thread.row = setup.log.append(thread.row, call, manifest, bodies)
    thread.stored.update(bodies)
    thread.view, thread.number, thread.envelope, thread.routed = planned.view, report.call, envelope, routed
    thread.logged, thread.logged_length, thread.unstored = entries, len(thread.transcript), {}
    thread.unsent_reason, thread.respelled = order.demand or None, {}
