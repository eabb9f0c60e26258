"""`trimtab eval`: replay, pollute, compare and stress. Each exits with 1 where its result fails."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from trimtab.cli.options import AsJson, Session, Tenant, User, existing_store, parse_size, print_json
from trimtab.context import Context
from trimtab.errors import ConfigError
from trimtab.jsonio import mend
from trimtab.llm.endpoint import Endpoint

if TYPE_CHECKING:
    from trimtab.evaluation.results import Result
    from trimtab.evaluation.runner import Cases

app = typer.Typer(help="Measure what a policy lets a model see, and what it costs.", no_args_is_help=True)

_STRATEGY = "A preset, a TOML file, or one of the baselines full, keep-last and mask."
_FILES = "Transcripts or cases: JSON or JSON Lines, gzipped or not."
_FAILURES_SHOWN = 20

Files = Annotated[list[str] | None, typer.Argument(help=_FILES, show_default=False)]
Strategy = Annotated[str | None, typer.Option("--policy", metavar="NAME|FILE", help=_STRATEGY)]
Room = Annotated[
    int | None,
    typer.Option(
        "--window", parser=parse_size, metavar="TOKENS", help="The input that a call may take; overrides any budget."
    ),
]
Html = Annotated[Path | None, typer.Option("--html", dir_okay=False, help="Also write a report with plots here.")]
Require = Annotated[
    list[str] | None, typer.Option("--require", metavar="BOUND", help="Fail unless this holds: 'retention>=95%'.")
]
Upstream = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Ask the closing questions here. The key is read from TRIMTAB_UPSTREAM_KEY."),
]
Model = Annotated[str | None, typer.Option(help="The model at --upstream.")]
Summarizer = Annotated[
    str | None,
    typer.Option(metavar="URL", help="A model for summaries. The key is read from TRIMTAB_SUMMARIZER_KEY."),
]
SummarizerModel = Annotated[str | None, typer.Option(help="The model at --summarizer.")]


@app.command()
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
    upstream: Upstream = None,
    model: Model = None,
    summarizer: Summarizer = None,
    summarizer_model: SummarizerModel = None,
    require: Require = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Measure one policy on transcripts, or the calls in a store, and check regression cases."""
    from trimtab.evaluation import logged, replay_run

    asking, summarising = _upstream(upstream, model), _summarizer(summarizer, summarizer_model)
    if files and (store or session or user or tenant):
        raise ConfigError("Name either files or a store. --session, --user and --tenant pick from a store.")
    with _progress(html) as progress:

        def through_policy(cases: "Cases") -> "Result":
            return replay_run.replay(
                cases,
                policy,
                window=window,
                summarizer=summarising,
                upstream=asking,
                require=require or (),
                progress=progress,
            )

        if files:
            result = through_policy(files)
        else:
            with Context(store=existing_store(store or os.environ.get("TRIMTAB_STORE"))) as context:
                if policy or window or asking or summarising:
                    result = through_policy(logged.stored_cases(context.log, session=session, user=user, tenant=tenant))
                else:
                    result = logged.replay_store(
                        context.log, session=session, user=user, tenant=tenant, require=require or (), progress=progress
                    )
    _finish(result, html, as_json)


@app.command()
def pollute(
    files: Files = None,
    policy: Strategy = None,
    window: Room = None,
    upstream: Upstream = None,
    model: Model = None,
    summarizer: Summarizer = None,
    summarizer_model: SummarizerModel = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Plant misleading material in transcripts, or in a bundled set, and check what reaches the view."""
    from trimtab.evaluation import pollution

    asking, summarising = _upstream(upstream, model), _summarizer(summarizer, summarizer_model)
    with _progress(html) as progress:
        result = pollution.pollute(
            files or None, policy, window=window, summarizer=summarising, upstream=asking, progress=progress
        )
    _finish(result, html, as_json)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help=f"The present policy. {_STRATEGY}")],
    b: Annotated[str, typer.Argument(help="The proposed one, which the exit status is about.")],
    files: Annotated[list[str], typer.Argument(help=_FILES)],
    window: Room = None,
    upstream: Upstream = None,
    model: Model = None,
    summarizer: Summarizer = None,
    summarizer_model: SummarizerModel = None,
    require: Require = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Run two policies on the same cases, and show the paired differences."""
    from trimtab.evaluation import comparison

    asking, summarising = _upstream(upstream, model), _summarizer(summarizer, summarizer_model)
    with _progress(html) as progress:
        result = comparison.compare(
            a,
            b,
            files,
            window=window,
            summarizer=summarising,
            upstream=asking,
            require=require or (),
            progress=progress,
        )
    _finish(result, html, as_json)


@app.command()
def stress(
    policy: Strategy = None,
    window: Room = None,
    tasks: Annotated[int, typer.Option(help="Each takes three or four calls.")] = 300,
    language: Annotated[Literal["en", "zh"], typer.Option(help="The conversation's language.")] = "en",
    seed: Annotated[int, typer.Option(help="Picks another conversation.")] = 0,
    summarizer: Summarizer = None,
    summarizer_model: SummarizerModel = None,
    require: Require = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Drive a long, made-up conversation of many tasks, and follow retention, size and latency."""
    from trimtab.evaluation import stress_run

    summarising = _summarizer(summarizer, summarizer_model)
    with _progress(html) as progress:
        result = stress_run.stress(
            policy,
            tasks=tasks,
            window=window,
            language=language,
            seed=seed,
            summarizer=summarising,
            require=require or (),
            progress=progress,
        )
    _finish(result, html, as_json)


def _upstream(url: str | None, model: str | None) -> Endpoint | None:
    return _endpoint(url, model, "--upstream and --model", "TRIMTAB_UPSTREAM_KEY")


def _summarizer(url: str | None, model: str | None) -> Endpoint | None:
    return _endpoint(url, model, "--summarizer and --summarizer-model", "TRIMTAB_SUMMARIZER_KEY")


def _endpoint(url: str | None, model: str | None, options: str, key_variable: str) -> Endpoint | None:
    if bool(url) != bool(model):
        raise ConfigError(f"{options} go together.")
    return Endpoint(url, model, os.environ.get(key_variable)) if url and model else None


@contextmanager
def _progress(html: Path | None) -> Iterator[Callable[[int, int], None]]:
    """A bar for the run. A report that has nowhere to go is refused first, and not after a long wait."""
    from rich.progress import MofNCompleteColumn, Progress

    if html and not html.expanduser().parent.is_dir():
        raise ConfigError(f"Cannot write {html}: there is no folder {html.parent}.")
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Calls", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _finish(result: "Result", html: Path | None, as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
    else:
        _print(result)
    if html:
        result.save_html(html)
    raise typer.Exit(0 if result.passed else 1)


def _print(result: "Result") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # A CI log has no width, and wrapping at 80 columns would break up the tables.
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 140)
    report, failures = result.report(), result.failures
    console.print(_printable(report.title), style="bold")
    console.print(" ".join(report.notes), style="dim")
    for table in (table for table in report.tables if table.rows):
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, name in enumerate(table.columns):
            grid.add_column(_printable(name), justify="right" if table.is_figure(at) else "left", overflow="fold")
        for row in table.rows[: table.brief]:
            grid.add_row(*map(_printable, row))
        console.print(f"\n{table.title}", style="bold")
        console.print(grid)
        if len(table.rows) > table.brief:
            console.print(f"… and {len(table.rows) - table.brief:,} more; see --html or --json.", style="dim")
    console.print("\nFailed" if failures else "\nPassed", style="bold red" if failures else "bold green")
    for line in failures[:_FAILURES_SHOWN]:
        console.print(f"- {_printable(line)}", soft_wrap=True)
    if len(failures) > _FAILURES_SHOWN:
        console.print(f"… and {len(failures) - _FAILURES_SHOWN:,} more.", style="dim")


def _printable(text: str) -> str:
    """A transcript's control characters must not drive the terminal."""
    return "".join(char if char.isprintable() else " " for char in mend(text))
