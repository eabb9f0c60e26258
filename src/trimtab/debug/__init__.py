"""See what the model saw, and why. Everything here reads the log; only `rollback` adds to it."""

from trimtab.debug.bisecting import Bisection, bisect
from trimtab.debug.blocks import Shown
from trimtab.debug.branching import Rollback, rollback
from trimtab.debug.comparing import Diff, diff
from trimtab.debug.dataflow import Flow, flow
from trimtab.debug.debugger import ConversationSummary, Debugger
from trimtab.debug.judges import CommandJudge, ModelJudge
from trimtab.debug.review import Flag, flags, halve, rules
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
    "Rollback",
    "Shown",
    "Version",
    "Why",
    "bisect",
    "diff",
    "flags",
    "flow",
    "halve",
    "rollback",
    "rules",
    "why",
]
