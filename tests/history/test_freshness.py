"""What still holds does not depend on when, or in what order, it is asked."""

import random

import pytest

from tests.history.calls import Calls

PATHS = ("a.py", "src/a.py", "/repo/src/a.py", "src/b.py", "c.py", "src/*.py")
POLICIES = {}, {"view_file": {"read_only": True}, "pay": {"invalidates": ["view_file", "balance"]}}


def random_call(rng):
    path, other = rng.sample(PATHS, 2)
    lines = "".join(f"def step_{n}(): return {rng.randrange(2)}\n" for n in range(3))
    text = rng.choice([lines, lines, lines, "Error: no such file"])
    looks = [(tool, {"path": path}, text) for tool in ("read_file", "read_file", "view_file")]
    looks += [("read_file", {"path": path, "offset": 1, "limit": 3}, text)]
    asks = [
        (tool, {"account": rng.randrange(3)}, rng.choice(["8 euros", "Error: busy"])) for tool in ("balance", "track")
    ]
    others = [
        ("pay", {"account": 1}, "Paid."),
        ("write_file", {"path": path, "content": lines}, "ok"),
        ("edit_file", {"path": path, "old": "step_1(): return 0", "new": "step_1(): return 1"}, "ok"),
        ("grep", {"pattern": "step_1"}, f"{path}:2:def step_1(): return 0"),
        ("bash", {"command": rng.choice([f"mv {path} {other}", f"cat {path}", "cd src"])}, ""),
    ]
    return rng.choice(rng.choices([looks, asks, others], [6, 2, 1])[0])


def state_of(calls, result):
    freshness = calls.archive.freshness
    fate = freshness.fate(result)
    return fate and (fate.kind, fate.by.seq, fate.by.part), freshness.holding_lines(result)


@pytest.mark.parametrize("tools", POLICIES)
@pytest.mark.parametrize("seed", range(20))
def test_asking_about_a_few_texts_gives_what_following_every_call_does(tools, seed):
    rng, followed, reopened, pairs = random.Random(seed), Calls(tools=tools), Calls(tools=tools), []
    for _ in range(120):
        call = random_call(rng)
        results = followed.call(*call), reopened.call(*call)
        pairs += [results, tuple(result.asked_by for result in results)]
        outdated = len(followed.archive.freshness.fates)
        if rng.random() < 0.3:
            known, asked = rng.choice(pairs[-rng.choice([12, 240]) :])
            assert state_of(reopened, asked) == state_of(followed, known)
    assert outdated == len(reopened.archive.freshness.fates) > 20
    assert [state_of(reopened, asked) for _, asked in pairs] == [state_of(followed, known) for known, _ in pairs]
    files = [[(file.name, file.last_use) for file in calls.archive.files] for calls in (followed, reopened)]
    assert files[0] == files[1]
