"""What comes from other conversations: the profile at the opening, and memories beside the newest request."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce

from trimtab.blocks import Block
from trimtab.window.draft import Bundle, Draft, Order
from trimtab.window.offers.recall import room_for_a_question
from trimtab.window.sections import PROFILE
from trimtab.window.view import Fence, Insert, zones_of

_PROFILE_TOKENS = 600  # For the user's statements, with the heading. What the developer adds has the section's share.
_MOST_ADDED = 1950  # To one request, with the profile that opens it.
_PASSING_SHARE, _LEAST_IN_PASSING, _MOST_IN_PASSING = 0.08, 120, 400  # For a task, again with the profile.
_LABEL_TOKENS = 3
_A_NOD = 9  # Bytes, as in "Noted." or "好的。". It is no reason to repeat what the profile says.
_NOTES = re.compile(r" \[[^\[]*\]\Z")  # Ours, after the quoted words.


def profile(draft: Draft) -> Insert | None:
    """Written for a conversation's first call, and from then on carried as it is, so that the cache holds."""
    if draft.situation.previous.length:
        openings = (insert for entry in draft.situation.previous.entries if entry.before for insert in entry.before)
        return next((insert for insert in openings if insert.fence == "profile"), None)
    memories, cap = draft.situation.memories, draft.policy.caps.state
    if not (memories.given or memories.profile):
        return None
    room = min(PROFILE.room(draft.span), cap // 2) if cap else PROFILE.room(draft.span)
    given = _admitted(draft, "profile", memories.given, room)
    if left_out := len(memories.given) - len(given):
        draft.warnings.append(f"{left_out} added memories do not fit the profile, and are shown only where they match.")
    taken = sum(draft.count(block.text) + _LABEL_TOKENS for bundle in given for block in bundle.values())
    bundles = _admitted(draft, "profile", [*given, *memories.profile], min(room, taken + _PROFILE_TOKENS))
    return _insert(draft, "profile", bundles) if bundles else None


def add_memories(draft: Draft, host: int, room: int) -> None:
    if cap := draft.policy.caps.state:
        room = min(room, cap - zones_of(draft.entries)["state"])
    # Only the answer to a question is worth a compaction. News that has no room is offered again.
    memories, free = draft.situation.memories, draft.free
    taken = draft.count(draft.profile.text) if draft.profile and not draft.situation.previous.length else 0
    share = in_passing = min(max(min(draft.span * _PASSING_SHARE, _MOST_IN_PASSING - taken), _LEAST_IN_PASSING), free)
    if memories.found and memories.interest != "a task":
        most = _MOST_ADDED // 2 if memories.interest in ("a subject", "an errand") else _MOST_ADDED
        share = max(share, min(room_for_a_question(draft), most - taken))
    opening = draft.blocks("profile")
    latest = {block.key: block.text for block in (*opening, *draft.blocks("memory"))}
    known = [_NOTES.sub("", block.text) for block in opening]

    def is_new(block: Block) -> bool:
        rest = reduce(lambda text, sentence: text.replace(sentence, ""), known, _NOTES.sub("", block.text))
        return block.text != latest.get(block.key) and len(rest.strip().encode()) > (_A_NOD if block.origin else 0)

    news, found = ([b for b in each if any(map(is_new, b.values()))] for each in (memories.news, memories.found))
    offers = _admitted(draft, "memory", news, in_passing) + found if news else found
    if offers and (bundles := _admitted(draft, "memory", offers, min(room, share))):
        draft.attach(insert := _insert(draft, "memory", bundles), host)
        draft.decide("admitted", f"{len(insert.blocks)} memories match the request")


def _admitted(draft: Draft, fence: Fence, offers: Iterable[Bundle], room: float) -> list[Bundle]:
    """The first that fit. A block that several hold is paid for once."""
    taken, paid, free = list[Bundle](), dict[str, int](), room - draft.count(draft.insert(fence, []).text)
    for bundle in offers:
        costs = {block.key: draft.count(block.text) + _LABEL_TOKENS for block in bundle.values()}
        if 0 < (cost := sum(max(tokens - paid.get(key, 0), 0) for key, tokens in costs.items())) <= free:
            taken.append(bundle)
            paid |= {key: max(tokens, paid.get(key, 0)) for key, tokens in costs.items()}
            free -= cost
    while taken and draft.count(_insert(draft, fence, taken).text) + _LABEL_TOKENS > room:
        taken.pop()
    return taken


def _insert(draft: Draft, fence: Fence, bundles: list[Bundle]) -> Insert:
    longest: dict[str, tuple[Order, Block]] = {}
    for order, block in sorted((pair for each in bundles for pair in each.items()), key=lambda pair: len(pair[1].text)):
        longest[block.key] = order, block
    blocks = [block for _, block in sorted(longest.values(), key=lambda pair: pair[0])]
    insert = draft.insert(fence, list(_days_once(blocks)))
    if not any(block.origin for block in blocks):
        return insert
    today = draft.situation.memories.today
    words = ("本次对话开始于 {}。", "今天是 {}。") if draft.chinese else (" This one began on {}.", " Today is {}.")
    heading, line_break, rest = str(insert.pieces[0]).partition("\n")
    return replace(
        insert, pieces=(heading + words[fence == "memory"].format(today) + line_break + rest, *insert.pieces[1:])
    )


def _days_once(blocks: list[Block]) -> Iterator[Block]:
    """A label starts with its day only where that is not the one last given."""
    last = ""
    for block in blocks:
        day, _, author = block.source.partition(", ")
        yield replace(block, source=author) if author and day == last else block
        last = day if author else last
