"""Time each tool-output reducer on generated inputs of 1 KB to 20 MB: python benchmarks/reducers.py [MAX_BYTES]"""

import json
import random
import sys
import time
from collections.abc import Callable
from functools import partial

import toktok

from trimtab.intake.reducers import densify, describe, excerpt, html_text, select_fields

SIZES = [1_000, 100_000, 5_000_000, 20_000_000]
BUDGET = 2000
QUERY = (
    "Why did the refund for order W4821 fail? Check the warehouse, payment gateway and customer notes. 退款失败的原因"
)
WORDS = ["order", "parcel", "depot", "invoice", "late", "the", "of", "sent", "customer", "payment", "route", "stock"]
rng = random.Random(0)


def count(text: str) -> int:
    return toktok.batch_count([text], "o200k_base", threads=1)[0]


def words(number: int) -> str:
    return " ".join(rng.choices(WORDS, k=number))


def row(n: int) -> str:
    address = {"city": rng.choice(["Lyon", "Osaka", "杭州"]), "zip": str(rng.randrange(10_000, 99_999))}
    status = "failed" if n % 997 == 500 else "shipped"
    return json.dumps({"id": f"W{n}", "status": status, "total": n * 7 / 100, "address": address, "note": words(6)})


def generate(size: int, part: Callable[[int], str], separator: str = "\n", around: str = "%s") -> str:
    parts, length = [], 0
    while length < size:
        parts.append(part(len(parts)))
        length += len(parts[-1]) + len(separator)
    return around % separator.join(parts)


INPUTS = {
    "JSON": partial(generate, part=row, separator=", ", around='{"orders": [%s]}'),
    "log": partial(
        generate, part=lambda n: f"2026-03-01 10:{n % 60:02}:07 {'INFO' if n % 997 else 'ERROR'} job {n} {words(3)}"
    ),
    "CSV": partial(generate, part=lambda n: f"W{n},{words(2)},{n * 7 / 100},{words(4)}", around="id,a,total,b\n%s"),
    "source": partial(generate, part=lambda n: f"def step_{n}(order):\n    # {words(8)}\n    return order + {n}\n"),
    "diff": partial(generate, part=lambda n: f"--- a/{n}.py\n+++ b/{n}.py\n@@ -1 +1 @@\n-{words(9)}\n+{words(9)}"),
    "one line": partial(generate, part=lambda n: f"{words(12)} {n}.", separator=" "),
    "XML": partial(
        generate, part=lambda n: f'<case name="{words(4)} {n}">\n  <out>{words(5)}</out>\n</case>', around="<a>\n%s</a>"
    ),
    "YAML": partial(generate, part=lambda n: f"job_{n}:\n  note: {words(5)}\n  limits:\n    cpu: {n}\n    disk: 4"),
    "HTML": partial(generate, part=lambda n: f"<h2>{n}</h2><p>{words(30)} <b>x</b></p>", around="<html>%s</html>"),
}
CUT = partial(excerpt, budget=BUDGET, count=count, handle="m12-482", query=QUERY)
JOBS = [
    ("densify", "JSON", densify),
    ("select_fields", "JSON", partial(select_fields, expression="orders[].{id: id, total: total}")),
    *[("excerpt", kind, CUT) for kind in INPUTS],
    ("describe", "JSON", describe),
    ("describe", "log", describe),
    ("html_text", "HTML", html_text),
]


def milliseconds(job: Callable[[str], object], text: str) -> float:
    """Processor time: the best of five runs, or a single run on a big input."""
    times = []
    for _ in range(5 if len(text) < 1_000_000 else 1):
        start = time.process_time()
        job(text)
        times.append(time.process_time() - start)
    return min(times) * 1000


def main() -> None:
    sizes = [size for size in SIZES if len(sys.argv) < 2 or size <= int(sys.argv[1])]
    texts = {kind: [make(size) for size in sizes] for kind, make in INPUTS.items()}
    print("| ms | " + " | ".join(f"{size // 1000:,} KB" for size in sizes) + " |")
    print("|---" * (len(sizes) + 1) + "|")
    for name, kind, job in JOBS:
        cells = [milliseconds(job, text) for text in texts[kind]]
        print(f"| `{name}`, {kind} | " + " | ".join(f"{ms:,.{2 if ms < 10 else 0}f}" for ms in cells) + " |")


if __name__ == "__main__":
    main()
