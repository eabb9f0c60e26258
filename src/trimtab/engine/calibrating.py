"""Learning from what a provider says: its own count of a request, or that the request was too big."""

from dataclasses import replace

from trimtab.intake.counting import Calibration
from trimtab.messages import Outcome, Overflow

_SMALLEST_BELIEVED = 0.55
_SMALLEST_LASTING_CEILING = 2000
_BLIND_CUT = 0.8
_WORTH_STORING = 0.01


def after_usage(
    known: Calibration, ours: int, guessed: int, window: int, outcome: Outcome
) -> tuple[Calibration, str | None]:
    """The new calibration, and a warning. `guessed` is the part of `ours` that is an allowance, not a count."""
    theirs = outcome.input_tokens
    if not theirs or theirs < 0 or theirs > ours * 2.5 + 3000 or theirs > max(window, known.theirs(ours) * 1.5):
        return known, None
    if theirs < (ours - guessed) * _SMALLEST_BELIEVED:
        warning = (
            f"The server counted {theirs:,} input tokens where about {ours:,} were sent. "
            "It has probably cut the prompt without saying so: raise its context size, or lower the window."
        )
        return known, warning if ours - guessed > 500 else None
    if abs(theirs - known.theirs(ours)) <= theirs * _WORTH_STORING and theirs <= known.theirs(ours):
        return known, None
    return known.observing(ours, theirs), None


def after_overflow(
    known: Calibration, ours: int, media_bytes: int, overflow: Overflow
) -> tuple[Calibration, Calibration]:
    """What holds from now on, and what makes a retry of this very request strictly smaller."""
    if overflow.of_bytes and media_bytes:
        known = replace(known, max_bytes=int(media_bytes * _BLIND_CUT))
        return known, known
    if overflow.input_tokens:
        known = known.observing(ours, overflow.input_tokens)
    known = replace(known, window=overflow.limit or known.window)
    retry = replace(known, ceiling=ours - 1 if overflow.limit and overflow.input_tokens else int(ours * _BLIND_CUT))
    # A refusal of a small request says more about its max_tokens than about the window.
    explained = overflow.limit and (overflow.input_tokens or known.theirs(ours) > overflow.limit)
    return known if explained or ours < _SMALLEST_LASTING_CEILING else retry, retry
