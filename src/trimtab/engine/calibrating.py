"""Learning from what a provider says: its own count of a request, or that the request was too big."""

from dataclasses import replace

from trimtab.intake.counting import Calibration
from trimtab.messages import Json, Outcome, Overflow
from trimtab.wire.server_side import adds_input, clears_input

# No tokenizer counts this far below ours, so a lower figure means that the server cut the prompt.
_SMALLEST_BELIEVED = 0.55
# Below these, in tokens, a refusal or a stated limit is more likely about something other than the window.
_SMALLEST_LASTING_CEILING = 2000
_SMALLEST_WINDOW = 256
# What a retry keeps when the refusal gave no figures: enough less to cover a tokenizer's error.
_BLIND_CUT = 0.8
# A smaller overcount is not worth a write to the store.
_WORTH_STORING = 0.01


def after_usage(
    known: Calibration, ours: int, guessed: int, window: int, request: Json, outcome: Outcome
) -> tuple[Calibration, str | None]:
    """The new calibration, and a warning. `guessed` is the part of `ours` that is an allowance, not a count."""
    theirs = outcome.input_tokens
    if not theirs or not _plausible(ours, theirs) or theirs > max(window, known.theirs(ours) * 1.5):
        return known, None
    # What a server adds or clears on its own says nothing about the size of what was sent.
    if adds_input(request) if theirs > known.theirs(ours) else clears_input(request):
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


def _plausible(ours: int, theirs: int) -> bool:
    return 0 < theirs <= ours * 2.5 + 3000


def after_overflow(
    known: Calibration, ours: int, media_bytes: int, max_tokens: int | None, overflow: Overflow
) -> tuple[Calibration, Calibration]:
    """What holds from now on, and what makes a retry of this very request strictly smaller."""
    if overflow.of_bytes and media_bytes:
        known = replace(known, max_bytes=int(media_bytes * _BLIND_CUT))
        return known, known
    if overflow.limit and overflow.limit < _SMALLEST_WINDOW:
        overflow = replace(overflow, limit=None)
    known = replace(known, window=overflow.limit or known.window)
    if overflow.input_tokens:
        corrected = known.observing(ours, overflow.input_tokens)
        # Such a count is of something else, like pages that the server fetched. If kept, it would refuse every call.
        if not _plausible(ours, overflow.input_tokens) or corrected.offset * 2 > (
            known.window or overflow.input_tokens
        ):
            return known, replace(corrected, ceiling=ours - 1)
        known = corrected
    if overflow.limit and max_tokens and known.theirs(ours) < overflow.limit < known.theirs(ours) + max_tokens:
        # The input alone fits, and may have nothing to cut. The new window shrinks either it or max_tokens.
        return known, known
    retry = replace(known, ceiling=ours - 1 if overflow.limit and overflow.input_tokens else int(ours * _BLIND_CUT))
    # A refusal of a small request says more about its max_tokens than about the window.
    explained = overflow.limit and (overflow.input_tokens or known.theirs(ours) > overflow.limit)
    return known if explained or ours < _SMALLEST_LASTING_CEILING else retry, retry
