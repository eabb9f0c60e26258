"""How a call ended, and whether it may have changed anything. Structure is read first, and wording last."""

from trimtab.history.actions import action_of
from trimtab.history.outcomes.frames import Frame, frame_of
from trimtab.history.outcomes.model import Ending, Status
from trimtab.history.outcomes.reading import printed_in, read_ending
from trimtab.history.outcomes.slips import Slip, slip_in
from trimtab.history.transcript import Source

__all__ = ["Ending", "Frame", "Slip", "Status", "ending_of", "frame_of", "may_change", "printed_in", "slip_in"]


def ending_of(source: Source) -> Ending:
    """How the call that this result answers ended. Given a call that has no result, nobody knows."""
    return source.derived(read_ending) if source.kind == "result" else Ending("unknown")


def may_change(source: Source) -> bool:
    """Whether a call, or the call that a result answers, may have changed anything. True where unsure."""
    return not (source.declared.read_only or action_of(source).only_looks)
