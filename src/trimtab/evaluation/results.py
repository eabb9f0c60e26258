"""What every evaluation returns, and its report: tables and charts that the terminal and the page both show."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

from trimtab.evaluation.plots import Bars, Intervals, Lines
from trimtab.intake.files import write_text
from trimtab.messages import Json

_MOST_ROWS = 500
"""Keeps the page light. The JSON output has every row."""
_LOADS_NOTHING = "default-src 'none'; style-src 'unsafe-inline'"


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: Sequence[str] = ()
    """The columns, besides the first, that hold words and not figures."""
    brief: int = 15
    """The rows that a terminal shows."""

    def is_figure(self, column: int) -> bool:
        return column > 0 and self.columns[column] not in self.prose


class Report(NamedTuple):
    title: str
    notes: Sequence[str]
    tables: Sequence[Table]
    charts: Sequence[Lines | Bars | Intervals]
    charts_title: str


class Result(ABC):
    @property
    @abstractmethod
    def failures(self) -> list[str]:
        """Why a CI job should fail, a sentence each."""

    @abstractmethod
    def details(self) -> Json: ...

    @abstractmethod
    def report(self) -> Report: ...

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> Json:
        return {"passed": self.passed, "failures": self.failures, **self.details()}

    def to_html(self) -> str:
        """One page that loads nothing and runs no script."""
        report, failures = self.report(), self.failures
        first, *others = [_table(table) for table in report.tables if table.rows]
        figures = "".join(f"<figure>{svg}</figure>" for chart in report.charts if (svg := chart.svg()))
        verdict = '<b class="verdict failed">Failed</b>' if failures else '<b class="verdict">Passed</b>'
        return "\n".join(
            [
                '<!doctype html><html lang="en"><meta charset="utf-8">',
                f'<meta http-equiv="Content-Security-Policy" content="{_LOADS_NOTHING}">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f"<title>{escape(report.title)}</title>",
                f"<style>{files(__package__).joinpath('report.css').read_text('utf-8')}</style>",
                f"<h1>{escape(report.title)} {verdict}</h1>",
                f'<p class="note">{escape(" ".join(report.notes))}</p>',
                _table(Table("Why it failed", ["Reason"], [[line] for line in failures])) if failures else "",
                first,
                f'<h2>{escape(report.charts_title)}</h2><div class="charts">{figures}</div>' if figures else "",
                *others,
                "</html>",
            ]
        )

    def save_html(self, path: str | os.PathLike[str]) -> None:
        write_text(path, self.to_html())


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        opening = (f'<{tag} class="figure">' if table.is_figure(at) else f"<{tag}>" for at in range(len(cells)))
        return "<tr>" + "".join(f"{start}{escape(cell)}</{tag}>" for start, cell in zip(opening, cells, strict=True))

    rows = "".join(row(cells, "td") for cells in table.rows[:_MOST_ROWS])
    left = len(table.rows) - _MOST_ROWS
    more = f'<p class="note">{left:,} more rows are in the JSON output.</p>' if left > 0 else ""
    grid = f'<div class="scroll"><table>{row(table.columns, "th")}{rows}</table></div>'
    return f"<h2>{escape(table.title)}</h2>{grid}{more}"
