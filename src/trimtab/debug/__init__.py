"""See what the model saw, and why. Everything here reads the log; only `rollback` adds to it."""

from trimtab.debug.bisection import Bisection, bisect
from trimtab.debug.changes import Diff, diff
from trimtab.debug.dataflow import Flow, flow
from trimtab.debug.debugger import ConversationSummary, Debugger
from trimtab.debug.judges import CommandJudge, ModelJudge
from trimtab.debug.originals import Original, originals
from trimtab.debug.review import Flag, flags, halve, rules
from trimtab.debug.rewind import Rollback, rollback
from trimtab.debug.shown import Shown
from trimtab.debug.timeline import CallSummary
from trimtab.debug.tracing import Why, why
from trimtab.debug.version import Version

__all__ = [
    "Bisection",
    "CallSummary",
    "CommandJudge",
    "ConversationSummary",
    "Debugger",
    "Diff",
    "Flag",
    "Flow",
    "ModelJudge",
    "Original",
    "Rollback",
    "Shown",
    "Version",
    "Why",
    "bisect",
    "diff",
    "flags",
    "flow",
    "halve",
    "originals",
    "rollback",
    "rules",
    "why",
]
