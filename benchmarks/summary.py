"""What a model's summary costs: with none, by the agent's own model, and by one that calls wait for.

    python benchmarks/summary.py FILE... [--step-seconds 10]

The model is a stand-in on a simulated clock. It takes 30 s over a summary, and writes 3,000 tokens of what the agent
said. Each file holds cases with a budget, in any form that `trimtab eval replay` reads.
"""

import threading
from collections import Counter
from pathlib import Path

import typer

from trimtab import Context
from trimtab.evaluation import Case, read_cases
from trimtab.evaluation.bill import Bill
from trimtab.evaluation.parts import Reader
from trimtab.messages import Json, Outcome
from trimtab.recovery import Exchange, Recovery
from trimtab.wire.aside import Answer

SUMMARY_SECONDS, SUMMARY_TOKENS, OUTPUT_PRICE = 30, 3000, 5
WAYS = ("none", "same", "blocking")


class StandIn:
    window = 200_000

    def __init__(self, case: Case) -> None:
        self.case, self.reader, self.bill = case, Reader(case.wire), Bill()
        self.now, self.length, self.figures = 0.0, 0, Counter[str]()
        self._asked = threading.Event()
        self._writing: list[tuple[float, threading.Event, threading.Thread]] = []

    def __call__(self, prompt: str) -> str:
        self.now += SUMMARY_SECONDS
        self.figures.update({"seconds waited": SUMMARY_SECONDS, "summary input": self.reader.count(prompt)})
        self.bill.total += self.reader.count(prompt)
        return self._summary()

    def ask(self, body: Json) -> Answer:
        charge, text, done = self.bill.charge(self.reader.parts(body), aside=True), self._summary(), threading.Event()
        self.figures.update({"summary input": charge.tokens, "of it cached": charge.cached})
        self._writing.append((self.now + SUMMARY_SECONDS, done, threading.current_thread()))
        self._asked.set()
        done.wait()
        return Answer(Outcome(reply=f"<handover>{text}</handover>"))

    def await_question(self) -> None:
        self._asked.wait(5)
        self._asked.clear()

    def pass_time(self, seconds: float) -> None:
        self.now += seconds
        while self._writing and self._writing[0][0] <= self.now:
            _, done, thread = self._writing.pop(0)
            done.set()
            thread.join()

    def _summary(self) -> str:
        """The agent's latest words, and where those are too few, those that it heard."""
        said = sorted(self.case.said[self.length - 1 : 0 : -1], key=lambda message: message.role != "assistant")
        texts = (text for message in said for text in (message.text, *(result.text for result in message.results)))
        lines, left = [], SUMMARY_TOKENS
        for line in dict.fromkeys(line for text in texts for line in text.splitlines() if line.strip()):
            if (size := self.reader.count(line) + 1) <= left:
                lines.append(line)
                left -= size
        self.figures["summaries"] += 1
        self.bill.total += SUMMARY_TOKENS * OUTPUT_PRICE
        return "\n".join(lines)


def replay(case: Case, way: str, step_seconds: float) -> Counter[str]:
    model = StandIn(case)
    summarizer = model if way == "blocking" else "same" if way == "same" else None
    settings = {"output_reserve": 0, "watermark": 1.0, "session": "s", "clock": lambda: model.now}
    with Context(case.labels.budget, summarizer=summarizer, **settings) as context:
        recovery = Recovery(context, on_error="raise")
        for call in (call for call in case.calls() if not call.probe):
            model.length = call.length
            exchange = Exchange(recovery, call.body, {"wire": case.wire.name})
            exchange.summarise_through(model.ask)
            model.bill.charge(model.reader.parts(exchange.begin()))
            output = sum(model.reader.part(raw).tokens for raw in case.messages[call.length :][:1])
            model.bill.total += output * OUTPUT_PRICE
            exchange.answered(Outcome())
            assert exchange.fitted
            if exchange.fitted.summary_job:
                model.await_question()
            actions = {decision.action for decision in exchange.fitted.report.decisions}
            model.figures.update(calls=1, compactions="archived" in actions)
            model.figures["with a new summary"] += "summarised" in actions
            model.pass_time(step_seconds)
        model.pass_time(SUMMARY_SECONDS)
    model.figures["bill"] = round(model.bill.total)
    return model.figures


def main(files: list[Path], step_seconds: float = 10) -> None:
    cases = [case for file in files for case in read_cases(file)]
    totals = [Counter[str]() for _ in WAYS]
    for total, way in zip(totals, WAYS, strict=True):
        for case in cases:
            total.update(replay(case, way, step_seconds))
    print(f"{'':20}", *(f"{way:>12}" for way in WAYS))
    for name in dict.fromkeys(name for total in totals for name in total):
        print(f"{name:20}", *(f"{total[name]:12,}" for total in totals))


if __name__ == "__main__":
    typer.run(main)
