"""Time a turn for a user with a short past, with a long one, and among many other users.

Usage: python benchmarks/memory.py FOLDER [--sessions 2000] [--users 10000]

The SQLite stores in FOLDER are filled on the first run, and reused after that. Times are of the processor.
"""

import argparse
import random
import statistics
import time
from pathlib import Path

from search import Language

from trimtab import Context

ENGLISH, TURNS = Language("en"), 30


def words(rng, count):
    return " ".join(rng.choices(ENGLISH.words, cum_weights=ENGLISH.weights, k=count))


def session(rng):
    texts = [f"Never book {words(rng, 3)} for me. Can you find {words(rng, 12)}?", words(rng, 50)]
    texts += [f"What about {words(rng, 10)}?", words(rng, 50)]
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def fill(path, sessions, users):
    rng = random.Random(0)
    with Context(32_000, store=path) as context:
        for number in range(max(sessions, users)):
            if number < users:
                context.fit([{"role": "user", "content": f"I prefer {words(rng, 3)}."}], user=f"u{number}")
            if number % (max(sessions, users) // sessions) == 0:
                context.fit(session(rng), user="ada", session=f"s{number}")


def measure(path):
    """Milliseconds: to open the store and answer, and the medians of an opening task, a later task and a question."""
    rng, start, times = random.Random(1), time.process_time(), []
    with Context(32_000, store=path, user="ada") as context:
        for _ in range(TURNS):
            history, name = [], f"new {time.time()}"
            for form in ("Find {} for tomorrow.", "Now compare {}.", "What did we say about {}?"):
                history.append({"role": "user", "content": form.format(words(rng, 6))})
                context.fit(history, session=name)
                times.append((time.process_time() - start) * 1000)
                history.append({"role": "assistant", "content": "Done."})
                start = time.process_time()
    return [times[0], *(statistics.median(times[3 + at :: 3]) for at in range(3))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sessions", type=int, default=2000)
    parser.add_argument("--users", type=int, default=10_000)
    given = parser.parse_args()
    with Context(32_000, user="warm") as warm:
        for name in "ab":
            warm.fit(session(random.Random(name)), session=name)
    print("| Sessions | Other users | Opening the store, and a turn | An opening task | A later task | A question |")
    for sessions, users in (20, 0), (given.sessions, 0), (20, given.users):
        if not (path := given.folder / f"memory-{sessions}-{users}.db").exists():
            fill(path, sessions, users)
        print(f"| {sessions:,} | {users:,} | " + " | ".join(f"{ms:.1f}" for ms in measure(path)) + " |", flush=True)
