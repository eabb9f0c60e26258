"""How much room a request has, and when it must be compacted."""

from dataclasses import dataclass

from trimtab.errors import BudgetError
from trimtab.intake.counting import Calibration
from trimtab.policy import Caps

OUTPUT_SHARE = 40 / 128
_MOST_OF_FREE = 0.4


@dataclass(frozen=True, slots=True)
class Limits:
    """What the user and the model set, in the provider's tokens."""

    window: int
    input_limit: int
    output_reserve: int | None
    watermark: float


@dataclass(frozen=True, slots=True)
class Budget:
    """`window` and `reserve` are in the provider's tokens, and the rest in ours."""

    window: int
    reserve: int
    lowered: bool
    """The request's max_tokens left no room for input, and `reserve` replaces it."""
    limit: int
    """The most that the whole input may take."""
    watermark: float
    mark: int
    fixed: dict[str, int]
    """The parts that are not history: the system prompt and the tool schemas."""

    @property
    def room(self) -> int:
        """The most that the history may take."""
        return self.limit - sum(self.fixed.values())

    def trigger(self, floor: int = 0) -> int:
        """The size of history that starts a compaction.

        Where the fixed parts, or what the last compaction had to keep (`floor`), come near the watermark, it moves
        towards the limit. Otherwise every call would compact and free nothing.
        """
        usual = self.mark - sum(self.fixed.values())
        return min(self.room, max(usual, int(floor + (self.room - floor) * self.watermark * 0.6)))

    def error(self, parts: dict[str, int]) -> BudgetError:
        what = f"the input limit (a window of {self.window:,} less {self.reserve:,} for output)"
        return BudgetError(self.limit, self.fixed | parts, what)


def budget_for(
    limits: Limits, calibration: Calibration, fixed: dict[str, int], max_tokens: int | None, wanted: int, caps: Caps
) -> Budget:
    """`wanted` is the size of the history if nothing were cut."""
    if caps.system is not None and sum(fixed.values()) > caps.system:
        raise BudgetError(caps.system, fixed, "the system zone's cap")
    window = min(limits.window, calibration.window or limits.window)
    free = max(window - calibration.theirs(sum(fixed.values())), 0)
    lowered = False
    if max_tokens is not None:
        reserve = max_tokens
        if free and free - reserve < min(free // 4, calibration.theirs(wanted)):
            reserve, lowered = max(free // 2, 1), True
    elif limits.output_reserve is not None:
        reserve = limits.output_reserve
    else:
        reserve = int(min(window * OUTPUT_SHARE, free * _MOST_OF_FREE))
    limit = calibration.ours(min(window - reserve, limits.input_limit))
    limit = min(limit, calibration.ceiling or limit)
    mark = calibration.ours(int(window * limits.watermark))
    return Budget(window, reserve, lowered, limit, limits.watermark, mark, fixed)
