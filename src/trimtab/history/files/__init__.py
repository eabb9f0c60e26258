"""Which files the agent has used, and the text of each as last known."""

from typing import Any

from trimtab.history.actions import FileUse, read_call
from trimtab.history.files.file import File, Loss, Shown
from trimtab.history.files.listings import Line
from trimtab.history.files.tracker import Files

__all__ = ["File", "Files", "Line", "Loss", "Shown"]


def file_use(tool: str, arguments: dict[str, Any]) -> FileUse | None:
    return next(iter(read_call(tool, arguments, "").uses), None)


def is_exact_output(tool: str, arguments: dict[str, Any]) -> bool:
    """Whether a tool returns the text of a file or the output of a shell."""
    action = read_call(tool, arguments, "")
    return action.shell or bool(action.uses)
