"""Learning from what a provider says: its own count of a request, or that the request was too big."""

import re
from dataclasses import replace

from trimtab.intake.counting import Calibration
from trimtab.messages import Json, Outcome, Overflow
from trimtab.wire.base import field, listed

_SMALLEST_BELIEVED = 0.55
_SMALLEST_LASTING_CEILING = 2000
_SMALLEST_WINDOW = 256
_BLIND_CUT = 0.8
_WORTH_STORING = 0.01
_CLIENT_TOOL = re.compile(
    r"function|custom|namespace|(?:local_)?shell|apply_patch|(?:bash|text_editor|memory|computer).*"
)
_SERVER_TOOL_FIELDS = ("mcp_servers", "web_search_options", "search_parameters", "enable_search", "plugins")
_SEARCHING_MODEL = re.compile(r"search|sonar|:online")


def after_usage(
    known: Calibration, ours: int, guessed: int, window: int, request: Json, outcome: Outcome
) -> tuple[Calibration, str | None]:
    """The new calibration, and a warning. `guessed` is the part of `ours` that is an allowance, not a count."""
    theirs = outcome.input_tokens
    if not theirs or not _plausible(ours, theirs) or theirs > max(window, known.theirs(ours) * 1.5):
        return known, None
    # What a server adds or clears on its own says nothing about the size of what was sent.
    if _uses_server_tools(request) if theirs > known.theirs(ours) else request.get("context_management"):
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


def _uses_server_tools(request: Json) -> bool:
    """Their usage includes what they fetched, and is often summed over several passes of the model."""
    kinds = (str(field(tool, "type") or "custom") for tool in listed(request, "tools"))
    return (
        not all(map(_CLIENT_TOOL.fullmatch, kinds))
        or any(request.get(key) not in (None, False, []) for key in _SERVER_TOOL_FIELDS)
        or bool(_SEARCHING_MODEL.search(str(request.get("model"))))
    )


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
