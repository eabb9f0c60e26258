"""The `trimtab` command. Each module imports what is heavy only when its command runs."""

import sys

import typer

from trimtab.cli import debug, demo, evaluate, fit, forget, mcp, memory, serve
from trimtab.errors import TrimtabError

app = typer.Typer(
    help="Decide what each call to a model sees, lose nothing, and show why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(fit.fit)
app.command()(serve.serve)
app.command()(forget.forget)
app.command()(mcp.mcp)
app.add_typer(debug.app)
app.add_typer(memory.app, name="memory")
app.add_typer(evaluate.app, name="eval")


def main() -> None:
    try:
        app()
    except TrimtabError as error:
        sys.exit(f"trimtab: {error}")
