"""The commands that read the log: show, diff, why, bisect, rollback, flow and ui."""

import typer

from trimtab.cli.debug import bisect, commands, show, ui
from trimtab.cli.options import with_option_groups

app = typer.Typer()
for command in (show.show, commands.diff, commands.why, bisect.bisect, commands.rollback, commands.flow, ui.ui):
    app.command(rich_help_panel="Debug")(with_option_groups(command))
