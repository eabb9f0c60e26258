"""Time the library on generated agent conversations.

python benchmarks/engine.py [--store postgresql://...] [--only calls,chats,windows,results,reads,start,commands]
"""

import argparse
import asyncio
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from trimtab import Context

WORDS = (  # noqa: SIM905
    "account balance batch cache client config cursor deploy draft error export field filter handler index invoice "
    "ledger limit merge order parser payment queue record refund report request retry route schema session shipment "
    "status storage stream supplier ticket timeout token upload vendor worker"
).split()
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("read_file", "query", "run")]
SYSTEM = {"role": "system", "content": "You are a careful engineering assistant."}
TIMED_CALLS = 200


def prose(rng, words):
    return " ".join(rng.choices(WORDS, k=words)).capitalize() + "."


def talk(rng, words):
    """A few words are common and most are rare, as in real talk."""
    ranks = (int(len(WORDS) ** (2 * rng.random())) - 1 for _ in range(words))
    return " ".join(WORDS[rank // len(WORDS)] + WORDS[rank % len(WORDS)] for rank in ranks).capitalize() + "."


def name(rng):
    return "_".join(rng.choices(WORDS, k=2))


def result(rng, tool, size):
    if tool == "query":
        rows = [{"id": f"ORD-{rng.randrange(10**6)}", "status": rng.choice(WORDS)} for _ in range(size // 45 + 1)]
        return json.dumps(rows)
    line = "def {}({}):\n    return {}.{}\n" if tool == "read_file" else "INFO {} {} took {} {}\n"
    return "".join(line.format(name(rng), name(rng), rng.randrange(999), name(rng)) for _ in range(size // 60 + 1))


def step(rng, number, size=None, tool=None):
    """Two messages: a tool call with its result, or now and then an answer and the user's next turn."""
    if number % 10 == 9 and size is None:
        return [{"role": "assistant", "content": prose(rng, 40)}, {"role": "user", "content": prose(rng, 14)}]
    tool = tool or rng.choice(TOOLS)["function"]["name"]
    arguments = json.dumps({"path" if tool == "read_file" else "target": f"src/{name(rng)}.py"})
    call = {"id": f"call_{number}", "type": "function", "function": {"name": tool, "arguments": arguments}}
    output = result(rng, tool, size or int(rng.lognormvariate(6.3, 1)))
    return [
        {"role": "assistant", "content": prose(rng, 15), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def history_of(rng, length):
    messages = [SYSTEM, {"role": "user", "content": "Fix the invoice export. Never change the ledger schema."}]
    while len(messages) < length:
        messages += step(rng, len(messages) // 2)
    return messages


def milliseconds(action, *args, **kwargs):
    start = time.perf_counter()
    action(*args, **kwargs)
    return (time.perf_counter() - start) * 1000


def row(label, times):
    print(
        f"| {label} | {statistics.median(times):,.2f} | {statistics.mean(times):,.2f} | {max(times):,.1f} |", flush=True
    )


def grown(store, length, window=32_000):
    """A conversation of this length that has made its first call."""
    rng, context = random.Random(length), Context(window, store=store, session=uuid.uuid4().hex)
    messages = history_of(rng, length)
    context.fit(messages, TOOLS)
    return rng, context, messages


def next_calls(rng, messages, fit, calls=TIMED_CALLS):
    times = []
    for _ in range(calls):
        messages += step(rng, len(messages) // 2)
        times.append(milliseconds(fit, messages, TOOLS))
    return times


def calls(store):
    for length in (10, 1000, 10_000):
        rng, context, messages = grown(store, length)
        count = 20 if length == 10 else TIMED_CALLS
        next_calls(rng, messages, context.fit, count // 10)
        row(f"`fit`, from {length:,} messages", next_calls(rng, messages, context.fit, count))
        with asyncio.Runner() as runner:
            times = next_calls(rng, messages, lambda *args: runner.run(context.afit(*args)), count)  # noqa: B023
        row(f"`afit`, from {length:,} messages", times)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB\n")


def chats(store):
    for session in (uuid.uuid4().hex, None):
        rng, context = random.Random(0), Context(4000, store=store, session=session)
        messages, turns, edits = [SYSTEM], list[float](), list[float]()
        for _ in range(500):
            messages.append({"role": "user", "content": f"{talk(rng, 6)} {talk(rng, 6)}"})
            turns.append(milliseconds(context.fit, messages))
            if len(messages) > 900:
                messages[-1] = {"role": "user", "content": f"{talk(rng, 6)} {talk(rng, 6)}"}
                edits.append(milliseconds(context.fit, messages))
            messages.append({"role": "assistant", "content": talk(rng, 20)})
        named = "with a session" if session else "without a session"
        row(f"`fit`, a turn in a chat of 800 messages, window of 4,000, {named}", turns[400:450])
        row("the user edits their last message", edits)


def windows(store):
    for window in (4000, 32_000, 128_000, 1_000_000):
        rng, context, messages = grown(store, 4000, window)
        row(f"`fit`, window of {window:,}, from 4,000 messages", next_calls(rng, messages, context.fit, 1000))


def results(store):
    for size, label in ((1000, "1 KB"), (100_000, "100 KB"), (5_000_000, "5 MB"), (20_000_000, "20 MB")):
        rng, context, messages = grown(store, 10)
        arrivals, afterwards = [], []
        for tool in ("query", "read_file", "run"):
            messages += step(rng, len(messages) // 2, size, tool)
            arrivals.append(milliseconds(context.fit, messages, TOOLS))
            afterwards += next_calls(rng, messages, context.fit, 20)
        row(f"`fit`, a {label} result arrives", arrivals)
        row("the 20 calls after each", afterwards)


def reads(store):
    for length in (10, 1000, 10_000):
        rng, context, _ = grown(store, length)
        conversation = context.conversation()
        handle = conversation.recall("invoice export")[0].handle
        row(f"`recall`, {length:,} messages", [milliseconds(conversation.recall, prose(rng, 4)) for _ in range(50)])
        row(f"`expand`, {length:,} messages", [milliseconds(conversation.expand, handle) for _ in range(50)])
    memory = context.memory(uuid.uuid4().hex)
    row("`memory.add`", [milliseconds(memory.add, prose(rng, 8), key=f"key {at}") for at in range(1000)])
    row("`memory.search`, 1,000 records", [milliseconds(memory.search, prose(rng, 4)) for _ in range(50)])


REOPEN = """
import json, sys
from trimtab import Context
body = json.load(open(sys.argv[1]))
Context(32_000, store=sys.argv[2], session=sys.argv[3]).fit(body["messages"], body["tools"])
"""


def process(*command):
    return milliseconds(subprocess.run, [sys.executable, *map(str, command)], check=True, capture_output=True)


def start(store):
    row("a new process imports", [process("-c", "import trimtab") for _ in range(5)])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "request.json")
        for length in (10, 1000, 10_000):
            rng, context, messages = grown(store, length)
            times = []
            for _ in range(5):
                messages += step(rng, len(messages) // 2)
                file.write_text(json.dumps({"messages": messages, "tools": TOOLS}))
                times.append(process("-c", REOPEN, file, store, context.conversation().session))
            row(f"a new process imports, reopens {length:,} messages and fits", times)


def commands(store):
    rng, context, messages = grown(store, 10)
    next_calls(rng, messages, context.fit, 495)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "request.json")
        file.write_text(json.dumps(messages))
        stored = ("--store", store)
        for label, arguments in {
            "--help": (),
            "demo": (),
            "fit": (file, "--window", "32k"),
            "show": stored,
            "diff": stored,
            "why": ("ledger schema", *stored),
            "memory list": stored,
        }.items():
            row(f"`trimtab {label}`", [process("-m", "trimtab", *label.split(), *arguments) for _ in range(3)])


def main():
    parts = {part.__name__: part for part in (calls, chats, windows, results, reads, start, commands)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--store", help="a PostgreSQL URL; by default a new SQLite file")
    parser.add_argument("--only", default=",".join(parts))
    options = parser.parse_args()
    print("| Case | Median ms | Mean ms | Worst ms |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for part in options.only.split(","):
            parts[part](options.store or str(Path(folder, "store.db")))


if __name__ == "__main__":
    main()
