"""Presets against `default`, on your own files.

    python benchmarks/presets.py edits coding,local FOLDER... [--window 32k,64k]
    python benchmarks/presets.py queries analysis,audit TABLE...
    python benchmarks/presets.py talk chat PAGE...
    python benchmarks/presets.py faq rag PAGE...
    python benchmarks/presets.py logs coding,analysis FILE...

A FOLDER holds Python files, a TABLE is CSV or has a list of JSON records, and a PAGE is as for gate.py. `logs` takes
whatever `trimtab eval replay` reads. Windows are pooled, since where a compaction happens to fall moves every figure.
A policy's file can stand for a preset. docs/benchmarks.md defines the columns.
"""

import csv
import json
import random
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import typer
from gate import answers_in

from trimtab import Context
from trimtab.cli.options import parse_size
from trimtab.evaluation import Case, load_strategy, read_cases
from trimtab.evaluation.measures import summarize
from trimtab.evaluation.parts import Reader, Trail, flat, words_in
from trimtab.evaluation.runner import Ticker, run, window_for
from trimtab.evaluation.scoring import Sent, score_case

WORDS_IN_A_LINE = 4
"""A shorter line is in view by chance."""
TURNS_A_CHAT = 10
TASKS, QUERIES, SEEDS = 8, 120, 3
app = typer.Typer(add_completion=False, help=__doc__)


class Agent:
    """A scripted client, which counts what its calls cost."""

    def __init__(self, context: Context, seen: Counter) -> None:
        self.context, self.seen, self.messages, self.shown = context, seen, [], []

    def send(self, *messages: dict) -> None:
        self.messages += messages
        fitted = self.context.fit(self.messages, session="s")
        self.shown, cached = fitted.messages, fitted.report.reused_tokens
        self.seen.update(bill=self.context.policy.prices.cost(fitted.tokens, cached), uncached=fitted.tokens - cached)

    def ask(self, request: str, after: str = "Done.") -> None:
        reply = [{"role": "assistant", "content": after}] if self.messages else []
        self.send(*reply, {"role": "user", "content": request})

    def call(self, name: str, result: str, **arguments: str) -> None:
        id, function = f"c{len(self.messages)}", {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        call = {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}
        self.send(call, {"role": "tool", "tool_call_id": id, "content": result})
        self.seen["altered"] += not self.shown[-1]["content"].startswith(result)

    def sees(self, lines: list[str]) -> bool:
        view = "\n".join(message.get("content") or "" for message in self.shown)
        return all(line in view for line in lines)


@app.command()
def edits(presets: str, folders: list[Path], window: str = "32k,64k,128k") -> None:
    for folder in folders:
        texts = {file.name: file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.py"))}
        texts = {name: text for name, text in texts.items() if 2000 < len(text) < 16_000}
        scripted(folder.name, presets, window, partial(edit_files, texts), "re-reads")


@app.command()
def queries(presets: str, tables: list[Path], window: str = "32k,64k,128k") -> None:
    for path in tables:
        text = path.read_text(encoding="utf-8")
        data = list(csv.DictReader(text.splitlines())) if path.suffix == ".csv" else json.loads(text)
        rows = data if isinstance(data, list) else next(part for part in data.values() if isinstance(part, list))
        scripted(path.name, presets, window, partial(query_rows, rows), "altered")


@app.command()
def talk(presets: str, pages: list[Path], window: str = "32k,64k") -> None:
    answers = answers_in(pages)
    scripted(f"{len(answers)} turns", presets, window, partial(chat_through, answers))


@app.command()
def logs(presets: str, files: list[Path], window: str = "") -> None:
    """By default, each case has its own window."""
    windows = [parse_size(size) if size else None for size in window.split(",")]
    for path in files:
        cases = read_cases(path)
        table(path.name, {name: replayed(cases, name, windows) for name in ["default", *presets.split(",")]})


@app.command()
def faq(presets: str, pages: list[Path], window: str = "32k") -> None:
    answers = answers_in(pages)
    rows = {name: asked(answers, name, parse_size(window)) for name in ["default", *presets.split(",")]}
    table(f"{len(answers)} questions", rows)


def scripted(title: str, presets: str, windows: str, work: Callable[[Agent, random.Random], None], *more: str) -> None:
    rows = {}
    for policy in ["default", *presets.split(",")]:
        seen = Counter()
        for window, seed in product(windows.split(","), range(SEEDS)):
            with Context(parse_size(window), policy=policy) as context:
                work(Agent(context, seen), random.Random(seed))
        rows[policy] = {column: f"{seen[column]:,.0f}" for column in ("bill", "uncached", *more)}
    table(title, rows)


def edit_files(texts: dict[str, str], agent: Agent, rng: random.Random) -> None:
    """Each task looks through six files and edits three. Where the lines to edit are out of view, it reads again."""
    files = {name: text.splitlines() for name, text in texts.items()}
    for task in range(TASKS):
        names = rng.sample(sorted(files), 6)
        agent.ask(f"Now mark the unchecked lines in {', '.join(names[:3])}.")
        for name in rng.sample(names, len(names)):
            agent.call("read_file", "\n".join(files[name]), path=name)
        for name in rng.choices(names[:3], k=9):
            lines = files[name]
            at = rng.choice([at for at, line in enumerate(lines) if len(words_in(line)) >= WORDS_IN_A_LINE])
            if not agent.sees([line for line in lines[max(at - 3, 0) : at + 4] if "# checked" not in line]):
                agent.seen["re-reads"] += 1
                agent.call("read_file", "\n".join(lines), path=name)
            old, lines[at] = lines[at], f"{lines[at]}  # checked in round {task}"
            agent.call("edit_file", "ok", path=name, old_string=old, new_string=lines[at])
            agent.call("run_tests", "\n".join(f"tests/test_{tested} passed" for tested in list(files)[:30]))


def query_rows(rows: list[dict], agent: Agent, rng: random.Random) -> None:
    for query in range(QUERIES):
        if query % 10 == 0:
            agent.ask(f"Describe part {query // 10} of the data.")
        first, count = rng.randrange(len(rows) - 20), rng.randint(3, 20)
        found = json.dumps(rows[first : first + count], ensure_ascii=False)
        agent.call("query", found, sql=f"select * from data limit {count} offset {first}")


def chat_through(answers: dict[str, str], agent: Agent, rng: random.Random) -> None:
    last = ""
    for question in rng.sample(list(answers), len(answers)):
        agent.ask(question, after=last)
        last = answers[question]


def replayed(cases: list[Case], policy: str, windows: list[int | None]) -> dict[str, str]:
    strategy, seen, calls = load_strategy(policy), Counter(), []
    for case, window in product(cases, windows):
        sent = run(case, strategy, window_for(case, window), Ticker(None, 0))
        calls += score_case(case, watched(case, sent, seen), strategy.prices).calls
    summary = summarize(calls)
    return {
        "missed": f"{summary['missed'] or 0:.2%}",
        "bill": f"{summary['bill']:.1%}",
        "uncached": f"{sum(call.tokens - call.cached_tokens for call in calls):,}",
        "blind edits": f"{seen['blind']} of {seen['edits']}",
        "altered": f"{seen['altered']} of {seen['results']}",
        "invalid": str(sum(call.invalid for call in calls)),
    }


def watched(case: Case, requests: Iterator[Sent], seen: Counter) -> Iterator[Sent]:
    """Counts the edits whose old lines were out of view, and the results that were ever sent in another form."""
    reader, altered = Reader(case.wire), set()
    views, history = Trail(reader), [reader.hold(raw) for raw in case.messages]
    given = {}
    for result in (result for message in case.said for result in message.results):
        given.setdefault(result.call_id, []).append(result.text)
    for sent in requests:
        view, at = views.parts(sent.request), sent.call.length
        for result in (result for part in view for result in part.message.results if result.call_id in given):
            # Recalled passages may follow a result.
            if not result.text.startswith(tuple(given[result.call_id])):
                altered.add(result.call_id)
        for call in case.said[at].calls if at < len(history) else ():
            lines = [line for line in replaced_lines(call.arguments) if any(line in part.text for part in history[:at])]
            seen["edits"] += bool(lines)
            seen["blind"] += not all(any(line in part.text for part in view) for line in lines)
        yield sent
    seen.update(results=len(given), altered=len(altered))


def replaced_lines(arguments: str) -> list[str]:
    """Edit tools name that argument `old_string`, `oldText` or the like."""
    try:
        texts = [text for key, text in json.loads(arguments).items() if key.startswith("old") and isinstance(text, str)]
    except (ValueError, AttributeError):
        return []
    return [flat(line) for text in texts for line in text.splitlines() if len(words_in(line)) >= WORDS_IN_A_LINE]


def asked(answers: dict[str, str], policy: str, window: int) -> dict[str, str]:
    """Stores the answers without their questions, and asks each question, ten to a chat."""
    missed, tokens, cost, messages = 0, 0, 0.0, []
    with Context(window, policy=policy) as context:
        knowledge = context.knowledge()
        for number, text in enumerate(answers.values()):
            knowledge.add_text(text, source=f"page-{number}.html")
        for number, (question, answer) in enumerate(answers.items()):
            chat, turn = divmod(number, TURNS_A_CHAT)
            messages = [*(messages if turn else ()), {"role": "user", "content": question}]
            fitted = context.fit(messages, session=str(chat))
            missed += not is_shown(answer, fitted.messages)
            tokens += fitted.tokens
            cost += context.policy.prices.cost(fitted.tokens, fitted.report.reused_tokens)
            messages.append({"role": "assistant", "content": " ".join(answer.split())[:300]})
    share = len(answers)
    return {
        "missed": f"{missed / share:.1%}",
        "tokens a call": f"{tokens / share:,.0f}",
        "bill a call": f"{cost / share:,.0f}",
    }


def is_shown(answer: str, messages: list[dict]) -> bool:
    """Whether any of its longer lines is in view."""
    view, lines = flat(" ".join(message["content"] for message in messages)), list(map(flat, answer.splitlines()))
    return any(line in view for line in lines if 2 * len(line) >= max(map(len, lines)))


def table(title: str, rows: dict[str, dict[str, str]]) -> None:
    print(f"\n{title:24}", *(f"{column:>14}" for column in rows["default"]))
    for name, row in rows.items():
        print(f"{name:24}", *(f"{cell:>14}" for cell in row.values()), flush=True)


if __name__ == "__main__":
    app()
