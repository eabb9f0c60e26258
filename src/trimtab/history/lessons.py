"""Bad calls that the agent went on to correct, each as the one line worth keeping."""

from difflib import SequenceMatcher
from typing import NamedTuple

from trimtab.history.actions import name_words
from trimtab.history.outcomes import ending_of, may_change, slip_in
from trimtab.history.transcript import Reader, Source, Transcript
from trimtab.history.turns import result_of
from trimtab.jsonio import compact, mend
from trimtab.text.passages import clip
from trimtab.text.terms import is_chinese, term_set

_STEPS_TO_CORRECT = 6  # Room to look up the right call first.
_ALIKE_NAMES = 0.7  # About one letter in four differs, as in a misspelling.
_NO_SUCH_TOOL = "`{}` does not exist; `{}` worked", "`{}` 不存在；改用 `{}` 后成功"
_NO_SUCH_TOOL_AT_ALL = "`{}` does not exist", "`{}` 不存在"
_WRONG_ARGUMENTS = "`{}` rejected its arguments ({}); it worked with {}", "`{}` 的参数有误（{}）；改为 {} 后成功"


class Lesson(NamedTuple):
    failed: Source
    corrected: Source
    text: str


class Lessons(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._open: list[Source] = []
        self.by_source: dict[Source, Lesson] = {}
        """Each lesson under its bad call and under that call's result."""

    def catch_up(self) -> None:
        if not self._transcript.policy.lifetimes.fold_errors:
            return
        for record in self._transcript.records[self._read :]:
            for result in record.results:
                status = ending_of(result).status if result.asked_by else None
                if status in ("succeeded", "pending"):
                    self._correct(result, record.step_number)
                elif status == "failed" and slip_in(result):
                    self._open.append(result)
        self._read = len(self._transcript)

    def _correct(self, success: Source, step: int) -> None:
        transcript = self._transcript
        for failed in list(self._open):
            age, turn = step - transcript[failed.seq].step_number, transcript[failed.seq].turn
            chinese = bool(turn) and is_chinese(transcript[transcript.requests[turn - 1]].message.text[:300])
            in_reach = 0 < age <= _STEPS_TO_CORRECT
            correction = _lesson(failed, success, chinese) if in_reach else None
            # Nothing ties this success to the mistake, so it is not named, and a surer correction may yet follow.
            moved_on = in_reach and failed not in self.by_source and _may_stand_in(failed, success)
            text = correction or (_NO_SUCH_TOOL_AT_ALL[chinese].format(failed.tool) if moved_on else None)
            if text and failed.asked_by:
                asking = transcript[failed.asked_by.seq]
                # The words that announce a lone bad call would teach it just as well.
                mistake = asking.sources if len(asking.message.calls) == 1 else [failed.asked_by]
                self.by_source |= dict.fromkeys([failed, *mistake], Lesson(failed, success, text))
            if correction or age > _STEPS_TO_CORRECT:
                self._open.remove(failed)


def may_be_mistake(source: Source, transcript: Transcript) -> bool:
    """False for most texts, and it tells so without reading the rest of the conversation."""
    if source.kind == "result":
        return ending_of(source).status == "failed"
    if not transcript[source.seq].message.calls:
        return False
    results = (result_of(transcript, call) for call in transcript[source.seq].sources if call.kind == "call")
    return any(result is None or may_be_mistake(result, transcript) for result in results)


def _may_stand_in(failed: Source, success: Source) -> bool:
    """Whether another tool did the kind of thing that a missing one was wanted for. A look-up is no booking."""
    return slip_in(failed) == "tool" and failed.tool != success.tool and may_change(failed) == may_change(success)


def _lesson(failed: Source, success: Source, chinese: bool) -> str | None:
    tried, worked = failed.arguments, success.arguments
    same_values = {compact(value) for value in tried.values()} & {compact(value) for value in worked.values()}
    if slip_in(failed) == "tool":
        wrong, right = (term_set(" ".join(name_words(source.tool))) for source in (failed, success))
        alike = bool(wrong & right) or SequenceMatcher(None, failed.tool, success.tool).ratio() > _ALIKE_NAMES
        carried = len(same_values) * 2 >= len(tried) if tried else not worked
        renamed = alike and (carried or wrong <= right or _may_stand_in(failed, success))
        if failed.tool != success.tool and (renamed or 0 < len(tried) <= len(same_values)):
            return _NO_SUCH_TOOL[chinese].format(failed.tool, success.tool)
        return None
    changed = {key: value for key, value in worked.items() if key not in tried or tried[key] != value}
    # With several values changed and none carried over, it is a call about something else.
    if failed.tool != success.tool or tried == worked or (len(tried) > 1 and not same_values):
        return None
    fix = clip(mend(compact(changed or worked)), 120)
    return _WRONG_ARGUMENTS[chinese].format(failed.tool, clip(failed.original, 90), fix)
