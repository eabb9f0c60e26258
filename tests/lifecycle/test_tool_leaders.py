"""The search that skips most tools gives what scoring them all would."""

import random

import pytest

from trimtab.routing.leaders import EvenRanker, leaders


@pytest.mark.parametrize("seed", range(20))
def test_the_leaders_are_the_first_of_a_full_ranking(seed):
    chance, words = random.Random(seed), [f"w{number}" for number in range(30)]
    weights = [1 / (rank + 1) for rank in range(len(words))]
    ranker = EvenRanker(chance.choices(words, weights, k=chance.randint(1, 8)) for _ in range(400))
    for limit in (1, 3, 20, 500):
        query = ranker.query(dict.fromkeys(chance.sample(words, chance.randint(1, 12)), 1), len(ranker))
        scores = ranker.scores(query, len(ranker))
        found = leaders(ranker.terms(query), limit)
        assert len(set(found)) == len(found)
        assert [scores[entry] for entry in found] == pytest.approx(sorted(scores.values(), reverse=True)[:limit])


def test_the_earlier_of_equals_comes_first():
    ranker = EvenRanker([["other"], *[["same"]] * 50])
    assert leaders(ranker.terms(ranker.query({"same": 1}, len(ranker))), 3) == [1, 2, 3]
