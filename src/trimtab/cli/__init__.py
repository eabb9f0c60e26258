"""The `trimtab` command. Each module imports what is heavy only when its command runs."""

import sys
from typing import Annotated

import typer

from trimtab import __version__
from trimtab.cli import debug, demo, evaluate, fit, forget, mcp, memory, run, serve
from trimtab.errors import TrimtabError

app = typer.Typer(
    help="Decide what each call to a model sees, lose nothing, and show why.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(fit.fit)
app.command(context_settings=run.SETTINGS)(run.run)
app.command()(serve.serve)
app.command()(forget.forget)
app.command()(mcp.mcp)
app.add_typer(debug.app)
app.add_typer(memory.app, name="memory")
app.add_typer(evaluate.app, name="eval")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"trimtab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Options that come before any command."""


def main() -> None:
    try:
        app()
    except TrimtabError as error:
        sys.exit(f"trimtab: {error}")
