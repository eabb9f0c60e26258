"""What is in view, kept up to date so that a request which extends the last costs only its new messages."""

from collections import Counter
from collections.abc import Sequence

from trimtab.evaluation.cases import Need
from trimtab.evaluation.parts import Part, flat, shared_length
from trimtab.evaluation.truth import Wanted

RECENT_CALLS = 20
"""Text that was last said before these calls counts as old."""
NEAR_CHARS = 300
"""About a paragraph or a record: how close a need's subject must stand."""


class Visibility:
    def __init__(self) -> None:
        self.parts: Sequence[Part] = []
        self.words: set[str] = set()
        self.runs: set[int] = set()
        self.tokens = 0
        """`words`, `runs` and `tokens` leave out the system prompt and the tools, which no strategy chooses."""
        self.lost_rules: list[str] = []
        self.is_paired = True
        self._rules_checked = 0
        self._last_said: dict[int, int] = {}
        self._runs_by_call: Counter[int] = Counter()

    def hear(self, part: Part, call: int) -> None:
        """Record that this part arrived before that call, whether or not it comes into view."""
        runs = part.marks[1]
        repeated = runs & self.runs
        self._runs_by_call.subtract(map(self._last_said.__getitem__, repeated))
        self._runs_by_call[call] += len(repeated)
        self._last_said.update(dict.fromkeys(runs, call))

    def look(self, parts: Sequence[Part], call: int, rules: Sequence[str]) -> None:
        """Take these parts as the view of that call."""
        start = len(self.parts)
        if shared_length(self.parts, parts) < start:
            self.words, self.runs, self._runs_by_call = set(), set(), Counter()
            self.lost_rules, self._rules_checked, self.tokens, start = [], 0, 0, 0
        self.is_paired = _is_paired(parts[start:] if self.is_paired else parts)
        self.parts, added = parts, parts[start:]
        spoken = [part for part in added if part.message.role != "system"]
        self.words.update(*(part.marks[0] for part in spoken))
        new = set[int]().union(*(part.marks[1] for part in spoken)) - self.runs
        # What the history never said is the strategy's own wording, and dates from now.
        self._last_said.update(dict.fromkeys(new.difference(self._last_said), call))
        self._runs_by_call.update(map(self._last_said.__getitem__, new))
        self.runs |= new
        self.tokens += sum(part.tokens for part in spoken)
        if self.lost_rules:
            text = "\n".join(part.text for part in added)
            self.lost_rules = [rule for rule in self.lost_rules if rule not in text]
        self.lost_rules += [rule for rule in rules[self._rules_checked :] if not self.shows(rule)]
        self._rules_checked = len(rules)

    def shows(self, flat_text: str) -> bool:
        return any(flat_text in part.text for part in reversed(self.parts))

    def has(self, wanted: Wanted) -> bool:
        return wanted.marks <= self.runs or wanted.marks <= self.words

    def meets(self, need: Need) -> bool:
        text, subject = flat(need.text), flat(need.subject)
        if not subject:
            return self.shows(text)
        view, at = " ".join(part.text for part in self.parts), -1
        while (at := view.find(text, at + 1)) >= 0:
            if subject in view[max(at - NEAR_CHARS, 0) : at + len(text) + NEAR_CHARS]:
                return True
        return False

    def old_share(self, call: int) -> float | None:
        recent = sum(self._runs_by_call[call - back] for back in range(RECENT_CALLS))
        return 1 - recent / len(self.runs) if self.runs else None


def _is_paired(parts: Sequence[Part]) -> bool:
    """Whether each call is followed by its result, and each result follows its call."""
    waiting: list[str] = []
    previous = ""
    for part in parts:
        message = part.message
        if waiting and message.role != "tool" and not message.role == previous == "assistant":
            return False
        for result in message.results:
            if result.call_id not in waiting:
                return False
            waiting.remove(result.call_id)
        waiting += [call.id for call in message.calls]
        previous = message.role
    return not waiting
