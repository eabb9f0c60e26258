"""Printing conversation text, which must never drive the terminal."""

import re
from collections.abc import Sequence

import typer
from rich.cells import cell_len

from trimtab.jsonio import mend

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """With control characters spelt out, except for tabs and line breaks."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], mend(text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """With one space in place of each run of white space and control characters."""
    return " ".join(_CONTROL.sub(" ", mend(text)).split())


def say(text: str = "", colour: str | None = None) -> None:
    typer.secho(escaped(text), fg=colour)


def table(heads: Sequence[str], rows: Sequence[Sequence[str | int | None]]) -> None:
    """Numbers stand to the right. Rich's tables take seconds over thousands of rows."""
    texts = [[f"{c:,}" if isinstance(c, int) else " ".join((c or "").split()) for c in row] for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [any(isinstance(row[at], int) for row in rows) for at in range(len(heads))]
    for row in texts:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        cells = (gap + text if right else text + gap for text, gap, right in zip(row, gaps, numeric, strict=True))
        say("  ".join(cells).rstrip())
