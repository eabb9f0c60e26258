"""How much room a request has, and when it must be compacted."""

from trimtab.errors import BudgetError
from trimtab.intake.counting import Calibration
from trimtab.policy import Caps
from trimtab.values import value_class

# Without a max_tokens, the reply gets 40,000 tokens of a 128,000 window, but not most of what a long prompt leaves.
_OUTPUT_SHARE = 40 / 128
_MOST_OF_FREE = 0.4
# Clients send the model's largest max_tokens out of habit. It may not take more room than the history has.
_MOST_FOR_MAX_TOKENS = 0.5
# A max_tokens that is not reserved whole is lowered before an undercount of this much could overflow the window.
_COUNT_ERROR = 0.1
# With the usual watermark, a compaction that could free little is followed by about 40% of the remaining room.
_GROWTH_ABOVE_FLOOR = 0.6
# How far the history has grown from the last compaction towards the next, when that one counts as near.
_NEAR = 0.75


@value_class()
class Limits:
    """What the user and the model set, in the provider's tokens."""

    window: int
    input_limit: int
    output_reserve: int | None
    watermark: float


@value_class()
class Budget:
    """`window` and `reserve` are in the provider's tokens, and the rest in ours."""

    window: int
    reserve: int
    """The least that the reply gets."""
    max_tokens: int | None
    limit: int
    """The most that the whole input may take."""
    watermark: float
    fixed: dict[str, int]
    """The parts that are not history: the system prompt and the tool schemas."""
    room: int
    """The most that the history may take."""
    usual_trigger: int
    """The size of history at which the input reaches the watermark."""

    def trigger(self, floor: int = 0) -> int:
        """The size of history that starts a compaction.

        Where the fixed parts, or what the last compaction had to keep (`floor`), come near the watermark, it moves
        towards the limit. Otherwise every call would compact and free nothing.
        """
        raised = int(floor + (self.room - floor) * self.watermark * _GROWTH_ABOVE_FLOOR)
        return min(self.room, max(self.usual_trigger, raised))

    def is_near_trigger(self, tokens: int, floor: int) -> bool:
        return tokens >= floor + (self.trigger(floor) - floor) * _NEAR

    def output_beside(self, input_tokens: int) -> int:
        """The room for the reply: the request's own `max_tokens` for as long as that fits, and then the reserve."""
        if self.max_tokens and input_tokens * (1 + _COUNT_ERROR) + self.max_tokens <= self.window:
            return self.max_tokens
        return self.reserve

    def error(self, parts: dict[str, int]) -> BudgetError:
        what = f"the input limit (a window of {self.window:,} less {self.reserve:,} for output)"
        return BudgetError(self.limit, self.fixed | parts, what)


def budget_for(
    limits: Limits, calibration: Calibration, fixed: dict[str, int], max_tokens: int | None, caps: Caps
) -> Budget:
    """No reserve grows as fast as the window, so a larger window never gives less room."""
    if caps.system is not None and sum(fixed.values()) > caps.system:
        raise BudgetError(caps.system, fixed, "the system zone's cap")
    window = min(limits.window, calibration.window or limits.window)
    free = max(window - calibration.theirs(sum(fixed.values())), 0)
    if max_tokens is not None:
        reserve = min(max_tokens, max(int(free * _MOST_FOR_MAX_TOKENS), limits.output_reserve or 1))
    elif limits.output_reserve is not None:
        reserve = limits.output_reserve
    else:
        reserve = int(min(window * _OUTPUT_SHARE, free * _MOST_OF_FREE))
    limit = max(calibration.ours(min(window - reserve, limits.input_limit)), 0)
    limit = min(limit, calibration.ceiling or limit)
    mark, taken = calibration.ours(int(window * limits.watermark)), sum(fixed.values())
    return Budget(window, reserve, max_tokens, limit, limits.watermark, fixed, limit - taken, mark - taken)
