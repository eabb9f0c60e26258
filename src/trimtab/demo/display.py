"""The comparison, for a terminal."""

from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trimtab.demo.runs import Comparison, Run
from trimtab.demo.story import FACTS

_COLUMNS = {"full": "Send it all", "keep-last": "Truncate", "trimtab": "Trimtab"}
_WIDEST = 80
"""Columns, so that the text reads the same in any terminal."""


def show(comparison: Comparison) -> None:
    console = Console(highlight=False, markup=False)
    console.width = min(console.width, _WIDEST)
    console.print(
        f"\nA bookshop's agent: {comparison.messages} messages, {comparison.calls} model calls, "
        f"a window of {comparison.window:,} tokens.",
        style="bold",
    )
    console.print(Text.assemble("\nSaid once, early on:\n", (f'  "{comparison.rule}"', "cyan")))
    console.print("Asked at the end:")
    for fact in FACTS:
        console.print(f'  "{fact.question}"', style="cyan")
    console.print(_table(comparison))
    console.print(
        "Measured just now, on the requests themselves; no model was called. The bill is in tokens of ordinary input, "
        f"with cached tokens at {comparison.prices['cache_read']:g}x and new ones at "
        f"{comparison.prices['cache_write']:g}x.",
        style="dim",
    )
    console.print(Text.assemble("\nTry a conversation of your own: ", ("trimtab fit FILE --window 8k", "bold")))


def _table(comparison: Comparison) -> Table:
    table, whole = Table(box=box.SIMPLE_HEAD), comparison.runs["full"]
    table.add_column()
    for heading in _COLUMNS.values():
        table.add_column(heading, justify="right", overflow="fold")

    def row(label: str, cell: Callable[[Run], Text | str]) -> None:
        table.add_row(label, *(cell(comparison.runs[name]) for name in _COLUMNS))

    row("Fits the window", lambda run: _verdict(run.largest_request <= comparison.window, "yes", "no"))
    row("The rule, at the end", lambda run: _verdict(run.rule_kept, "kept", "lost"))
    row("Calls that saw the rule", lambda run: f"{run.calls_with_rule} of {comparison.calls_since_rule}")
    for name in whole.facts_recalled:
        found = (comparison.runs[column].facts_recalled[name] for column in _COLUMNS)
        table.add_row(name, *(_verdict(recalled, "in view", "lost") for recalled in found))
    table.add_row()
    row("Largest request", lambda run: f"{run.largest_request:,}")
    row("Tokens sent", lambda run: f"{run.tokens_sent:,}")
    row("Read from the cache", lambda run: f"{run.tokens_cached / run.tokens_sent:.0%}")
    row("Bill", lambda run: f"{run.bill:,} ({run.bill / whole.bill:.0%})")
    return table


def _verdict(good: bool, yes: str, no: str) -> Text:
    return Text(yes, "bold green") if good else Text(no, "bold red")
