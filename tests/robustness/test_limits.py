"""Input past each limit, and repetitive input below it, in a child whose memory and processor time are capped."""

import gzip
import json
import random
import resource
from contextlib import contextmanager
from functools import reduce
from itertools import repeat
from pathlib import Path

import pytest

from tests.histories import WIRES, History, log_text
from tests.robustness.stores import WINDOW, forked, hello
from trimtab import Context, InputError
from trimtab.intake.files import read_requests

pytestmark = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="the cap on memory needs Linux")


@pytest.fixture(scope="module", autouse=True)
def loaded():
    History().chatter(30).user("Go on.").fit(Context(WINDOW, user="ana"))


@contextmanager
def capped():
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 30), -1))
    resource.setrlimit(resource.RLIMIT_CPU, (20, -1))
    with Context(WINDOW, session="s", user="ana") as context:
        yield context


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), [])


def circular():
    message = dict(HI)
    message["self"] = message
    return message


def sparse_file(folder, size):
    with (path := folder / "big.txt").open("wb") as file:
        file.truncate(size)
    return path


def saved(folder, data):
    (path := folder / "saved.json").write_bytes(data)
    return path


HI = {"role": "user", "content": "Hi."}
PAST_A_LIMIT = {
    "messages": ("200,000", lambda c, _: c.fit([HI] * 200_001)),
    "endless messages": ("200,000", lambda c, _: c.fit(repeat(HI))),
    "a message": ("64,000,000", lambda c, _: c.fit([{"role": "user", "content": "a" * 64_000_001}])),
    "a message's depth": ("100 levels", lambda c, _: c.fit([{**HI, "extra": nested(100_000)}])),
    "a circular message": ("100 levels", lambda c, _: c.fit([circular()])),
    "a tool's depth": ("100 levels", lambda c, _: c.fit([HI], [{"type": "function", "function": nested(100_000)}])),
    "a field's depth": ("100 levels", lambda c, _: c.fit_request({"messages": [HI], "metadata": nested(100_000)})),
    "documents": ("1,000", lambda c, _: c.fit([HI], documents=repeat({"id": 1, "text": "a"}))),
    "a retrieved chunk": ("64,000,000", lambda c, _: c.fit([HI], documents=[{"id": 1, "text": "a " * 32_000_001}])),
    "a name": ("512", lambda c, _: c.fit([HI], session="a" * 513)),
    "a pin": ("100,000", lambda c, _: c.conversation().pin("a" * 100_001)),
    "pins": ("1,000", lambda c, _: [c.conversation().pin(str(n)) for n in range(1001)]),
    "recalled passages": ("1,000", lambda c, _: c.conversation().recall("a", 1001)),
    "a memory": ("4,000", lambda c, _: c.memory().add("a" * 4001)),
    "a document": ("100,000,000", lambda c, _: c.knowledge().add_text("a" * 100_000_001, source="a")),
    "a document's file": ("100", lambda c, folder: c.knowledge().add(sparse_file(folder, 1 << 36))),
    "a transcript": ("256 MiB", lambda _, folder: read_requests(sparse_file(folder, 1 << 36))),
    "a packed transcript": ("256 MiB", lambda _, f: read_requests(saved(f, gzip.compress(bytes(1 << 22)) * 1000))),
    "a transcript's depth": ("nested", lambda _, folder: read_requests(saved(folder, b"[" * 10**6))),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_by_name_and_the_conversation_goes_on(limit, tmp_path):
    def refuse():
        with capped() as context:
            hello().fit(context)
            with pytest.raises(InputError, match=PAST_A_LIMIT[limit][0]):
                PAST_A_LIMIT[limit][1](context, tmp_path)
            assert hello().say("Hi.").user("Go on.").fit(context, window=20_000).report.call == 2

    with forked(refuse):
        pass


@pytest.mark.parametrize("wire", WIRES)
def test_deep_json_and_html_in_a_result_are_shown_as_text(wire):
    def fit():
        with capped() as context:
            for deep in ("[" * 10**5 + "]" * 10**5, '{"a":' * 900 + "1" + "}" * 900, "<html>" + "<div>" * 10**5):
                assert History(wire).user("Look.").call("fetch", {}, deep).fit(context).tokens

    with forked(fit):
        pass


@pytest.mark.parametrize("wire", WIRES)
def test_the_text_counted_for_parallel_results_grows_in_step_with_their_number(wire):
    def counted(results):
        sizes, rng = [], random.Random(0)
        history = History(wire).user("Look.").calls([("fetch", {"n": n}, log_text(rng, 300)) for n in range(results)])
        history.fit(Context(20_000, tokenizer=lambda text: sizes.append(len(text)) or len(text) // 4))
        return sum(sizes)

    assert counted(60) < 6 * counted(15)


@pytest.mark.parametrize("unit", ["a", " ", "\n", "> ", "§", "<a>", "1", "1.", ".", "-", "中", '"', "a/"])
def test_a_long_run_of_one_thing_is_fitted_wherever_it_stands(unit):
    run = unit * (100_000 // len(unit)) + "x"

    def fit():
        with capped() as context:
            History().user(run).fit(context)
            History().user("Look.").call("fetch", {}, run).fit(context)
            History().user("Look.").call("fetch", {}, json.dumps([{"text": run}])).fit(context)
            History().user("Look.").call("write", {"text": run}, "ok").say("Done.").user("Go on.").fit(context)

    with forked(fit):
        pass
