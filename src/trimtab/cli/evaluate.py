"""`trimtab eval`: replay, pollute, compare and stress, which exit with 1 where their result fails; and suggest."""

import io
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from trimtab.cli.options import (
    AsJson,
    Session,
    Tenant,
    User,
    existing_store,
    parse_size,
    print_json,
    with_option_groups,
)
from trimtab.cli.terminal import one_line
from trimtab.context import Context
from trimtab.errors import ConfigError
from trimtab.llm.endpoint import Endpoint

if TYPE_CHECKING:
    from trimtab.evaluation.results import Result

app = typer.Typer(help="Measure what a policy lets a model see, and what it costs.", no_args_is_help=True)

_STRATEGY = "A preset, a TOML file, or one of the baselines full, keep-last and mask."
_FILES = "Transcripts, cases or agents' session logs, or folders of them."
_FILES_OR_STORE = "Name either files or a store. --session, --user and --tenant pick from a store."
_FAILURES_SHOWN = 20
"""About a screenful. --json has them all."""

Files = Annotated[list[str] | None, typer.Argument(help=_FILES, show_default=False)]
Strategy = Annotated[str | None, typer.Option("--policy", metavar="NAME|FILE", help=_STRATEGY)]
Room = Annotated[
    int | None,
    typer.Option(
        "--window", parser=parse_size, metavar="TOKENS", help="The input that a call may take; overrides any budget."
    ),
]
Require = Annotated[
    list[str] | None, typer.Option("--require", metavar="BOUND", help="Fail unless this holds: 'retention>=95%'.")
]


@dataclass(frozen=True)
class UpstreamOptions:
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Ask the closing questions here. The key is read from TRIMTAB_UPSTREAM_KEY."),
    ] = None
    model: Annotated[str | None, typer.Option(help="The model at --upstream.")] = None

    def endpoint(self) -> Endpoint | None:
        return _endpoint(self.upstream, self.model, "--upstream and --model", "TRIMTAB_UPSTREAM_KEY")


@dataclass(frozen=True)
class SummarizerOptions:
    summarizer: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A model for summaries. The key is read from TRIMTAB_SUMMARIZER_KEY."),
    ] = None
    summarizer_model: Annotated[str | None, typer.Option(help="The model at --summarizer.")] = None

    def endpoint(self) -> Endpoint | None:
        options = "--summarizer and --summarizer-model"
        return _endpoint(self.summarizer, self.summarizer_model, options, "TRIMTAB_SUMMARIZER_KEY")


@dataclass(frozen=True)
class Output:
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write a report with plots here.")] = None
    as_json: AsJson = False

    def run(self, evaluate: Callable[..., "Result"], *arguments: Any, **keywords: Any) -> None:
        """Run an evaluation under a progress bar, print its result, and exit with its status."""
        from rich.progress import MofNCompleteColumn, Progress

        # Checked first, so that a long run is not wasted.
        if self.html and not self.html.expanduser().parent.is_dir():
            raise ConfigError(f"Cannot write {self.html}: there is no folder {self.html.parent}.")
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Calls", total=None)
            keywords["progress"] = lambda done, total: bar.update(task, completed=done, total=total)
            result = evaluate(*arguments, **keywords)
        if self.as_json:
            print_json(result.to_json())
        else:
            _print(result)
        if self.html:
            result.save_html(self.html)
        raise typer.Exit(0 if result.passed else 1)


@app.command()
@with_option_groups
def replay(
    files: Files = None,
    policy: Strategy = None,
    window: Room = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="Measure what a store's calls sent; with --policy, run them again."),
    ] = None,
    session: Session = None,
    user: User = None,
    tenant: Tenant = None,
    *,
    upstream: UpstreamOptions,
    summarizer: SummarizerOptions,
    require: Require = None,
    output: Output,
) -> None:
    """Measure one policy on transcripts, or the calls in a store, and check regression cases."""
    from trimtab.evaluation import logged, replay

    models = {"upstream": upstream.endpoint(), "summarizer": summarizer.endpoint()}
    if files and (store or session or user or tenant):
        raise ConfigError(_FILES_OR_STORE)
    if files:
        return output.run(replay, files, policy, window=window, require=require or (), **models)
    owner = {"session": session, "user": user, "tenant": tenant}
    with Context(store=existing_store(store or os.environ.get("TRIMTAB_STORE"))) as context:
        if policy or window or any(models.values()):
            cases = logged.stored_cases(context.log, **owner)
            return output.run(replay, cases, policy, window=window, require=require or (), **models)
        return output.run(logged.replay_store, context.log, require=require or (), **owner)


@app.command()
@with_option_groups
def pollute(
    files: Files = None,
    policy: Strategy = None,
    window: Room = None,
    *,
    upstream: UpstreamOptions,
    summarizer: SummarizerOptions,
    output: Output,
) -> None:
    """Plant misleading material in transcripts, or in a bundled set, and check what reaches the view."""
    from trimtab.evaluation import pollute

    models = {"upstream": upstream.endpoint(), "summarizer": summarizer.endpoint()}
    output.run(pollute, files or None, policy, window=window, **models)


@app.command()
@with_option_groups
def compare(
    a: Annotated[str, typer.Argument(help=f"The present policy. {_STRATEGY}")],
    b: Annotated[str, typer.Argument(help="The proposed one, which the exit status is about.")],
    files: Annotated[list[str], typer.Argument(help=_FILES)],
    window: Room = None,
    *,
    upstream: UpstreamOptions,
    summarizer: SummarizerOptions,
    require: Require = None,
    output: Output,
) -> None:
    """Run two policies on the same cases, and show the paired differences."""
    from trimtab.evaluation import compare

    models = {"upstream": upstream.endpoint(), "summarizer": summarizer.endpoint()}
    output.run(compare, a, b, files, window=window, require=require or (), **models)


@app.command()
@with_option_groups
def stress(
    policy: Strategy = None,
    window: Room = None,
    tasks: Annotated[int, typer.Option(help="Each takes three or four calls.")] = 300,
    language: Annotated[Literal["en", "zh"], typer.Option(help="The conversation's language.")] = "en",
    seed: Annotated[int, typer.Option(help="Picks another conversation.")] = 0,
    *,
    summarizer: SummarizerOptions,
    require: Require = None,
    output: Output,
) -> None:
    """Drive a long, made-up conversation of many tasks, and follow retention, size and latency."""
    from trimtab.evaluation import stress

    story = {"tasks": tasks, "language": language, "seed": seed}
    output.run(stress, policy, window=window, summarizer=summarizer.endpoint(), require=require or (), **story)


@app.command()
def suggest(
    files: Files = None,
    store: Annotated[str | None, typer.Option(metavar="PATH|URL", help="Read a store's conversations.")] = None,
    session: Session = None,
    user: User = None,
    tenant: Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Print a policy that declares `fields` and `read_only`, from how the agent used each tool."""
    from trimtab.evaluation import logged, suggest

    if files and (store or session or user or tenant):
        raise ConfigError(_FILES_OR_STORE)
    if files:
        found = suggest(files)
    else:
        with Context(store=existing_store(store or os.environ.get("TRIMTAB_STORE"))) as context:
            found = suggest(logged.stored_cases(context.log, session=session, user=user, tenant=tenant))
    if as_json:
        print_json({"tools": list(map(asdict, found))})
        return
    opening = "Check these against what each tool does, then try them with `trimtab eval compare`."
    toml = "\n\n".join([f"# {opening if found else 'Nothing to suggest.'}", *(each.to_toml() for each in found)])
    typer.echo(toml.encode())  # TOML is UTF-8, whatever the terminal's encoding.


def _endpoint(url: str | None, model: str | None, options: str, key_variable: str) -> Endpoint | None:
    if bool(url) != bool(model):
        raise ConfigError(f"{options} go together.")
    return Endpoint(url, model, os.environ.get(key_variable)) if url and model else None


def _print(result: "Result") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # A CI log has no width, and wrapping at 80 columns would break up the tables.
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 140)
    report, failures = result.report(), result.failures
    console.print(one_line(report.title), style="bold")
    console.print(" ".join(report.notes), style="dim")
    for table in (table for table in report.tables if table.rows):
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, name in enumerate(table.columns):
            grid.add_column(one_line(name), justify="right" if table.is_figure(at) else "left", overflow="fold")
        for row in table.rows[: table.brief]:
            grid.add_row(*map(one_line, row))
        console.print(f"\n{table.title}", style="bold")
        console.print(grid)
        if len(table.rows) > table.brief:
            console.print(f"… and {len(table.rows) - table.brief:,} more; see --html or --json.", style="dim")
    console.print("\nFailed" if failures else "\nPassed", style="bold red" if failures else "bold green")
    for line in failures[:_FAILURES_SHOWN]:
        console.print(f"- {one_line(line)}", soft_wrap=True)
    if len(failures) > _FAILURES_SHOWN:
        console.print(f"… and {len(failures) - _FAILURES_SHOWN:,} more.", style="dim")
