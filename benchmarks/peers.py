"""Compare Trimtab with LangChain, LiteLLM, Headroom and pydantic-ai on your transcripts.

    pip install . -r benchmarks/requirements.txt
    python benchmarks/peers.py FILE... --window 16k --plot peers.svg

Each file is one set of cases, in any form that `trimtab eval replay` reads. docs/evaluation.md defines the measures.
"""

import json
import platform
import sys
from collections import Counter
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from peers_adapters import PEERS, go_offline

from trimtab import ConfigError, TrimtabError
from trimtab.cli.options import parse_size
from trimtab.evaluation import Case, Strategy, load_strategy, read_cases, replay
from trimtab.evaluation.plots import WIDTH, Bars
from trimtab.evaluation.synthetic import conversation
from trimtab.intake.files import write_text

OURS = {"trimtab": "default", "keep-last": "keep-last", "mask": "mask"}
NAMES = [*OURS, *PEERS]
PANELS = {"missed": ("needed but not in view", "share"), "bill": ("bill", "share"), "mean_ms": ("time a call", "ms")}


def main(
    files: list[Path],
    window: Annotated[int | None, typer.Option(parser=parse_size, help="Overrides each case's budget.")] = None,
    only: Annotated[str, typer.Option(help="Who runs, with commas between.")] = ",".join(NAMES),
    first: Annotated[int | None, typer.Option(min=1, help="Use only this many cases of each file.")] = None,
    plot: Annotated[Path, typer.Option(help="Where the plot goes.")] = Path("peers.svg"),
    results: Annotated[Path | None, typer.Option("--json", help="Also write the figures here.")] = None,
) -> None:
    names = [name.strip() for name in only.split(",")]
    versions = versions_of(names)
    print(", ".join(f"{name} {number}" for name, number in versions.items()))
    sets = {path: [as_plain_chat(case) for case in read_cases(path)[:first]] for path in files}
    figures = {}
    with TemporaryDirectory() as scratch:
        go_offline(scratch)
        strategies = {
            name: load_strategy(OURS[name]) if name in OURS else Strategy(name, PEERS[name][0]) for name in names
        }
        for strategy in strategies.values():
            # So that imports and vocabularies are loaded before the clock starts.
            replay(as_plain_chat(conversation(6)), strategy, window=600)
        for path, cases in sets.items():
            title = path.name.partition(".")[0]
            title = str(path) if title in figures else title
            print(f"\n{title:24}{'missed':>8}{'bill':>9}{'invalid':>14}{'median ms':>11}{'mean ms':>10}")
            figures[title] = {name: measure(name, strategy, cases, window) for name, strategy in strategies.items()}
            write_text(plot, sheet([panels(title, rows) for title, rows in figures.items()]))
            if results:
                write_text(results, json.dumps({"versions": versions, "sets": figures}, indent=1) + "\n")
    print(f"\nThe bill is an estimate, against the full history with the same cache. The plot is in {plot}.")


def versions_of(names: list[str]) -> dict[str, str]:
    if unknown := set(names) - set(NAMES):
        raise ConfigError(f"{min(unknown)!r} is not one of {', '.join(NAMES)}.")
    try:
        packages = ["trimtab", *(PEERS[name][1] for name in names if name in PEERS)]
        return {"python": platform.python_version()} | {package: version(package) for package in packages}
    except PackageNotFoundError as error:
        raise ConfigError(f"{error.name} is not installed. Run: pip install -r benchmarks/requirements.txt") from None


def as_plain_chat(case: Case) -> Case:
    """The one form that every library reads: Chat Completions with text content. Media and reasoning are left out."""
    prompts = [text for text in case.wire.prompt_texts(case.body) if isinstance(text, str)]
    messages = [{"role": "system", "content": text} for text in prompts]
    for said in case.said:
        messages += ({"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in said.results)
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments or "{}"}}
            for call in said.calls
        ]
        if calls and messages and messages[-1]["role"] == "assistant":
            messages[-1].setdefault("tool_calls", []).extend(calls)
        elif said.text or calls:
            role = "user" if said.role == "tool" else said.role
            messages.append({"role": role, "content": said.text} | ({"tool_calls": calls} if calls else {}))
    body = {key: case.body[key] for key in ("tools", "model") if case.body.get(key)} | {"messages": messages}
    return Case.of(body, **case.labels.model_dump() | {"wire": "chat"})


def measure(name: str, strategy: Strategy, cases: list[Case], window: int | None) -> dict:
    def progress(done: int, total: int) -> None:
        print(f"{name:24}{done:,} of {total:,} calls", end="\r", file=sys.stderr)

    done = replay(cases, strategy, window=window, progress=progress if sys.stderr.isatty() else None)
    row = {
        "missed": done.summary["missed"],
        "bill": done.summary["bill"],
        "invalid": sum(call.invalid for call in done.calls),
        "why_invalid": Counter(call.problem for call in done.calls if call.problem),
        "calls": len(done.calls),
        "median_ms": median(call.fit_ms for call in done.calls),
        "mean_ms": done.summary["fit_ms"],
    }
    missed, invalid = "–" if row["missed"] is None else f"{row['missed']:.1%}", f"{row['invalid']:,}/{row['calls']:,}"
    print(
        f"{name:24}{missed:>8}{row['bill']:9.1%}{invalid:>14}{row['median_ms']:11.2f}{row['mean_ms']:10.2f}", flush=True
    )
    return row


def panels(title: str, rows: dict[str, dict]) -> list[Bars]:
    return [
        Bars(
            f"{title}: {label}", unit, {name: row[key] for name, row in rows.items() if row[key] is not None}, "trimtab"
        )
        for key, (label, unit) in PANELS.items()
    ]


def sheet(rows: list[list[Bars]]) -> str:
    """A grid of charts as one SVG file."""
    placed, top = [], 8
    for row in rows:
        placed += [f'<g transform="translate({8 + WIDTH * at} {top})">{bars.svg()}</g>' for at, bars in enumerate(row)]
        top += max(bars.height for bars in row) + 12
    size = f'width="{16 + WIDTH * max(map(len, rows))}" height="{top}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><rect {size} fill="#fff"/>{"".join(placed)}</svg>\n'


if __name__ == "__main__":
    try:
        typer.run(main)
    except TrimtabError as error:
        sys.exit(f"peers.py: {error}")
