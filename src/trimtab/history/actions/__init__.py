"""What a call asks for, read from its name and arguments alone: the files that it uses, and whether it only looks."""

from trimtab.history.actions.model import Action, FileUse, Replacement, Touch, plain_key, word_set
from trimtab.history.actions.scripts import command_in, files_written_by
from trimtab.history.actions.shell import within
from trimtab.history.actions.tools import essentials, is_verb, name_words, read_call
from trimtab.history.transcript import Source

__all__ = [
    "Action",
    "FileUse",
    "Replacement",
    "Touch",
    "action_of",
    "command_in",
    "essentials",
    "files_written_by",
    "is_verb",
    "name_words",
    "plain_key",
    "within",
    "word_set",
]


def action_of(source: Source) -> Action:
    """What a call does, given the call or its result."""
    return (source.asked_by or source).derived(_action)


def _action(call: Source) -> Action:
    return read_call(call.tool, call.arguments, call.original) if call.kind == "call" else Action()
