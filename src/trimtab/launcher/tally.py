"""The closing lines of a run. They are read from the log."""

from collections.abc import Mapping

from trimtab.debug.spending import spending
from trimtab.debug.timeline import Timeline
from trimtab.store.log import Log


def closing_lines(log: Log, first_calls: Mapping[str, int]) -> list[str]:
    """About each conversation's calls from that number on. There are none where no call was fitted."""
    calls, compactions, bill, whole = 0, 0, 0.0, 0.0
    for conversation, first in first_calls.items():
        if not (row := log.conversation(conversation)) or not (numbers := range(first, row.calls + 1)):
            continue
        timeline = Timeline(log, row)
        spent = spending(timeline, numbers)
        calls += spent.fitted.calls + spent.hidden.calls
        compactions += sum(call.compacted for call in timeline.summaries(numbers))
        bill += spent.fitted.cost + spent.hidden.cost + spent.summaries.cost
        whole += spent.whole.cost
    if not whole:
        return []
    return [
        f"Calls: {calls:,}. Compactions: {compactions:,}.",
        f"Input bill: about {bill:,.0f} tokens, or {bill / whole:.0%} of {whole:,.0f} for sending everything.",
    ]
