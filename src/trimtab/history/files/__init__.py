"""Which files the agent has used, and the text of each as last known."""

from trimtab.history.files.file import File, LiveSpan, Loss
from trimtab.history.files.listings import Line
from trimtab.history.files.tracker import Files, name_read_by

__all__ = ["File", "Files", "Line", "LiveSpan", "Loss", "name_read_by"]
