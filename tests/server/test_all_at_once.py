"""Served tools, tools on demand, the agent's own summaries, vectors and memory together, for several callers."""

import os
import random
import re
import zlib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import trimtab
from tests.lifecycle.test_privacy import stored
from tests.served_model import THINK, WEATHER, WIRES, Agent, Model, sdk
from tests.server.serving import in_thread
from tests.summaries import QUESTION, settle
from tests.upstream import size_of
from trimtab.wire import wire_named

SEEDS = int(os.environ.get("TRIMTAB_TEST_SEEDS", "1"))
WINDOW, TURNS, DAY = 3000, 5, 86_400
MARK, SECRET, SUMMED = re.compile(r"zq[a-z]{5}"), "hush7731x", "All in all"
# Each caller's key, user and session. The last two cannot be told apart until their second turn.
CALLERS = {
    "zqalpha": ("one", "ada", "s"),
    "zqbravo": ("two", "ada", "s"),
    "zqdelta": ("one", "bob", None),
    "zqhotel": ("one", None, None),
    "zqindia": ("one", None, None),
}


def embed(texts):
    return [[sum(zlib.crc32(word.encode()) % 8 == n for word in text.split()) + 1 for n in range(8)] for text in texts]


class Parrot(Model):
    """It refuses an invalid request, and repeats every mark that it is shown."""

    def __init__(self, upstream, chance):
        super().__init__(upstream)
        self._chance = chance
        self.says(*[self._parts] * 1000)

    def _parts(self, received):
        assert size_of(received.body) <= WINDOW
        marks, chance = " ".join(sorted(set(MARK.findall(received.text)))), self._chance
        if QUESTION in received.text:
            return [f"<handover>{SUMMED}, each crate of {marks} left the depot.\nIt was on time.</handover>"]
        steps = [
            ("trimtab_recall", {"query": f"crate {marks} {SECRET}"}),
            ("trimtab_expand", {"handle": chance.choice(re.findall(r"\bm\d+-\d{3}", received.text) or ["m0-000"])}),
            ("trimtab_find_tools", {"query": f"gauge {chance.randrange(30)}"}),
            WEATHER,
        ]
        return [THINK, *(chance.sample(steps, chance.choice([1, 2])) if chance.random() < 0.3 else [f"For {marks}."])]


@contextmanager
def started(way, upstream, wire, agents, settings):
    """A new server or Context, with a client for each agent."""
    with ExitStack() as running:
        if way == "proxy":
            server = running.enter_context(in_thread(f"{upstream.url}/v1", WINDOW, settings=settings, on_error="raise"))
            context, url = server.context, server.url
        else:
            context, url = running.enter_context(trimtab.Context(WINDOW, **settings)), upstream.url
        for mark, (key, *names) in CALLERS.items():
            headers = {f"x-trimtab-{kind}": name for kind, name in zip(("user", "session"), names, strict=True) if name}
            client = running.enter_context(sdk(wire, url).with_options(api_key=key, default_headers=headers))
            agents[mark].client = client if way == "proxy" else trimtab.wrap(client, context=context, on_error="raise")
        yield context


@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_crosses_between_callers_or_outlasts_its_erasure(upstream, store, seed, caplog):
    on_postgres, now = store.startswith("postgres"), [1_800_000_000]
    chance, wire, way = random.Random(seed), WIRES[(seed + 1) % 3], ("proxy", "wrap")[(seed + on_postgres) % 2]
    settings = {"store": store, "summarizer": "same", "embedder": embed, "clock": lambda: now[0], "retention": DAY}
    settings |= {"policy": {"tools_on_demand": True}, "redact": lambda text: text.replace(SECRET, "[x]")}
    tools = [wire_named(wire).tool_definition(f"gauge_{n}", f"Read gauge {n}.", {"type": "object"}) for n in range(30)]
    agents = {mark: Agent(wire, None, False) for mark in CALLERS}
    Parrot(upstream, chance)

    def talk(turns):
        for turn in turns:
            for mark, agent in agents.items():
                now[0] += 20
                agent.more_tools, agent.stream = tools, chance.random() < 0.5
                crates = " ".join(f"The crate {turn}-{n} of {mark} left the depot on time." for n in range(10))
                said = f"I live in {mark}. Never use code {SECRET}. {crates}" if turn else "Hello."
                agent.ask(None if turn and agent.calls else said)
                settle()

    with started(way, upstream, wire, agents, settings):
        talk(range(TURNS))
    with started(way, upstream, wire, agents, settings) as context:
        talk(range(TURNS, 2 * TURNS))
        for call in upstream.calls:
            marks, key = set(MARK.findall(call.text)), call.headers.get("x-api-key") or call.headers["authorization"]
            assert len(marks) <= 1 and all(key.endswith(CALLERS[mark][0]) for mark in marks)
        assert any(SUMMED in call.text for call in upstream.calls) and SECRET not in stored(context)
        rows = context.log.conversations()
        assert len(rows) == len(CALLERS)
        tenant = next(row.owner.tenant for row in rows if row.owner.user == "bob")
        context.forget("s", user="ada", tenant=tenant)
        context.forget(user="bob", tenant=tenant)
        assert set(MARK.findall(stored(context))) == {"zqbravo", "zqhotel", "zqindia"}
        now[0] += 2 * DAY
        assert context.cleanup() == 3
        files = [] if on_postgres else Path(store).parent.glob("store.db*")
        left = stored(context) + "".join(path.read_text("latin-1") for path in files)
        assert not [word for word in (*CALLERS, SECRET) if word in left]
    # The scripted model always claims to have read 100 tokens.
    assert [said for said in caplog.messages if "counted 100" not in said] == []
