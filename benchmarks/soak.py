"""Whether memory levels off and the store grows linearly over very many calls.

    python benchmarks/soak.py [--calls 100000] [--long 20000]

First many conversations of 10 to 90 calls, 50 at a time, under 200 users; then one conversation of `--long` calls.
Each part runs in its own process, on its own SQLite file. Exits with 1 if a check fails.
"""

import argparse
import itertools
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from trimtab import Context

WINDOW, SAMPLES, AT_ONCE, USERS = 8000, 10, 50, 200
WORDS = "pallet harbour invoice ledger customs driver depot manifest crate route tariff berth cargo weight seal carrier"
Call = tuple[list[dict[str, Any]], dict[str, str]]


class Sample(NamedTuple):
    calls: int
    peak_mb: float
    store_mb: float
    said_mb: float
    cpu_ms: float


def conversation(rng: random.Random, said: list[int]) -> Iterator[list[dict[str, Any]]]:
    """The history at each call: a request, two tool rounds and an answer, over and over."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": "You run the back office of a freight depot."}]

    def words(count: int) -> str:
        return " ".join(rng.choices(WORDS.split(), k=count))

    def add(**message: Any) -> None:
        messages.append(message)
        said[0] += len(json.dumps(message))

    for turn in itertools.count():
        docket = f"DK-{rng.randrange(10**7)}"
        rule = f" Never ship {words(2)} without a seal." if rng.random() < 0.05 else ""
        add(role="user", content=f"Check the {words(4)} for docket {docket}.{rule}")
        yield messages
        for name in ("find_docket", "list_crates"):
            function = {"name": name, "arguments": json.dumps({"docket": docket})}
            add(role="assistant", tool_calls=[{"id": f"{name}{turn}", "type": "function", "function": function}])
            rows = [f"BX-{rng.randrange(10**6)} {words(6)}" for _ in range(rng.choice([3, 8, 30]))]
            add(role="tool", tool_call_id=f"{name}{turn}", content="\n".join(rows))
            yield messages
        add(role="assistant", content=f"Docket {docket} holds {words(20)}.")


def many(rng: random.Random, said: list[int]) -> Iterator[Call]:
    def one(number: int) -> Iterator[Call]:
        owner = {"user": f"user{number % USERS}"} | ({"session": f"s{number}"} if number % 3 else {})
        return ((history, owner) for history in itertools.islice(conversation(rng, said), rng.randint(10, 90)))

    waiting = map(one, itertools.count())
    running = list(itertools.islice(waiting, AT_ONCE))
    while True:
        if call := next(running[at := rng.randrange(AT_ONCE)], None):
            yield call
        else:
            running[at] = next(waiting)


def long(rng: random.Random, said: list[int]) -> Iterator[Call]:
    return ((history, {"session": "long"}) for history in conversation(rng, said))


def run(part: Any, total: int) -> list[Sample]:
    said, samples, stretch = [0], [], total // SAMPLES
    calls = part(random.Random(0), said)
    print(f"\n{part.__name__}\n   calls  peak RSS, MB  store, MB  said, MB  CPU ms a call")
    with tempfile.TemporaryDirectory() as folder, Context(WINDOW, store=Path(folder, "soak.db")) as context:
        for done in range(stretch, total + 1, stretch):
            start = time.process_time()
            for history, owner in itertools.islice(calls, stretch):
                fitted = context.fit(history, **owner)
                fitted.record({"usage": {"prompt_tokens": fitted.tokens, "completion_tokens": 20}})
            cpu_ms = (time.process_time() - start) * 1000 / stretch
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            samples.append(Sample(done, peak, Path(folder, "soak.db").stat().st_size / 1e6, said[0] / 1e6, cpu_ms))
            print("{:8,} {:13.0f} {:10.1f} {:9.1f} {:14.2f}".format(*samples[-1]), flush=True)
    return samples


def late_over_early(samples: list[Sample], field: str) -> float:
    """The growth over the last three tenths, as a multiple of that over the second to fourth."""
    values = [getattr(sample, field) for sample in samples]
    return (values[-1] - values[-4]) / max(values[3] - values[0], 1e-9)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=100_000, help="in all")
    parser.add_argument("--long", type=int, default=20_000, help="of them, in the one long conversation")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        short = pool.submit(run, many, options.calls - options.long).result()
        single = pool.submit(run, long, options.long).result()
    checks = {
        "many: memory levels off": short[-1].peak_mb < short[-3].peak_mb * 1.03,
        "many: the store grows linearly": late_over_early(short, "store_mb") < 1.25,
        "long: memory grows no faster than the history": late_over_early(single, "peak_mb") < 1.25,
        "long: the store grows linearly": late_over_early(single, "store_mb") < 1.25,
    }
    print("", *(f"{'ok' if passed else 'FAILED':7}{check}" for check, passed in checks.items()), sep="\n")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
