import copy
import random

import pytest

from tests.evaluation.talks import Talk
from tests.validators import check_anthropic, check_chat, check_responses
from trimtab import ConfigError
from trimtab.evaluation import load_strategy, replay
from trimtab.evaluation.baselines import MASK
from trimtab.evaluation.parts import Reader, size_of

CHECKS = {"chat": check_chat, "anthropic": check_anthropic, "responses": check_responses}


@pytest.mark.parametrize("wire", CHECKS)
@pytest.mark.parametrize("name", ["keep-last", "mask", "default"])
@pytest.mark.parametrize("seed", range(3))
def test_every_request_fits_and_is_valid(wire, name, seed):
    chance, talk = random.Random(seed), Talk(wire)
    for turn in range(12):
        steps = [("run", {"n": n}, f"字 word{n} " * chance.choice([1, 30, 900])) for n in range(chance.randrange(5))]
        talk.turn(f"Request {turn}. " + "more " * chance.choice([0, 0, 2000]), *steps)
    case = talk.case()
    before, reader = copy.deepcopy(case.body), Reader(case.wire)
    with load_strategy(name).start(case.wire, 900) as manager:
        for call in case.calls():
            request = manager.fit(call.body)
            CHECKS[wire](request)
            assert size_of(reader.parts(request)) <= 900
    assert case.body == before


def test_keep_last_cuts_rarely_so_that_it_caches():
    calls = replay(Talk().filler(60, words=10).case(), "keep-last").calls
    cuts = [call for call in calls[1:] if call.cached_tokens < call.tokens / 2]
    assert 2 < len(cuts) < len(calls) / 8


def test_mask_keeps_more_turns_than_keep_last_by_blanking_results():
    case = Talk().filler(10).case(must_see=["List shelf 1.", MASK], must_not_see="item1x1")
    assert replay(case, "mask").passed
    assert len(replay(case, "keep-last").failures) == 2


@pytest.mark.parametrize("name", ["keep-last", "default"])
def test_closing_questions_do_not_see_each_other(name):
    probes = [{"ask": "Where is the zebra?"}, {"ask": "And now?", "needs": "zebra"}]
    assert replay(Talk().filler(2).case(probes=probes), name).calls[-1].unseen == ["zebra"]


def test_a_requests_own_max_tokens_takes_no_room_from_the_engine():
    talk = Talk().filler(5)
    case = talk.case().of({**talk.body, "max_tokens": 800}, budget=1200)
    assert replay(case).summary["tokens"] == replay(case, "full").summary["tokens"]


def test_a_strategy_comes_from_a_name_or_a_file(tmp_path):
    (tmp_path / "mine.toml").write_text("[prices]\ncache_read = 0.5\n")
    mine = load_strategy(str(tmp_path / "mine.toml"))
    assert (mine.name, mine.prices.cache_read, load_strategy("coding").name) == ("mine", 0.5, "coding")
    with pytest.raises(ConfigError, match=r"keeplast is not.*keep-last"):
        load_strategy("keeplast")
