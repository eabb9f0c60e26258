"""The commands that read the log: show, diff, why, bisect, rollback, flow and ui."""

import typer

from trimtab.cli.debug import bisecting, reading, showing, ui

app = typer.Typer()
for command in (showing.show, reading.diff, reading.why, bisecting.bisect, reading.rollback, reading.flow, ui.ui):
    app.command(rich_help_panel="Debug")(command)
