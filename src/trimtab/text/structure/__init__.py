"""The structure of a text: its functions, blocks, rows and fields, and what each of them belongs to."""

from trimtab.text.structure.brackets import Field, fields
from trimtab.text.structure.cutting import Unit, units
from trimtab.text.structure.layout import Header, cell_count, header_of
from trimtab.text.structure.nesting import Nesting, is_markup

__all__ = ["Field", "Header", "Nesting", "Unit", "cell_count", "fields", "header_of", "is_markup", "units"]
