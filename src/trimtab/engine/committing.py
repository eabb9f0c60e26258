"""Writing a planned call to the log."""

from collections.abc import Callable
from dataclasses import replace

from trimtab.engine.branch import Branch
from trimtab.engine.call import CallSpec
from trimtab.engine.config import Config
from trimtab.engine.envelope import Envelope
from trimtab.engine.report import Report
from trimtab.jsonio import compact, encode
from trimtab.store.log import CallRow
from trimtab.store.manifest import Manifest, Respelling
from trimtab.window.planner import Plan
from trimtab.window.view import Entry, EntryForm, Routed, common_length


def commit(
    config: Config,
    branch: Branch,
    envelope: Envelope,
    routed: Routed,
    planned: Plan,
    report: Report,
    spec: CallSpec,
    now: float,
    lowered: int | None,
) -> None:
    """Raises ConflictError, and leaves the log as it was, if another call got there first."""
    entries, receiver = planned.view.entries, branch.receiver
    keep = common_length(branch.logged, entries)
    records = branch.transcript.records[branch.logged_length :]
    bodies = dict(branch.unstored)
    # An observed call sends the whole history, so even a message that is not an entry must be logged as it was.
    respelled = branch.take_respelled() if spec.observed else {}
    # A fork shares its family's bodies, so the messages that it repeats are not written again.
    shared = branch.origin.stored.intersection([r.arrival.body for r in records]) if branch.origin else set()
    for digest, raw in [
        *((r.arrival.body, r.arrival.raw) for r in records if r.arrival.body not in shared),
        *((e.body, e.raw) for e in entries[keep:]),
        *((arrival.body, arrival.raw) for arrival in respelled.values()),
    ]:
        if digest not in bodies and digest not in shared and (branch.number is None or digest not in branch.stored):
            bodies[digest] = encode(compact(receiver.redacted(raw)))
    if envelope is not branch.envelope or branch.number is None:
        described = envelope.bodies(receiver) | dict([config.policy_body])
        bodies |= {digest: data for digest, data in described.items() if digest not in branch.stored}
    manifest = Manifest(
        wire=receiver.wire.name,
        keep=keep,
        entries=[_redacted(entry, receiver.redacted) for entry in entries[keep:]] if config.redact else entries[keep:],
        envelope=envelope.digest,
        policy=config.policy_body[0],
        limits=spec.limits,
        memo=planned.view.memo if not keep or planned.view.memo is not branch.view.memo else None,
        routed=routed,
        max_tokens=lowered,
        model=spec.model or None,
        unsent=bool(spec.demand),
        observed=spec.observed,
        served=spec.served,
        respelled=tuple(Respelling(seq, arrival.body) for seq, arrival in respelled.items()),
        times=tuple(record.time for record in records) if branch.row.forked_at and branch.number is None else (),
        call=report.call,
        tokens=report.tokens,
        window=report.window,
        output_reserve=report.output_reserve,
        trigger=report.trigger,
        zones=report.zones,
        reused_tokens=report.reused_tokens,
        reason=report.reason,
        decisions=tuple(report.decisions),
        warnings=tuple(report.warnings),
        dead_handles=tuple(report.dead_handles),
        summarizer_tokens=report.summarizer_tokens,
        summarizer_cached_tokens=report.summarizer_cached_tokens,
    )
    output = branch.output(entries)
    # A redacted message's identity cannot be worked out again, and a session is reopened faster with them.
    with_identity = config.redact or branch.row.owner.session
    added = [r.arrival.body + (r.arrival.identity if with_identity else "") for r in records]
    call = CallRow(report.call, branch.number, now, branch.tip, None if output == branch.tip else output, added)
    lender = branch.origin.conversation if branch.origin and shared else None
    row = config.log.append(branch.row, call, manifest, bodies, branch.ending, lender)
    branch.mark_committed(row, planned.view, envelope, routed, [*bodies, *shared], spec.demand)


def _redacted(entry: Entry, redact: Callable[[str], str]) -> EntryForm:
    """Quotations were cut from text that is already redacted, but a retrieved chunk comes as the caller gave it."""
    return entry.with_blocks(lambda b: replace(b, text=redact(b.text)) if b.kind == "document" else b)
