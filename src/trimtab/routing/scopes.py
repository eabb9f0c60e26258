"""The slices of a conversation that a tool or a sub-agent may see."""

from collections.abc import Iterator, Sequence

from trimtab.blocks import Block
from trimtab.history.archive import Archive
from trimtab.history.transcript import Source
from trimtab.policy import Scope, names_tool
from trimtab.window.offers import progress
from trimtab.window.offers.labels import call_label


def slices(
    scope: Scope, archive: Archive, pins: Sequence[str], task: str, shown: Sequence[Block]
) -> Iterator[tuple[str, Block]]:
    """Each block under the name of its slice. `shown` is what the latest request holds besides messages."""
    transcript, rules, wanted = archive.transcript, archive.rules, scope.include
    if "pins" in wanted:
        yield from (("pins", Block("pin", pin)) for pin in pins)
    if "goal" in wanted:
        set_by_caller = [Block("task", task)] if task else []
        opening = [_said(source) for seq in rules.task_starts[-1:] if (source := transcript[seq].prose)]
        yield from (("goal", block) for block in set_by_caller or opening)
    if "rules" in wanted:
        for rule in rules.with_corrections():
            label = f"turn {rule.turn}" + (" (that one time only)" if rule.one_off else "")
            yield "rules", Block("rule", rule.text, label, key=rule.source.handle)
    if "progress" in wanted:
        yield from (("progress", block) for block in progress.steps(archive))
    for name, kind in (("summaries", "summary"), ("documents", "document")):
        if name in wanted:
            yield from ((name, block) for block in shown if block.kind == kind and block.state == "current")
    first = transcript.requests[-scope.turns :][0] if scope.turns and transcript.requests else len(transcript)
    for record in transcript.records if scope.tools else transcript.records[first:]:
        for source in record.sources:
            if source.kind == "result" and names_tool(scope.tools, source.tool):
                if source not in archive.lessons.by_source and archive.freshness.on_record(source):
                    yield (
                        "tools",
                        Block("passage", source.text, f"{source.handle} {call_label(source)}", key=source.handle),
                    )
            elif record.seq >= first and source.kind in ("user", "assistant") and source.text:
                yield "turns", Block("passage", source.text, f"{source.handle} {source.kind}", key=source.handle)
    if "request" in wanted and (request := transcript.live_request()):
        yield "request", Block("goal", request.original, "the request", key=request.handle)


def _said(source: Source) -> Block:
    return Block("goal", source.own_words, key=source.handle)
