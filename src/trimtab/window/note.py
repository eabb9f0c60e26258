"""The note that stands for everything archived: what the user said, what was done, and the working set."""

from collections import Counter
from dataclasses import replace

from trimtab.blocks import Block, Kind, Offer
from trimtab.history.rules import Statement
from trimtab.history.transcript import Source
from trimtab.text.identifiers import lines, names
from trimtab.window.draft import Draft
from trimtab.window.offers import progress, working_set
from trimtab.window.offers.documents import carry_chunks
from trimtab.window.offers.files import files_to_keep_whole
from trimtab.window.offers.quoting import Quoter, together
from trimtab.window.segments import Segment, roll_up
from trimtab.window.selector import Selector, offered
from trimtab.window.sight import is_whole
from trimtab.window.view import Entry, Fence, Insert

_RULES_SHARE, _GOAL_SHARE, _SUMMARY_SHARE, _PROGRESS_SHARE = 0.4, 0.2, 0.02, 0.015
_MODEL_SUMMARY_SHARE = 0.16
_RULE_THRIFT, _COPY_WORTH = 0.4, 0.95
_SMALL_FILE_CHARS_A_TOKEN = 0.6
"""A small file takes up to about a sixth of the room."""
_PROGRESS_LINE_TOKENS = 12
_CONSIDERED, _FEWEST_TERMS, _RECENT_SENTENCES = 2, 2, 1000
_FENCE_TOKENS = {"user-said": 50, "background": 26, "data": 24}
_FENCES: dict[Kind, Fence] = {
    "goal": "user-said",
    "rule": "user-said",
    "lesson": "lessons",
    "summary": "background",
    "progress": "background",
    "passage": "data",
    "fact": "data",
    "document": "documents",
}


class Note:
    """Filled in order of rank, so that a shortfall takes from the end: instructions, then progress, then passages."""

    def __init__(self, draft: Draft, kept: list[Entry]) -> None:
        self._draft, self._archive = draft, draft.archive
        self._selector = Selector()
        self._state_cap = draft.policy.caps.state or draft.budget.room
        self._history_cap = draft.policy.caps.history or draft.budget.room
        self.used = 0
        self.segments: list[Segment] = []
        self.see(kept)

    def see(self, kept: list[Entry]) -> None:
        """Set which messages stay in view, and so need no quoting."""
        self._kept = kept
        self._in_view = {entry.seq for entry in kept if entry.seq is not None}
        self._whole = {entry.seq for entry in kept if entry.seq is not None and is_whole(entry, self._archive)}
        self._texts = [entry.message.text for entry in kept if entry.patch.text] + list(self._draft.situation.pins)

    def _shown(self, source: Source, text: str) -> bool:
        if source.seq in self._whole:
            return True
        return source.kind == "user" and any(text.strip() in shown for shown in self._texts)

    def add_instructions(self, room: int, taken: int) -> None:
        """The goal and the rules, in up to `room` tokens. Pins and the task already hold `taken` of the state zone."""
        draft, statements = self._draft, self._archive.rules
        self._state_cap -= taken
        room = min(room, self._state_cap) - _FENCE_TOKENS["user-said"]
        self._quoter = Quoter(self._archive, draft.count, "passage", self._shown)
        goals = statements.task_starts[-1:] + statements.task_starts[:1]
        # Far back, only what may be a rule still competes, so that a compaction's cost hardly grows with the history.
        old = [s for s in statements.all[:-_RECENT_SENTENCES] if s.is_rule or s.source.seq in goals]
        hidden = [s for s in old + statements.all[-_RECENT_SENTENCES:] if not self._shown(s.source, s.text)]
        # A sentence said twice is quoted at its last place, so that it stands after whatever came between.
        hidden = (
            list({statement.text: statement for statement in hidden}.values()) if draft.policy.capture_rules else hidden
        )
        opening = [self._quoter.statement(s, "rule") for seq in goals for s in hidden if s.source.seq == seq]
        for at, offer in enumerate(opening):
            offer.score = 1 / (1 + at)
        used = self._selector.admit(opening, min(room / 2, draft.span * _GOAL_SHARE), thrift=0)
        self._unlikely: list[Offer] = []
        if draft.policy.capture_rules:
            likely = []
            considered = 0
            for worth, statement in _ranked(hidden):
                offer = self._quoter.statement(statement, "rule")
                if (considered := considered + min(offer.tokens, 40)) > draft.span * _RULES_SHARE * _CONSIDERED:
                    break
                offer.score = worth**2
                if statement.is_rule:
                    likely.append(offer)
                # A bare "Go ahead." out of its context would read as standing approval.
                elif not statement.is_small_talk and not statement.one_off and len(statement.terms) > _FEWEST_TERMS:
                    self._unlikely.append(offer)
            used += self._selector.admit(likely, min(room - used, draft.span * _RULES_SHARE), _RULE_THRIFT)
        used += _FENCE_TOKENS["user-said"] if used else 0
        lessons = offered(progress.lessons(self._archive, self._in_view), draft.count)
        if learned := self._selector.admit(lessons, min(room - used - 24, max(draft.span * _PROGRESS_SHARE, 120)), 0):
            used += learned + 24
        self._state_cap -= used
        self.used += used

    def _add_opening_material(self, room: float) -> int:
        """What the user pasted into the request that opened a task: whole where it fits, and as data."""
        goals, quoted = self._archive.rules.task_starts, [b.span for b in self._selector.blocks if b.span]
        offers: list[Offer] = []
        for seq in dict.fromkeys(goals[-1:] + goals[:1]):
            passages = [p for p in self._archive.index.between(seq, seq + 1) if p.source.kind == "user"]
            said = {span.end for span in quoted if span.seq == seq}
            parts = [self._quoter.passage(p) for p in passages if p.end not in said and self._quoter.may_quote(p)]
            offers += [together(parts, 1 / (1 + len(offers)))] if parts else []
        return self._selector.admit(offers, room, thrift=0)

    def add_files_in_use(self, room: int) -> None:
        offers = files_to_keep_whole(
            self._archive, self._quoter, self._whole, int(self._draft.span * _SMALL_FILE_CHARS_A_TOKEN)
        )
        used = self._selector.admit(offers, min(room, self._history_cap), thrift=0)
        self._history_cap -= used
        self.used += used

    def add_the_rest(self, segments: list[Segment], room: int) -> None:
        draft, archive, selector = self._draft, self._archive, self._selector
        room = min(room, self._history_cap) - _FENCE_TOKENS["background"]
        # Identifiers matter to the extent that the agent calls tools; in a chat, words and summaries matter more.
        recent = draft.transcript.records[-200:]
        agentic = min(sum(record.message.role == "tool" for record in recent) / len(recent) * 8, 1)
        by_model = any(segment.by_model for segment in segments)
        share = draft.span * (_MODEL_SUMMARY_SHARE if by_model else _SUMMARY_SHARE * (2 - agentic))
        self.segments = roll_up(segments, draft.transcript, int(min(room, share)), draft.count)
        room -= sum(draft.count(block.source) + draft.count(block.text) + 3 for block in self._summaries())
        room -= self._add_opening_material(min(room / 2, draft.span * _GOAL_SHARE))
        share = min(room / 2, max(draft.span * _PROGRESS_SHARE, 110))
        done = progress.account(archive, self._in_view, most=int(share // _PROGRESS_LINE_TOKENS))
        self._order = {block: at for at, block in enumerate(done)}
        room -= selector.admit(offered(done, draft.count), share, 0)
        room -= selector.admit(offered(progress.values(archive, self._in_view), draft.count), room / 3, 0)
        room -= carry_chunks(draft, self._kept, selector, room / 2)
        spare = min(room * (1 - agentic), draft.span * _RULES_SHARE - self.used, self._state_cap)
        room -= selector.admit(self._unlikely, spare, _RULE_THRIFT) + _FENCE_TOKENS["data"]
        room = int(room * max(agentic, 0.25))
        if room > 0:
            selector.worth = working_set.heat(archive)
            shown = [block.text for block in selector.blocks if block.span]
            shown += [text for entry in self._kept for text in _texts_of(entry)]
            selector.cover(names("\n".join(shown)) | lines("\n".join(shown)))
            offers = working_set.offers(archive, self._quoter, selector.worth, self._whole, room)
            selector.admit(offers, room)

    def shed(self, tokens: int) -> bool:
        """Give up about this many tokens from the end, or say that there is nothing left to give."""
        if not self._selector.bundles:
            shorter = roll_up(self.segments, self._draft.transcript, 0, self._draft.count)
            changed, self.segments = shorter != self.segments, shorter
            return changed
        while tokens > 0 and self._selector.bundles:
            tokens -= sum(self._draft.count(block.text) + 2 for block in self._selector.bundles.pop())
        return True

    def inserts(self) -> list[Insert]:
        goals = self._archive.rules.task_starts
        quoted = {block.span for block in self._selector.blocks if block.kind == "rule"}
        stated = {(block.source.split()[0], block.text) for block in self._selector.blocks if block.kind == "fact"}
        grouped: dict[Fence, list[Block]] = {
            "user-said": [],
            "lessons": [],
            "background": self._summaries(),
            "data": [],
            "documents": [],
        }
        for block in sorted(
            self._selector.blocks, key=lambda block: self._order.get(block, 0) if block.kind == "progress" else 0
        ):
            if (block.span and block.span.seq in self._whole) or (block.kind == "passage" and block.span in quoted):
                continue
            if stated and block.kind == "passage" and (block.source.split()[0], block.text.strip()) in stated:
                continue
            if block.kind == "rule" and block.span and block.span.seq in goals[-1:] + goals[:1]:
                label = "current task" if block.span.seq == goals[-1] else "earlier task"
                block = replace(block, kind="goal", source=f"{block.source}, {label}")
            grouped[_FENCES[block.kind]].append(block)
        return [self._draft.insert(fence, blocks) for fence, blocks in grouped.items() if blocks]

    def _summaries(self) -> list[Block]:
        return [Block("summary", s.text or "archived", s.label(self._draft.transcript)) for s in self.segments]


def _ranked(statements: list[Statement]) -> list[tuple[float, Statement]]:
    """The worthiest first. Sentences that differ only in their figures count for less and less, oldest last."""
    copies: Counter[frozenset[str]] = Counter()
    ranked = []
    for statement in reversed(statements):
        wording = frozenset(term for term in statement.terms if not term.isdigit())
        ranked.append((statement.worth * _COPY_WORTH ** copies[wording], statement))
        copies[wording] += 1
    return sorted(ranked, key=lambda pair: -pair[0])


def _texts_of(entry: Entry) -> list[str]:
    message = entry.message
    return [message.text, *(r.text for r in message.results), *(c.arguments.replace("\\n", " ") for c in message.calls)]
