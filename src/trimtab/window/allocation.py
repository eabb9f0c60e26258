"""How a compaction shares out the room.

    pins and required steps | assured sections | recent steps | other sections | left free
                                                                               ^ target    ^ ceiling    ^ limit

The required steps and the assured sections may reach the ceiling. The rest stop at the target.
"""

from dataclasses import dataclass

from trimtab.window import sections
from trimtab.window.draft import Draft
from trimtab.window.note import Note
from trimtab.window.tail import with_tail
from trimtab.window.view import Entry, tokens_of

_CEILING = 0.85
"""Of the trigger. Any nearer, and the next step would start another compaction."""
_LEAST_FREE = 0.2
"""Of the trigger: what the ledger and the working set may have, even past the target."""
_WITH_SUMMARY = 0.65
"""Of the target, when a model's summary tells the story."""
_LEFT_BESIDE_SUMMARY = 0.25
"""However long the summary is, the working set keeps this much of its room for exact text."""
_SMALL_HISTORY = 1000
"""A compaction on demand takes a history shorter than this to be this long, since there is little to gain."""
_RULES_CLAIM, _RULES_COUNTED, _RULE_LABEL_TOKENS = 1 / 7, 20, 12
_FENCE_TOKENS = 70


@dataclass(frozen=True, slots=True)
class Claims:
    """The room that the note needs, whatever else must be cut."""

    standing: int
    """For the pins and the task."""
    record: int
    """For one line with the range of all that is archived."""
    instructions: int
    rules: int

    @classmethod
    def of(cls, draft: Draft, required: dict[int, str], standing_tokens: int) -> "Claims":
        def size(texts: list[tuple[int, str]]) -> int:
            leaving = [text for seq, text in texts if draft.transcript[seq].step not in required]
            return sum(draft.count(text) + _RULE_LABEL_TOKENS for text in leaving) + _FENCE_TOKENS * bool(leaving)

        firm = [(rule.source.seq, rule.text) for rule in draft.archive.rules.current if rule.is_firm]
        standing = draft.archive.standing.in_force()
        given = [(source.seq, source.original[span.start : span.end]) for source, span in standing]
        record = sum(draft.count(insert.text) for insert in Note().inserts(draft, [], len(draft.transcript))) + 8
        return cls(
            standing_tokens,
            record,
            min(size(given), sections.INSTRUCTIONS.room(draft.span)),
            min(size(firm[-_RULES_COUNTED:]), max(int(draft.span * _RULES_CLAIM), 2 * _FENCE_TOKENS)),
        )

    @property
    def hard(self) -> int:
        return self.standing + self.record

    def room_for_required(self, draft: Draft) -> float:
        """The size that required steps should be cut to, where they can be."""
        return min(draft.span * _CEILING, draft.budget.room - self.hard - self.instructions - self.rules)


def allocate(draft: Draft, required: dict[int, str], claims: Claims, wanted: int) -> tuple[list[Entry], Note]:
    """The entries that stay, and the note. `wanted` tokens are left for what the newest step will add."""
    span, limit = draft.span, draft.budget.room
    held = [entry for entry in draft.entries if entry.step in required]
    fixed = tokens_of(held) + claims.hard
    ceiling = max(span * _CEILING, (fixed + limit) / 2) - wanted
    assured = int(max(ceiling - fixed, min(claims.instructions + claims.rules, limit - fixed)))

    note = Note(spent=(("state", claims.standing), ("history", claims.record)))
    for section in sections.ASSURED:
        note = note.with_section(section, draft, held, min(section.room(span), assured - note.tokens + claims.hard))
    # Reading a file again costs more than an early compaction, so these may pass the trigger.
    for_files = int(limit * _CEILING) - wanted - tokens_of(held) - note.tokens
    note = note.with_section(sections.FILES_IN_USE, draft, held, for_files)

    used = tokens_of(held) + note.tokens
    present = min(span, max(draft.tokens + claims.standing, _SMALL_HISTORY)) if draft.situation.demand else span
    if most := draft.policy.keep_at_most:
        present = min(present, claims.instructions + int(most / draft.policy.keep_after_compaction))
    # The harness's instructions are a fixed cost, like the system prompt.
    target = claims.instructions + (present - claims.instructions) * draft.policy.keep_after_compaction
    free = int(min(max(target - used, min(present * _LEAST_FREE, (ceiling - used) / 2)), limit - used))
    if any(segment.by_model and segment.last >= draft.memo.horizon for segment in draft.memo.segments):
        free = int(max(target * _WITH_SUMMARY - used, free * _LEFT_BESIDE_SUMMARY))
    kept = with_tail(draft, required, free, wanted)

    end = used + free
    for section in sections.AS_ROOM_ALLOWS:
        left = end - tokens_of(kept) - note.tokens
        # In a small window, the ledger leaves the working set room for a record or two.
        spared = min(sections.WORKING_SET.least, left // 2) if section is sections.LEDGER else 0
        note = note.with_section(section, draft, kept, min(section.room(left), left - spared))
    return kept, note
