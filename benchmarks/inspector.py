"""Time the inspector in Chromium on a long, made-up conversation.

Usage: python benchmarks/inspector.py STORE [--calls 5000] [--window 32000]

STORE is a SQLite file or a PostgreSQL URL. It is filled on the first run, and reused after that.
Each round starts a new server and a new browser profile, so nothing is cached. Needs playwright, and chromium on PATH.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from itertools import islice

from playwright.sync_api import sync_playwright

from trimtab import Context
from trimtab.evaluation.synthetic import conversation

ROUNDS = 5
# Checked on each frame. A locator backs off to half a second between checks, which would be timed too.
SETTLED = "() => document.body?.ariaBusy === 'false'"


def fill(store, calls, window):
    with Context(window, store=store, session="dispatch-desk") as context:
        if not context.log.conversations():
            for call in islice(conversation(calls // 3 + 1).calls(), calls):
                context.fit_request(call.body)


def visit(page, address):
    """The name of each step, once the page has drawn it."""
    page.goto(address, wait_until="commit")
    yield "open the page"
    page.keyboard.press("ArrowLeft")
    yield "step to another call"
    page.fill("#text", "night slot")
    page.press("#text", "Enter")
    yield "why"
    for tab in ("note", "diff", "rules", "memory", "tools", "flow", "bill", "request"):
        page.evaluate("tab => document.querySelector(`#tabs [name=${tab}]`).click()", tab)
        yield tab


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--calls", type=int, default=5000)
    parser.add_argument("--window", type=int, default=32_000)
    options = parser.parse_args()
    fill(options.store, options.calls, options.window)
    command = [sys.executable, "-m", "trimtab", "ui", "--store", options.store, "--port", "0"]
    timings = defaultdict(list)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(ROUNDS):
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
                try:
                    page = browser.new_page(viewport={"width": 1440, "height": 900})
                    address = server.stdout.readline().split()[-1]
                    start = time.perf_counter()
                    for step in visit(page, address):
                        page.wait_for_function(SETTLED)
                        page.evaluate("new Promise(requestAnimationFrame)")
                        timings[step].append(time.perf_counter() - start)
                        assert not page.locator("[role=alert]").count(), page.inner_text("#panel")
                        start = time.perf_counter()
                    totals = page.inner_text("#totals b")
                    page.close()
                finally:
                    server.terminate()
    print(f"{totals}; median and worst of {ROUNDS} rounds")
    for step, seconds in timings.items():
        print(f"{step:22}{statistics.median(seconds) * 1000:7.0f} ms{max(seconds) * 1000:7.0f} ms")


if __name__ == "__main__":
    main()
