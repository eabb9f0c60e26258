"""The steps that no compaction may remove, and what is done when they are too big by themselves."""

from itertools import pairwise

from trimtab.errors import BudgetError
from trimtab.history.authors import voices
from trimtab.window.arrival import SMALLEST_EXCERPT, shorten
from trimtab.window.dependencies import IN_USE, needed_steps
from trimtab.window.draft import Draft, steps_of
from trimtab.window.media import drop_media
from trimtab.window.provider_compaction import anchor_step
from trimtab.window.view import Entry, tokens_of

_LATER_SYSTEM, _ATTACHED = "later system messages", "the files that the client sends"
# Once something must be cut, this much more of the history's room is freed for the note and the next steps.
_FREED_SHARE = 0.35
_LEAST_KEPT_SHARE = 1 / 8  # That further cut stops here, so that the excerpts still say something.


def required_steps(draft: Draft) -> dict[int, str]:
    """The steps that cannot leave, each with its name in a BudgetError."""
    entries, transcript = draft.entries, draft.transcript
    anchor = anchor_step(entries)
    required = {anchor: "the provider's compaction block"} if anchor >= 0 else {}
    required |= {entry.step: "the newest system message" for entry in entries[-1:] if entry.message.role == "system"}
    spoken = [entry for entry in entries if entry.message.role != "system"]
    newest = spoken[-1:]
    if newest and newest[0].message.role == "user":
        answered = [entry for entry in spoken[-2:-1] if entry.message.role != "user"]
        required |= {entry.step: "the turn being answered" for entry in answered}
    required |= {entry.step: "the newest step" for entry in newest}
    # Where tool output comes wrapped in user messages, the live request is the last one with the user's own words.
    asked = [
        entry
        for entry in spoken
        if entry.seq is not None and (prose := transcript[entry.seq].prose) and prose.kind == "user"
    ]
    own = [
        entry for entry in asked if entry.seq is not None and (prose := transcript[entry.seq].prose) and prose.sentences
    ]
    turns = [entry for entry in asked if entry.seq in transcript.requests[-1:]]
    last_turn = turns[-1].step if turns else -1
    required |= {entry.step: "the live request" for entry in turns[-1:] + [e for e in own[-1:] if e.step > last_turn]}
    briefs = [entry for entry in spoken if entry.message.brief]
    required = {entry.step: "the agent's brief" for entry in briefs[:1] + briefs[-1:]} | required
    system = {entry.step: _LATER_SYSTEM for entry in entries if entry.message.role == "system"}
    return system | needed_steps(draft, required) | _attachments(draft) | required


def _attachments(draft: Draft) -> dict[int, str]:
    """A model without tools cannot read a file again, so those that its harness sends stay, each with its receipt."""
    if any(entry.message.calls for entry in draft.entries):
        return {}
    pairs = (pair for pair in pairwise(draft.entries) if _is_attachment(draft, pair[0]))
    return {entry.step: _ATTACHED for pair in pairs for entry in pair}


def _is_attachment(draft: Draft, entry: Entry) -> bool:
    prose = None if entry.seq is None else draft.transcript[entry.seq].prose
    return bool(prose and any(span.purpose == "attached" for span in voices(prose)))


def shrink_required(draft: Draft, required: dict[int, str], taken: int, aim: float) -> None:
    """Make excerpts of what must stay but does not fit: results first, and the user's own words last.

    `taken` is the room that the note needs at the least. Only results and old pastes are cut for the sake of `aim`.
    Before the user's words are cut, steps that can be spared are taken out of `required`.
    """

    def excess(room: float) -> int:
        return int(tokens_of([entry for entry in draft.entries if entry.step in required]) - room)

    hard = min(draft.budget.room - taken, draft.policy.caps.data or draft.budget.room)
    soft = min(hard, aim)
    if excess(soft) <= 0:
        return
    # Any cut would invalidate signed reasoning, so it goes before something else is shortened to make room for it.
    if excess(hard) > 0:
        draft.drop_reasoning()
    newest = draft.entries[-1].step
    results = [
        (at, s) for at, s in draft.results() if draft.entries[at].step in required and draft.policy.tool(s.tool).reduce
    ]
    prose = [
        (at, source)
        for at, entry in enumerate(draft.entries)
        if required.get(entry.step) not in (None, _ATTACHED)
        and entry.seq is not None
        and not (entry.message.anchored or entry.patch.unread)
        and (source := draft.transcript[entry.seq].prose)
        and source.kind != "system"
    ]
    # A paste that the model has already seen whole would otherwise force a compaction at every step.
    pastes = [
        (at, s)
        for at, s in prose
        if s.kind == "user" and draft.entries[at].step != newest and len(s.own_words) * 2 < len(s.original)
    ]
    rounds = [(pastes, soft), (results, soft), ([p for p in prose if p[1].kind != "user"], hard), (prose, hard)]
    for candidates, room in rounds:
        if candidates is prose:
            _release(draft, required, excess(hard))
            candidates = [(at, source) for at, source in prose if draft.entries[at].step in required]
        if excess(room) <= 0 or not candidates:
            continue
        sizes = sorted((draft.count(draft.shown(at, source)), at, source.part, source) for at, source in candidates)
        left = sum(size for size, *_ in sizes) - excess(room)
        left = max(left - int(draft.span * _FREED_SHARE), min(left, int(draft.span * _LEAST_KEPT_SHARE)))
        for rank, (size, at, _, source) in enumerate(sizes):
            share = max(left // (len(sizes) - rank), SMALLEST_EXCERPT)
            if size > share:
                shorten(draft, at, source, share)
            left -= min(size, share)
    for at, entry in enumerate(draft.entries):
        if entry.step in required and excess(hard) > 0:
            draft.entries[at] = draft.editor.framed(entry, (), ())
            if entry.step != newest:
                drop_media(draft, at)
    if draft.policy.caps.data and excess(draft.policy.caps.data) > 0:
        raise BudgetError(draft.policy.caps.data, sizes_by_name(draft.entries, required), "the data zone's cap")


def _release(draft: Draft, required: dict[int, str], excess: int) -> None:
    """Stop requiring the steps that stay only while they fit, oldest first, until this many tokens are free."""
    for step in steps_of(draft.entries):
        if excess > 0 and (name := required.get(step[0].step)) in (IN_USE, _LATER_SYSTEM):
            del required[step[0].step]
            excess -= tokens_of(step)
            warning = f"The newest step leaves too little room, so {name} may be archived."
            draft.warnings += [warning] if warning not in draft.warnings else []


def sizes_by_name(entries: list[Entry], required: dict[int, str]) -> dict[str, int]:
    sizes = dict.fromkeys(required.values(), 0)
    for entry in entries:
        if entry.step in required:
            sizes[required[entry.step]] += entry.tokens
    return sizes
