"""Deciding on arrival: repairing broken pairs, and choosing the form in which each new result is shown."""

from trimtab.blocks import Block
from trimtab.history.actions import action_of
from trimtab.history.outcomes import ending_of
from trimtab.history.transcript import Record, Source
from trimtab.intake.reducers import excerpt, select_fields
from trimtab.window.dependencies import has_lost_its_call
from trimtab.window.draft import Draft
from trimtab.window.render import EXPAND_TOOL, RECALL_TOOL
from trimtab.window.system_messages import place_system_messages

NO_RESULT = "[No result was recorded for this call. Its outcome is unknown.]"
SMALLEST_EXCERPT = 24  # Tokens for one line and the mark of what is omitted.
# Shares of the data's room. A result over half would not outlast the next compaction, so it is shortened before it
# is first sent and no cache is lost. Exact text is shortened only when it leaves next to nothing for the rest.
_LARGEST_RESULT, _LARGEST_READ = 0.5, 0.85
_EXCERPT_SHARE = 0.25  # Half of what a whole result may take.
_DENSE_SAVING = 0.9  # A smaller saving is not worth showing a result in another form than the tool gave.
_STRAYS_SHARE = 0.1  # Results without a call are seldom wanted whole, and their handles lead to the rest.
_STRAY_TOKENS = 60  # The least that is worth quoting of one, with its handle.
_QUERY_CHARS_OF_REQUEST, _QUERY_CHARS_OF_CALL = 1000, 500  # A paste or a written file would drown the query.


def admit(draft: Draft) -> None:
    """Add the new messages to the draft."""
    transcript, arrivals = draft.transcript, draft.situation.arrivals
    if not arrivals:
        return
    first = transcript[-len(arrivals)]
    if transcript.keeps_calls_open(first) and transcript[first.seq - 1].open_calls:
        _withdraw_placeholders(draft)
    start, strays = len(draft.entries), []
    shown: set[int | None] = set()
    if first.seq and transcript[first.seq - 1].awaited:
        shown = {entry.seq for entry in draft.entries}
    for record, entry in zip(transcript.records[-len(arrivals) :], arrivals, strict=True):
        if record.seq and not transcript.keeps_calls_open(record):
            _close_calls(draft, transcript[record.seq - 1])
        shown.add(record.seq)
        orphans = [source for source in record.results if not source.asked_by or has_lost_its_call(source, shown)]
        strays += orphans
        kept = draft.editor.patched(entry, results=dict.fromkeys(s.part for s in orphans)) if orphans else entry
        if kept:
            draft.entries.append(kept)
    _close_calls(draft, transcript[-1])
    results = list(draft.results(min(start, len(draft.entries))))
    for at, source in results:
        if source.seq >= draft.situation.previous.length and not transcript[source.seq].arrival.redacted:
            _choose_form(draft, at, source)
    for at, source in results:
        _bound_size(draft, at, source)
    if strays:
        _quote_strays(draft, strays)
        place_system_messages(draft)


def _answers_start(draft: Draft) -> int:
    """Where the messages after the assistant's last one begin."""
    at = len(draft.entries)
    while at and draft.entries[at - 1].message.role != "assistant":
        at -= 1
    return at


def _withdraw_placeholders(draft: Draft) -> None:
    """Take back the answers that we gave to open calls, since real ones have now come."""
    at = _answers_start(draft)
    draft.entries[at:] = [entry for entry in draft.entries[at:] if entry.seq is not None]
    draft.causes.append("a pending call was answered")


def _close_calls(draft: Draft, last: Record) -> None:
    """Answer the calls that are still open after this message, saying that their outcome is unknown."""
    waiting = last.open_calls
    if not waiting:
        return
    at = _answers_start(draft)
    if any(entry.seq is None for entry in draft.entries[at:]):
        return
    asked_in = [draft.transcript[source.seq].arrival.raw for source in waiting]
    answers = draft.editor.wire.answers([source.call for source in waiting if source.call], asked_in, NO_RESULT)
    # Results must come before any prose that shares a message with the others.
    at = len(draft.entries) - bool(last.message.role == "tool" and last.message.text)
    draft.entries[at:at] = [draft.editor.made(raw, last.step) for raw in answers]
    for source in waiting:
        draft.decide("repaired", "the call had no result, so its outcome is marked unknown", source)


def _quote_strays(draft: Draft, strays: list[Source]) -> None:
    """Show results that have no call in view as data: the newest ones that fit, and the handles of the rest."""
    room = max(int(draft.span * _STRAYS_SHARE), SMALLEST_EXCERPT)
    quoted_from = max(len(strays) - max(room // _STRAY_TOKENS, 1), 0)
    share = room // (len(strays) - quoted_from)
    blocks = [
        Block("recall", excerpt(source.original, budget=share, count=draft.count, handle=source.handle), source.handle)
        for source in strays[quoted_from:]
    ]
    if omitted := strays[:quoted_from]:
        blocks.append(Block("recall", f"{len(omitted)} more, omitted", f"{omitted[0].handle}..{omitted[-1].handle}"))
    host = draft.last_host()
    # A history that opened with a stray result must still open with the user.
    if host is None or (not strays[0].seq and draft.entries[0].message.role != "user"):
        quoted = draft.editor.wire.user_message(draft.insert("stray", blocks).text)
        draft.entries.insert(0, draft.editor.made(quoted, 0))
    else:
        draft.attach(draft.insert("stray", blocks), host)
    draft.causes.append("a result matched no call")
    for source in strays:
        draft.decide("repaired", "the result matched no call, so it is quoted as data", source)


def _choose_form(draft: Draft, at: int, source: Source) -> None:
    declared, text = draft.policy.tool(source.tool), source.original
    if not declared.reduce:
        pass
    elif (
        declared.fields
        and not ending_of(source).went_wrong
        and (picked := select_fields(text, declared.fields)) is not None
    ):
        picked = f"{draft.marker(source, 'only the declared fields are shown')}\n{picked}"
        if draft.count(picked) < draft.count(text):
            text = picked
            draft.decide("reduced", f"the policy declares the fields {declared.fields}", source)
    elif _has_dense_form(draft, source):
        text = source.text
        draft.decide("densified", "one-line JSON has a shorter form that loses nothing", source)
    if declared.confidence:
        text = f"[confidence: {declared.confidence}]\n{text}"
    if text is not source.original:
        draft.show(at, source, text)


def _has_dense_form(draft: Draft, source: Source) -> bool:
    if not source.original.startswith(("{", "[")) or is_file_text(draft, source) or source.text is source.original:
        return False
    return draft.count(source.text) < draft.count(source.original) * _DENSE_SAVING


def is_file_text(draft: Draft, source: Source) -> bool:
    """Agents copy edit anchors from files and shells, and page through our own tools, so these stay exact."""
    return source.tool.endswith((EXPAND_TOOL, RECALL_TOOL)) or action_of(source).shell or action_of(source).is_on_files


def _bound_size(draft: Draft, at: int, source: Source) -> None:
    room = draft.data_room
    if draft.entries[at].tokens <= room * _LARGEST_RESULT or not draft.policy.tool(source.tool).reduce:
        return
    tokens = draft.count(draft.shown(at, source))
    largest = room * (_LARGEST_READ if is_file_text(draft, source) else _LARGEST_RESULT)
    if tokens > largest and draft.tokens > room:
        shorten(draft, at, source, int(room * _EXCERPT_SHARE))


def shorten(draft: Draft, at: int, source: Source, tokens: int) -> None:
    """Show marked excerpts in about this many tokens, unless that is no shorter."""
    header = draft.marker(source, "shortened in this view only")
    if written := draft.situation.descriptions.get(source.handle):
        summary = draft.insert("background", [Block("summary", written, source.handle)]).text
        header += f"\n{summary}" if draft.count(summary) < tokens // 2 else ""
    declared = draft.policy.tool(source.tool)
    if declared.confidence:
        header += f"\n[confidence: {declared.confidence}]"
    request = draft.transcript.live_request()
    asked = request.own_words[-_QUERY_CHARS_OF_REQUEST:] if request else ""
    query = f"{asked} {source.call.arguments[:_QUERY_CHARS_OF_CALL] if source.call else ''}"
    text = (declared.fields and select_fields(source.original, declared.fields)) or source.original
    body = excerpt(
        text,
        budget=max(tokens - draft.count(header) - 1, SMALLEST_EXCERPT),
        count=draft.count,
        handle=source.handle,
        query=query,
        verbatim=action_of(source).is_on_files or source.kind != "result",
        unused=draft.archive.fields.unused(source),
    )
    if draft.count(f"{header}\n{body}") < draft.count(draft.shown(at, source)):
        draft.show(at, source, f"{header}\n{body}")
        draft.decide("reduced", "it is too big for its share of the window", source)
