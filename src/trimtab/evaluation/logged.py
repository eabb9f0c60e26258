"""Replay of a store: measuring the requests that were really sent. No policy runs."""

from collections.abc import Iterable, Iterator

from trimtab.engine.envelope import Envelope
from trimtab.engine.logged_call import LoggedCall, restore
from trimtab.errors import NotFoundError
from trimtab.evaluation.cases import Case, ModelCall
from trimtab.evaluation.measures import read_requirements
from trimtab.evaluation.replay_run import Replay
from trimtab.evaluation.runner import Progress, Ticker
from trimtab.evaluation.scoring import Sent, score_case
from trimtab.messages import Json, Outcome
from trimtab.policy import Prices
from trimtab.store.log import Log
from trimtab.store.manifest import Manifest
from trimtab.window.editor import Editor
from trimtab.window.view import Routed


def replay_store(
    log: Log,
    *,
    session: str | None = None,
    user: str | None = None,
    tenant: str | None = None,
    require: str | Iterable[str] = (),
    progress: Progress | None = None,
) -> Replay:
    """Measure the latest branch of each conversation in `context.log`, with the outcomes that were recorded."""
    requirements, latest = read_requirements(require), _latest_calls(log, session, user, tenant)
    tick = Ticker(progress, sum(len(last.ancestry) for last in latest))
    results = []
    for last in latest:
        case = _case(last)
        results.append(score_case(case, _sent(log, last, case, tick), Prices(**last.policy()["prices"])))
    return Replay("as sent", [result for result in results if result.calls], requirements)


def stored_cases(
    log: Log, *, session: str | None = None, user: str | None = None, tenant: str | None = None
) -> list[Case]:
    """The conversations in a store as cases, to run through another policy."""
    return [_case(last) for last in _latest_calls(log, session, user, tenant)]


def _latest_calls(log: Log, session: str | None, user: str | None, tenant: str | None) -> list[LoggedCall]:
    rows = [row for row in log.conversations(tenant, user) if row.calls and session in (None, row.owner.session)]
    if not rows:
        raise NotFoundError("The store holds no such conversation.")
    return [LoggedCall(log, row, row.calls) for row in rows]


def _case(last: LoggedCall) -> Case:
    row, manifest = last.conversation, last.manifest
    return Case.of(
        last.envelope().assemble(last.history(), Routed()),
        id=row.owner.session or row.id,
        wire=last.wire.name,
        budget=_room(manifest),
    )


def _room(manifest: Manifest) -> int:
    return min(manifest.window - manifest.output_reserve, manifest.limits.input_limit)


def _sent(log: Log, last: LoggedCall, case: Case, tick: Ticker) -> Iterator[Sent]:
    row, editor = last.conversation, Editor(last.wire, len)
    manifests = list(last.manifests())[::-1]
    outcomes = log.outcomes(row.id, [call.number for call in last.ancestry])
    bodies = log.bodies(row.family, {entry.body for manifest in manifests for entry in manifest.entries})
    lead = len(case.messages) - last.length
    history, length = case.messages[lead:], 0
    envelopes: dict[str, Envelope] = {}
    shown: list[Json] = []
    summarised = cached = 0
    for call, manifest in zip(last.ancestry, manifests, strict=True):
        tick()
        length += len(call.added)
        manifest.apply(shown, [restore(entry, bodies[entry.body], editor).sent for entry in manifest.entries])
        # What `compact()` spent is billed to the call that sends its result.
        summarised += manifest.summarizer_tokens
        cached += manifest.summarizer_cached_tokens
        if manifest.unsent:
            continue
        if manifest.envelope not in envelopes:
            envelopes[manifest.envelope] = LoggedCall(log, row, call.number, last.calls).envelope()
        envelope = envelopes[manifest.envelope]
        whole = envelope.assemble(history[:length], Routed())
        request = envelope.assemble(shown, manifest.routed)
        stored = outcomes.get(call.number)
        outcome = stored and Outcome(truncated=stored.truncated, error=stored.error, latency_ms=stored.latency_ms)
        yield Sent(
            ModelCall(whole, lead + length, time=call.time),
            whole if manifest.observed else request,
            _room(manifest),
            summarizer_tokens=summarised,
            summarizer_cached_tokens=cached,
            outcome=outcome,
            problem="the model found it too long" if stored and stored.overflow else None,
            counted_elsewhere=True,
        )
        summarised = cached = 0
