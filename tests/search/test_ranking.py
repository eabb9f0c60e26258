import random

import pytest

from trimtab.text.queries import index_terms, query_terms, unordered_index_terms
from trimtab.text.ranking import Ranker

ENTRIES = [
    "Refunds take five working days to reach a card.",
    "Parcels over 30 kg go by pallet, and take two days.",
    "The depot opens at six on working days.",
    "退款会在五个工作日内退回银行卡。",
    "超过三十公斤的包裹改用托盘运输。",
]


def strong(question):
    ranker = Ranker(map(index_terms, ENTRIES))
    query = ranker.query(query_terms(question), len(ranker))
    scores = ranker.scores(query, len(ranker))
    ranked = sorted(scores, key=scores.get, reverse=True)
    return [at for at in ranked if query.is_strong(ranker.held(query, at, at + 1))]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("When will the refund reach my card?", [0]),
        ("包裹太重的话用托盘吗？", [4]),
        ("Which days suit a picnic beside the old mill pond?", []),
        ("Thanks, that is great.", []),
        ("", []),
    ],
)
def test_only_a_strong_match_passes_the_gate(question, expected):
    assert strong(question) == expected


@pytest.mark.parametrize("seed", range(5))
def test_later_entries_never_change_a_search_of_earlier_ones(seed):
    rng = random.Random(seed)
    entries = [rng.choices("abcdefghijkl", k=rng.randrange(9)) for _ in range(40)]
    end, terms = rng.randrange(40), dict.fromkeys(rng.sample("abcdefghijklmn", 4), 1.0)
    alone, longer = Ranker(entries[:end]), Ranker(entries)
    query = alone.query(terms, end)
    expected = alone.scores(query, end)
    for ranker in (longer, longer.before(end)):
        assert ranker.scores(ranker.query(terms, end), end) == expected
    for at, score in expected.items():
        length = len(entries[at]) * end / sum(map(len, entries[:end]))
        assert query.score(alone.held(query, at, at + 1), length) == pytest.approx(score)


def test_the_terms_of_stored_indexes_stay_as_they_are():
    assert index_terms("Please do NOT ship the ORD-42 parcels in C++, 我的发票") == [
        *("pleas", "ship", "ord", "42", "parcel", "c", "我的", "的发", "发票"),
        *("ord-42", "c++", "NOT", "我", "的", "发", "票"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Please do NOT ship the ORD-42 parcels in C++ or C#, 我的发票 我的",
        "  12→from a.b import c_d  # src/a.py:3, me@x.org, ＩＴ, naïve\xa0café \ud83d",
        "x" * 500 + "/y--z ... -IT- +#",
    ],
)
def test_an_index_in_memory_has_the_terms_of_a_stored_one_and_the_file_name_of_each_path(text):
    names = [name for name in ("a.py",) if f"/{name}" in text]
    assert sorted(unordered_index_terms(text)) == sorted(index_terms(text) + names)


@pytest.mark.parametrize("sign", ["→", "—", "✓", "\xa0", "\ud83d"])
def test_a_sign_parts_words_whether_or_not_the_text_has_other_letters(sign):
    text = f"12{sign}import a.b{sign}NOT{sign}c++ end."
    assert sorted(index_terms(f"{text} é")) == sorted([*index_terms(text), "é"])
