"""What `trimtab serve` costs, against a stand-in on loopback that answers at once: python benchmarks/proxy.py"""

import asyncio
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import aiohttp
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

PATH, STREAMS, ROUNDS, IDLE_SECONDS = "/v1/chat/completions", 200, 200, 3
REPLY = {"choices": [{"message": {"role": "assistant", "content": "Noted."}, "finish_reason": "stop"}]}
CHUNK = b'data: {"choices":[{"index":0,"delta":{"content":"word "}}]}\n\n'
WORDS = "the of and to parcel depot route driver late scan label weight zone van order north south week invoice"
# The last run waits this long instead of a quarter of an hour for conversations to count as idle.
IMPATIENT = f"""
import functools, trimtab.server.app, trimtab.engine.branch_cache as cache
trimtab.server.app.CLEANUP_SECONDS = 1
release = cache.BranchCache.release_idle
cache.BranchCache.release_idle = lambda self, seconds={IDLE_SECONDS}: release(self, seconds)
"""
rng, words, sessions = random.Random(0), WORDS.split(), count()


async def stand_in():
    async def answer(request):
        # A count that differs a little from the engine's, so that correcting it is part of the cost.
        usage = {"prompt_tokens": int(len(await request.read()) / 4.7), "completion_tokens": 2}
        if "stream" not in request.query:
            return web.json_response({**REPLY, "usage": usage})
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(200):
            await response.write(CHUNK)
            await asyncio.sleep(0.05)
        await response.write(b"data: [DONE]\n\n")
        return response

    app = web.Application(client_max_size=1 << 30)
    app.router.add_post("/v1/{path:.*}", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


@contextmanager
def started(*arguments):
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


@contextmanager
def proxy_to(upstream, first=""):
    with tempfile.TemporaryDirectory() as folder:
        options = ("--upstream", upstream, "--window", "200k", "--port", "0", "--store", str(Path(folder, "s.db")))
        with started("-c", f"{first}\nfrom trimtab.cli import main; main()", "serve", *options) as url:
            yield url


def turns(pairs, chars=370):
    def prose():
        return " ".join(rng.choices(words, k=chars // 4))[: chars - 8] + f" {rng.randrange(10**6)}."

    return [{"role": role, "content": prose()} for _ in range(pairs) for role in ("assistant", "user")]


def encoded(messages, **fields):
    return json.dumps({"model": "m", "messages": messages, **fields}).encode()


async def timed(http, url, content, session=None):
    start = time.perf_counter()
    async with http.post(url, data=content, headers={"x-trimtab-session": str(session)} if session else {}) as reply:
        await reply.read()
    return (time.perf_counter() - start) * 1000


async def metrics(http, proxy):
    async with http.get(f"{proxy}/metrics") as reply:
        families = text_string_to_metric_families(await reply.text())
    return {sample.name: sample.value for family in families for sample in family.samples}


def spread(times):
    cuts = statistics.quantiles(times, n=20)
    return f"median {cuts[9]:.2f} ms (p5 {cuts[0]:.2f}, p95 {cuts[-1]:.2f})"


async def added_latency(http, upstream, proxy, label, pairs, chars, length, named):
    """Each conversation starts with `pairs` turns and grows by one a call. Its first call is timed apart."""
    added, first, before = [], [], await metrics(http, proxy)
    while len(added) < ROUNDS:
        messages, session = turns(pairs + 1, chars)[1:], f"s{next(sessions)}" if named else None
        for call in range(length + 1):
            content = encoded(messages)
            direct = await timed(http, upstream + PATH, content)
            (added if call else first).append(await timed(http, proxy + PATH, content, session) - direct)
            messages += turns(1, chars)
    cpu = (await metrics(http, proxy)).get("process_cpu_seconds_total", 0) - before.get("process_cpu_seconds_total", 0)
    print(
        f"{label}, {'by session' if named else 'by history'}, up to {len(content):,} bytes: adds {spread(added)};",
        f"first call {statistics.median(first):.1f} ms; CPU {cpu * 1000 / len(added + first):.1f} ms a call",
    )


async def each_format(http, upstream, proxy):
    for path, key in ((PATH, "messages"), ("/v1/responses", "input"), ("/v1/messages", "messages")):
        for pairs in (5, 500, 5000):
            messages, added = turns(pairs, 370 if pairs < 5000 else 40)[1:], []
            for _ in range(21):
                content = json.dumps({"model": "m", key: messages}).encode()
                added.append(await timed(http, proxy + path, content) - await timed(http, upstream + path, content))
                messages += turns(1)
            print(f"{path}, from {pairs * 2:,} messages: adds {spread(added[1:])}")


def wrapped(upstream):
    import openai

    import trimtab

    def took(client, messages):
        start = time.perf_counter()
        client.chat.completions.create(model="m", messages=messages)
        return (time.perf_counter() - start) * 1000

    plain = openai.OpenAI(base_url=f"{upstream}/v1", api_key="none")
    with tempfile.TemporaryDirectory() as folder:
        client = trimtab.wrap(plain, window=200_000, store=Path(folder, "w.db"))
        for pairs in (5, 500, 5000):
            messages, added = turns(pairs, 370 if pairs < 5000 else 40)[1:], []
            for _ in range(21):
                added.append(took(client, messages) - took(plain, messages))
                messages += turns(1)
            print(f"wrap(), from {pairs * 2:,} messages: adds {spread(added[1:])}")


async def first_sight(http, proxy):
    for pairs in (500, 5000):
        took = await timed(http, proxy + PATH, encoded(turns(pairs)[1:]))
        print(f"A history of {pairs * 2:,} messages that is seen for the first time: {took:.0f} ms")


async def beside_a_big_result(http, proxy):
    rows = [{"id": n, "depot": rng.choice(words), "note": " ".join(rng.choices(words, k=12))} for n in range(45_000)]
    call = {"id": "c1", "type": "function", "function": {"name": "list", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "c1", "content": json.dumps(rows)}
    content = encoded([*turns(1)[1:], {"role": "assistant", "tool_calls": [call]}, result])
    big, small = asyncio.create_task(timed(http, proxy + PATH, content)), []
    while not big.done() or len(small) < 2:
        small.append(await timed(http, proxy + PATH, encoded(turns(1, 60)[1:])))
    print(
        f"A {len(content) / 1e6:.1f} MB result takes {big.result():.0f} ms; {len(small)} small requests beside it:",
        f"median {statistics.median(small):.1f} ms, slowest {max(small):.0f} ms",
    )


async def open_streams(http, proxy):
    bodies = [encoded(turns(25)[1:], stream=True) for _ in range(STREAMS)]
    streams = asyncio.gather(*(timed(http, f"{proxy}{PATH}?stream", body) for body in bodies))
    most_open = most_memory = 0
    while not streams.done():
        now = await metrics(http, proxy)
        most_open = max(most_open, now["trimtab_open_calls"])
        most_memory = max(most_memory, now.get("process_resident_memory_bytes", 0))
        await asyncio.sleep(0.25)
    print(
        f"{most_open:.0f} streams open at once, each of 50 messages and 20 events a second for 10 s:",
        f"{most_memory / 1e6:.0f} MB at most, slowest {max(await streams) / 1000:.1f} s",
    )


async def idle_conversations(http, proxy):
    for wave in range(1, 4):
        for _ in range(100):
            await timed(http, proxy + PATH, encoded(turns(25)[1:]))
        busy = await metrics(http, proxy)
        await asyncio.sleep(IDLE_SECONDS + 2)
        idle = await metrics(http, proxy)
        held = [f"{state['trimtab_conversations_in_memory']:.0f}" for state in (busy, idle)]
        memory = idle.get("process_resident_memory_bytes", 0) / 1e6
        print(f"After {wave * 100} conversations: {held[0]} in memory, then {held[1]} once idle, in {memory:.0f} MB")


async def main(parts):
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as http:
        with started(__file__, "stand-in") as upstream:
            if "latency" in parts:
                with proxy_to(upstream) as proxy:
                    for named in (True, False):
                        await added_latency(http, upstream, proxy, "Small", 0, 60, 10, named)
                        await added_latency(http, upstream, proxy, "1,000 messages", 500, 370, 40, named)
                    await first_sight(http, proxy)
                    await beside_a_big_result(http, proxy)
            if "formats" in parts:
                with proxy_to(upstream) as proxy:
                    await each_format(http, upstream, proxy)
                wrapped(upstream)
            if "streams" in parts:
                with proxy_to(upstream) as proxy:
                    await open_streams(http, proxy)
            if "idle" in parts:
                with proxy_to(upstream, IMPATIENT) as proxy:
                    await idle_conversations(http, proxy)


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["latency", "formats", "streams", "idle"]
    asyncio.run(stand_in() if chosen == ["stand-in"] else main(chosen))
