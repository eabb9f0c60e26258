"""Pure functions that make tool output smaller without saying anything false."""

from trimtab.intake.reducers.dense import densify
from trimtab.intake.reducers.description import describe
from trimtab.intake.reducers.excerpts import excerpt
from trimtab.intake.reducers.fields import select_fields
from trimtab.intake.reducers.pages import html_text
from trimtab.intake.reducers.restoring import restore

__all__ = ["densify", "describe", "excerpt", "html_text", "restore", "select_fields"]
