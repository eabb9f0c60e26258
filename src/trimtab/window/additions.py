"""What is appended to the newest step: the task, memories, documents and recalled passages."""

from collections.abc import Callable, Sequence

from trimtab.blocks import Block, Offer
from trimtab.memory.quoting import Quoter
from trimtab.memory.recall import matches
from trimtab.window.documents import admit_documents
from trimtab.window.draft import Draft, can_host
from trimtab.window.lifetimes import withdraw_task
from trimtab.window.selector import Selector, offered
from trimtab.window.view import Fence, Insert, zones_of

_MEMORY_SHARE = 0.08
TURN_SHARE, STEP_SHARE = 0.13, 0.01
MOST_RECALLED = 1200
TURN_GATE, STEP_GATE = 1.0, 3.0
NEAR_BEST = 0.5
_QUERY_CHARS = 1500


def add(draft: Draft, room: Callable[[], int]) -> None:
    """`room` gives the tokens that are still free."""
    situation = draft.situation
    if not (situation.task or situation.memories or situation.documents or situation.arrivals):
        return
    if (host := draft.last_host()) is None:
        return
    if situation.task == "":
        withdraw_task(draft)
    elif situation.task and [block.text for block in draft.blocks("task")[-1:]] != [situation.task]:
        draft.attach(draft.insert("task", [Block("task", situation.task)]), host)
        draft.causes.append("the task was set")
    if situation.memories:
        _add_memories(draft, host, room())
    if situation.documents:
        admit_documents(draft, host, room())
        draft.causes.append("documents were added")
    if situation.arrivals and draft.policy.auto_recall and can_host(draft.entries[-1]):
        _recall(draft, room())


def fitted_insert(draft: Draft, fence: Fence, offers: Sequence[Offer], room: float, thrift: float) -> Insert | None:
    selector = Selector()
    selector.admit(offers, room - 24, thrift)
    while selector.bundles:
        insert = draft.insert(fence, selector.blocks)
        if draft.count(insert.text) + 4 <= room:
            return insert
        selector.bundles.pop()
    return None


def _add_memories(draft: Draft, host: int, room: int) -> None:
    latest = {block.key: block.text for block in draft.blocks("memory")}
    fresh = [block for block in draft.situation.memories if latest.get(block.key) != block.text]
    if cap := draft.policy.caps.state:
        room = min(room, cap - zones_of(draft.entries)["state"])
    share = max(draft.span * _MEMORY_SHARE, 120)
    if insert := fitted_insert(draft, "memory", offered(fresh, draft.count), min(room, share), 0):
        draft.attach(insert, host)
        draft.decide("admitted", f"{len(insert.blocks)} memories match the request")


def _recall(draft: Draft, room: int) -> None:
    newest = draft.transcript[-1]
    older = draft.entries[
        : next(at for at in range(len(draft.entries) - 1, -2, -1) if at < 0 or draft.entries[at].step != newest.step)
        + 1
    ]
    if not draft.memo.horizon and not any(entry.patch.results or entry.patch.text for entry in older):
        return
    sight = draft.situation.sight.look_at(older, draft.archive)
    if not draft.memo.horizon and len(sight.whole) == newest.step:
        return
    sources = [source for record in draft.transcript.records[newest.step :] for source in record.sources]
    asked = newest.message.role == "user"
    query = " ".join((source.own_words if asked else source.text)[:_QUERY_CHARS] for source in sources)
    present = " ".join(source.text[:100_000] for source in sources)
    quoter = Quoter(
        draft.archive, draft.count, "recall", lambda source, text: sight.shows(source, text) or text.strip() in present
    )
    runs = matches(draft.archive, query, newest.step, sight.terms, quoter.may_quote)
    gate = max(TURN_GATE if asked else STEP_GATE, runs[0][0] * NEAR_BEST) if runs else 0
    offers = []
    for score, (hit, *rest) in runs:
        if score >= gate:
            offer = quoter.passage(hit, score)
            offer.needs = [*offer.needs, *map(quoter.passage, rest)]
            offers.append(offer)
    share = min(draft.data_room * (TURN_SHARE if asked else STEP_SHARE), MOST_RECALLED)
    if offers and (insert := fitted_insert(draft, "recall", offers, min(room, max(share, 160)), 0)):
        draft.attach(insert, len(draft.entries) - 1)
        for source in dict.fromkeys(draft.transcript[b.span.seq].sources[b.span.part] for b in insert.blocks if b.span):
            draft.decide("recalled", "it matches the newest step and adds to the view", source)
