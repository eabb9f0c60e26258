"""The ledger's lines for calls. A call and its outcome are one line, so neither is ever shown without the other."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial

from trimtab.blocks import Block, Offer, Span
from trimtab.history.actions import action_of
from trimtab.history.files import File
from trimtab.history.outcomes import ending_of, may_change
from trimtab.history.plans import is_planning
from trimtab.history.transcript import Source
from trimtab.history.turns import Turn, calls_of, is_report
from trimtab.window.offers.labels import SHORT_OUTPUT_CHARS, call_in_full, call_label, output_of, verdict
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
CALL_CHARS = 280
_LONG_PATH = re.compile(r"(?<![\w:/])(?:/[\w.@-]+){3,}?((?:/[\w.@-]+){2})(?![\w./@-])")
_EFFECTS_TOGETHER = 6
_COUNT_TOKENS = 2
"""Now and then a count of omitted steps goes before a line."""


class Actions:
    """It is given the turns newest first, and so knows of each call what came of it later."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._archive = scene, scene.archive
        self._latest: dict[Hashable, tuple[Source, Offer | None]] = {}

    def offers(self, turn: Turn, context: list[Offer], is_far: bool) -> Iterator[Offer]:
        """`context` is the turn's request and reply. From far back, only calls that act on the world are offered."""
        scene = self._scene
        calls = [call for record in turn.records for call in calls_of(record, scene.transcript)]
        if is_far and not (calls := [call for call in calls if call.derived(_always_matters)]):
            return
        edits = Counter(files for call in calls if (files := self._edited(call)))
        effects: list[Offer] = []
        for call in reversed(calls):
            status, files = ending_of(call).status, self._edited(call)
            acts, is_grave = is_effect(call), _is_grave(call)
            if (
                (scene.is_summarised(call.seq) and not call.derived(_always_matters))
                or call in self._archive.lessons.by_source
                or is_planning(call)
            ):
                continue
            same = (call.tool, (call.asked_by or call).original)
            again, its_line = self._latest.get(same, (None, None))
            line = None
            if call.seq in scene.in_view:
                edits[files] -= bool(files)
            elif is_grave or (acts and status != "succeeded"):
                line = self._unresolved(call, again, its_line)
            elif call.seq < self._archive.hidden_before:
                pass
            elif files:
                # One line for a turn's edits of a file, in the place of the last. The working set has the text.
                line = self._line(call, _EDIT, context, edits.pop(files)) if files in edits else None
            elif acts:
                # A cancellation must not be shown without the booking that followed it.
                line = self._line(call, _EFFECT, effects[-_EFFECTS_TOGETHER:])
            elif is_report(call):
                yield from self._report(call, context)
            else:
                line = self._routine(call, context, again, its_line)
            self._latest.setdefault(same, (call, line))
            if line:
                effects += [line] if acts else []
                yield line
            if call.seq not in scene.whole and not is_far:
                yield from self._answers(call, line, context)

    def _edited(self, call: Source) -> tuple[File, ...]:
        """The files that a call changed, if it did nothing else."""
        action = action_of(call)
        if not (action.uses and may_change(call) and action.parts == 1 and ending_of(call).status == "succeeded"):
            return ()
        is_edit = all(use.verb in ("write", "edit") for use in action.uses)
        return tuple(self._archive.files.used_by.get(call, ())) if is_edit and not action.shell else ()

    def _unresolved(self, call: Source, again: Source | None, its_line: Offer | None) -> Offer:
        status = ending_of(call).status
        # After a timeout, a second try that worked may have done it twice.
        made_good = again and ending_of(again).status == "succeeded" and status != "unknown"
        worth = _EDIT if made_good else _UNRESOLVED[status]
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
        return call in self._archive.freshness.fates or (call.declared.read_only and not ending_of(call).went_wrong)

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
        said = [s for s in self._archive.rules.said_in(call.seq) if s.source is call]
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


def is_effect(call: Source) -> bool:
    """Whether it may have acted on the world beyond the agent's own files and shell."""
    return may_change(call) and not (action_of(call).is_on_workspace or is_report(call))


def _is_grave(call: Source) -> bool:
    return ending_of(call).status in ("unknown", "refused") and may_change(call)


def _always_matters(call: Source) -> bool:
    return is_effect(call) or _is_grave(call)


def line_for(scene: Scene, call: Source, called: str) -> Offer:
    """`called` is how the call itself is written."""
    is_plain = (
        ending_of(call).status == "succeeded" and call in scene.archive.files.used_by and not action_of(call).shell
    )
    outcome = "ok" if is_plain else verdict(scene.archive, call)
    # The handle leads to what the line leaves out.
    is_whole = may_change(call) if is_plain else call.kind == "result" and output_of(call) in outcome
    text = f"{called} → {outcome}"
    block = partial(Block, "action", text, "" if is_whole else call.handle, span=Span(call.seq, call.part, 0, 0))
    return Offer(block, scene.count(text) + (2 if is_whole else LABEL_TOKENS) + _COUNT_TOKENS, 0.0)


def _briefly(call: Source) -> str:
    """A call with the last parts of each long path. The working set has the whole paths of what is in use."""
    text = call_in_full(call, CALL_CHARS)
    return _LONG_PATH.sub(r"…\1", text) if action_of(call).is_on_workspace else text
