"""The ledger's lines for calls. A call and its outcome are one line, so neither is ever shown without the other."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial

from trimtab.blocks import Block, Offer, Span
from trimtab.history.actions import action_of
from trimtab.history.calls import nature_of, request_of
from trimtab.history.files import File
from trimtab.history.outcomes import ending_of, may_change
from trimtab.history.plans import is_planning
from trimtab.history.transcript import Record, Source
from trimtab.history.turns import Turn, calls_of, is_report
from trimtab.window.offers.labels import SHORT_OUTPUT_CHARS, call_in_full, call_label, short_output, verdict
from trimtab.window.offers.said import paragraphs, sentence
from trimtab.window.offers.scene import LABEL_TOKENS, Scene

# Worths, against 2 for a request with its reply.
_UNRESOLVED = {"unknown": 8.0, "refused": 6.0, "pending": 4.0, "failed": 5.0}
"""For a call that acts on the world, and that no later call made good."""
_EFFECT, _REPORT, _FAILED_COMMAND, _EDIT, _COMMAND, _SHORT_READ = 3.2, 1.7, 1.1, 0.9, 0.9, 0.35
_LOOK_UP = 0.9
"""A record's line gives its state, which the working set may have no room for."""
_RUN_AGAIN = 0.4
"""What is left of the worth of a call that was made again later, with the same result."""
_NEAR_STEPS = 250
"""By this age, commands, edits and the assistant's remarks have all fallen below the ledger's least worth."""
_CALL_CHARS = 280
_LONG_PATH = re.compile(r"(?<![\w:/])(?:/[\w.@-]+){3,}?((?:/[\w.@-]+){2})(?![\w./@-])")
_EFFECTS_TOGETHER = 6
_COUNT_TOKENS = 2
"""Now and then a count of omitted steps goes before a line."""


class Actions:
    """It is given the turns newest first, and so knows of each call what came of it later."""

    def __init__(self, scene: Scene, room: float) -> None:
        """Old calls that ended alike are offered until their lines alone would take `room` tokens."""
        self._scene, self._calls, archive = scene, scene.archive.calls, scene.archive
        self._folded, self._fates, self._files = archive.lessons.by_source, archive.freshness.fates, archive.files
        self._latest: dict[Hashable, tuple[Source, Offer | None]] = {}
        self._left = dict.fromkeys(self._calls.lasting, room)
        self._near = scene.first_within(_NEAR_STEPS)

    def last_wanted_before(self, end: int) -> int:
        """The position of the last call that is offered however far back it is, or -1."""
        wanted = (listed for status, listed in self._calls.lasting.items() if self._left[status] >= 0)
        return max((listed.last_before(end) for listed in wanted), default=-1)

    def worth_reading(self, turn: Turn) -> list[Record]:
        """The messages of a turn that may have something worth a place, besides the calls that always matter."""
        first, end = turn.records[0].seq, turn.records[-1].seq + 1
        if first >= self._near:
            return turn.records
        spoken = dict.fromkeys(self._calls.spoken.seqs(first, min(self._near, end)))
        return [turn.records[seq - first] for seq in spoken] + turn.records[self._near - first :]

    def offers(self, turn: Turn, context: list[Offer], is_far: bool) -> Iterator[Offer]:
        """`context` is the turn's request and reply. From far back, only calls that act on the world are offered."""
        scene, effects = self._scene, list[Offer]()
        edits = Counter() if is_far else self._edits_in(turn)
        for call in self._calls_in(turn, is_far):
            status, nature = ending_of(call).status, nature_of(call)
            if (
                ((is_far or scene.is_summarised(call.seq)) and not nature.always_matters)
                or call in self._folded
                or is_planning(call)
            ):
                continue
            again, its_line = self._later(call)
            line = None
            if call.seq in scene.in_view:
                pass
            elif nature.is_grave or (nature.is_effect and status != "succeeded"):
                line = self._unresolved(call, again, its_line)
            elif call.seq < scene.archive.hidden_before:
                pass
            elif nature.is_edit and (files := tuple(self._files.used_by.get(call, ()))):
                # One line for a turn's edits of a file, in the place of the last. The working set has the text.
                line = self._line(call, _EDIT, context, edits.pop(files)) if files in edits else None
            elif nature.is_effect:
                # A cancellation must not be shown without the booking that followed it.
                line = self._line(call, _EFFECT, effects[-_EFFECTS_TOGETHER:])
            elif is_report(call):
                yield from self._report(call, context)
            else:
                line = self._routine(call, context, again, its_line)
            self._latest.setdefault(request_of(call), (call, line))
            if line:
                effects += [line] if nature.is_effect else []
                if nature.always_matters and not _is_made_good(call, again):
                    self._left[status] -= line.tokens
                yield line
            if call.seq not in scene.whole and not is_far:
                yield from self._answers(call, line, context)

    def _calls_in(self, turn: Turn, is_far: bool) -> Iterator[Source]:
        """The newest first."""
        transcript, unread = self._scene.transcript, [] if is_far else [r.seq for r in self.worth_reading(turn)]
        first, seq = turn.records[0].seq, turn.records[-1].seq + 1
        while True:
            end, seq = seq, unread[-1] if unread else -1
            if seq < end - 1:
                seq = max(seq, self.last_wanted_before(end))
            if seq < first:
                return
            if unread and seq == unread[-1]:
                unread.pop()
            if (record := transcript[seq]).results or record.open_calls:
                yield from reversed(calls_of(record, transcript))

    def _later(self, call: Source) -> tuple[Source | None, Offer | None]:
        """The last time that this call was made again, and the line for that."""
        request = request_of(call)
        # A retry that worked may have been passed over for want of room, but its failure must not stand without it.
        if request not in self._latest and (last := self._calls.latest.get(request, call)).seq > call.seq:
            is_told = ending_of(last).status == "succeeded" and last.seq not in self._scene.in_view
            self._latest[request] = last, self._line(last, 0, []) if is_told else None
        return self._latest.get(request, (None, None))

    def _edits_in(self, turn: Turn) -> Counter[tuple[File, ...]]:
        edits, in_view = self._calls.edits.sources(turn.records[0].seq, turn.records[-1].seq + 1), self._scene.in_view
        return Counter([tuple(self._files.used_by.get(call, ())) for call in edits if call.seq not in in_view])

    def _unresolved(self, call: Source, again: Source | None, its_line: Offer | None) -> Offer:
        worth = _EDIT if _is_made_good(call, again) else _UNRESOLVED[ending_of(call).status]
        return self._line(call, worth, [its_line] if its_line else [])

    def _routine(
        self, call: Source, context: list[Offer], again: Source | None, its_line: Offer | None
    ) -> Offer | None:
        """A command, a failed edit, or a read whose answer is short."""
        action, went_wrong = action_of(call), ending_of(call).went_wrong
        if may_change(call) and action.shell:
            worth = _FAILED_COMMAND if went_wrong else _COMMAND
        elif not (action.is_on_workspace or self._has_no_news(call)) and call.original.startswith(("{", "[")):
            worth = _LOOK_UP
        elif (went_wrong or len(call.original) <= SHORT_OUTPUT_CHARS) and not self._has_no_news(call):
            worth = _SHORT_READ
        else:
            return None
        return self._line(
            call,
            worth * (_RUN_AGAIN if again and again.original == call.original else 1),
            [*context, its_line] if its_line else context,
        )

    def _has_no_news(self, call: Source) -> bool:
        """The latest value of a read-only tool counts too, since the working set states it."""
        return call in self._fates or (call.declared.read_only and not ending_of(call).went_wrong)

    def _report(self, call: Source, context: list[Offer]) -> Iterator[Offer]:
        scene = self._scene
        parts = paragraphs(scene, call, f"report from {call_label(call, 60)}")
        for part in parts:
            part.score *= _REPORT * scene.freshness(call.seq)
            part.needs = [*part.needs, *context, *(parts[:1] if part is not parts[0] else ())]
            yield part

    def _answers(self, call: Source, line: Offer | None, context: list[Offer]) -> Iterator[Offer]:
        """The user's own words inside a result, with the call that they answer or refuse."""
        scene = self._scene
        said = [s for s in scene.archive.rules.said_in(call.seq) if s.source is call]
        asked = line or (self._line(call, 0, []) if said else None)
        for statement in said:
            if asked and not scene.shows(call, statement.start, statement.end):
                offer = sentence(scene, statement)
                offer.score, offer.needs = _UNRESOLVED["refused"] * scene.freshness(call.seq), [asked]
                yield offer

    def _line(self, call: Source, worth: float, needs: list[Offer], times: int = 1) -> Offer:
        offer = line_for(self._scene, call, call.derived(_briefly) + f" ×{times}" * (times > 1))
        offer.score, offer.needs = worth * self._scene.freshness(call.seq), needs
        return offer


def _is_made_good(call: Source, again: Source | None) -> bool:
    # After a timeout, a second try that worked may have done it twice.
    is_settled = ending_of(call).status in ("succeeded", "unknown")
    return again is not None and ending_of(again).status == "succeeded" and not is_settled


def line_for(scene: Scene, call: Source, called: str) -> Offer:
    """`called` is how the call itself is written."""
    is_plain = (
        ending_of(call).status == "succeeded" and call in scene.archive.files.used_by and not action_of(call).shell
    )
    outcome = "ok" if is_plain else verdict(scene.archive, call)
    # The handle leads to what the line leaves out.
    is_whole = may_change(call) if is_plain else call.kind == "result" and _says_all(outcome, call)
    text = f"{called} → {outcome}"
    block = partial(Block, "action", text, "" if is_whole else call.handle, span=Span(call.seq, call.part, 0, 0))
    return Offer(block, scene.count(text) + (2 if is_whole else LABEL_TOKENS) + _COUNT_TOKENS, 0.0)


def _says_all(outcome: str, result: Source) -> bool:
    return (output := short_output(result)) is not None and output in outcome


def in_full(call: Source) -> str:
    return call_in_full(call, _CALL_CHARS)


def _briefly(call: Source) -> str:
    """A call with the last parts of each long path. The working set has the whole paths of what is in use."""
    text = call.derived(in_full)
    return _LONG_PATH.sub(r"…\1", text) if action_of(call).is_on_workspace else text
