"""What goes into a call besides its messages, and what comes out."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from trimtab.blocks import Document
from trimtab.engine.report import Report
from trimtab.engine.same_model import SummaryJob
from trimtab.intake.counting import Calibration
from trimtab.messages import Json
from trimtab.store.log import ConversationRow
from trimtab.values import value_class
from trimtab.window.budget import Limits
from trimtab.window.view import Entry


@value_class()
class CallSpec:
    """What a call asks for, besides its messages."""

    limits: Limits
    model: str | None
    max_tokens: int | None
    documents: Sequence[Document] = ()
    demand: str = ""
    """A reason to compact now. The result is logged, but is not taken to have been sent."""
    preview: bool = False
    observed: bool = False
    """The caller will send its own request, and only wants the log to show what would have changed."""
    served: int = 0
    delegated: bool = False
    loop: asyncio.AbstractEventLoop | None = None


class FinishedCall(NamedTuple):
    body: Json
    report: Report
    row: ConversationRow | None = None
    opening: bool = False
    tip: str = ""
    ours: int = 0
    """The size of the input in our own count."""
    calibration: Calibration = Calibration()
    entries: Sequence[Entry] = ()
    max_tokens: int | None = None
    root: int = 0
    """The first call on its branch."""
    summary_job: SummaryJob | None = None
    remember_reply: Callable[[str], object] | None = None
