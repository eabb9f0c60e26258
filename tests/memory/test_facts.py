import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trimtab.history.facts import facts_in_result, facts_in_sentence


def stated(sentence):
    return {fact.key: fact.value for fact in facts_in_sentence(sentence)}


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("My name is Ada Lovelace.", {"name": "Ada Lovelace"}),
        ("Hi, my name is Priya and I live in Pune.", {"name": "Priya", "home": "Pune"}),
        ("I live in 杭州", {"home": "杭州"}),
        ("I moved to 成都", {"home": "成都"}),
        ("i live in new york", {"home": "new york"}),
        ("I’ve just moved from Leeds to San Francisco last week.", {"home": "San Francisco"}),
        ("I live in Leeds, what is the weather like?", {"home": "Leeds"}),
        ("I live in Berlin and work at Siemens.", {"home": "Berlin", "employer": "Siemens"}),
        ("I work as a nurse at Mercy Hospital.", {"job": "nurse", "employer": "Mercy Hospital"}),
        ("My new e-mail address is ada@example.com.", {"email": "ada@example.com"}),
        ("My phone number is +44 20 7946 0000", {"phone": "+44 20 7946 0000"}),
        ("My address is 12 Mill Lane, Leeds, LS1 4AB.", {"address": "12 Mill Lane, Leeds, LS1 4AB"}),
        ("My birthday is March 3, 1990.", {"birthday": "March 3, 1990"}),
        ("Actually, my budget is now $5,000.", {"budget": "$5,000"}),
        ("Our approval threshold is 1,000 euros.", {"approval threshold": "1,000 euros"}),
        ("Remember that my customer ID is C-1042.", {"customer id": "C-1042"}),
        ("My order number is ORD-42.", {"order:ord-42": "ORD-42"}),
        ("My favourite colour is green.", {"favorite color": "green"}),
        ("My dog's name is Biscuit.", {"dog's name": "Biscuit"}),
        ("I prefer window seats.", {"taste:window seats": "prefers window seats"}),
        ("I don't like cilantro.", {"taste:cilantro": "does not like cilantro"}),
        ("I'm allergic to nuts and eggs.", {"allergy:nuts": "allergic to nuts", "allergy:eggs": "allergic to eggs"}),
        ("I'm allergic to nuts, eggs and soy.", {f"allergy:{x}": f"allergic to {x}" for x in ("nuts", "eggs", "soy")}),
        ("我叫王小明，住在杭州。", {"name": "王小明", "home": "杭州"}),
        ("我上个月搬到成都了。", {"home": "成都"}),
        ("我在阿里巴巴工作", {"employer": "阿里巴巴"}),
        ("我的手机号是13800138000。", {"phone": "13800138000"}),
        ("我的预算改成8000元", {"budget": "8000元"}),
        ("请记住，我的工号是 A1024。", {"工号": "A1024"}),
        ("我对花生和海鲜过敏。", {"allergy:花生": "对花生过敏", "allergy:海鲜": "对海鲜过敏"}),
        ("我的订单号是 SO-2024。", {"订单:so-2024": "SO-2024"}),
        ("我不喜欢香菜", {"taste:香菜": "不喜欢香菜"}),
        ("我最喜欢的颜色是蓝色。", {"最喜欢的颜色": "蓝色"}),
    ],
)
def test_statements_become_facts(sentence, expected):
    assert stated(sentence) == expected


@pytest.mark.parametrize(
    "sentence",
    [
        "Do I live in Paris?",
        "My budget is 500?",
        "I live in Paris, right?",
        "If I moved to Paris, my budget is 900.",
        "I don't live in Paris.",
        "I used to live in Paris.",
        "I live in fear of merge conflicts.",
        "I moved to Python 3.12.",
        "I moved to Postgres last week.",
        "My sister lives in Paris.",
        "My wife's email is eve@example.com.",
        "My old address is 1 Mill Lane.",
        "Bob said, my name is Bob.",
        "Translate this, I live in Paris.",
        "My code is broken.",
        "My email is not working.",
        "My name is misspelled.",
        "My order is late.",
        "My budget is not 500.",
        "My question is simple.",
        "I like it.",
        "I like the second one.",
        "I love how you did that.",
        "Call me Monday.",
        "My password is hunter2.",
        "My access code is 483920.",
        "My error code is E1234.",
        "My budget is 500, no wait, 600.",
        "In the story, I live in Mordor.",
        "以前，我住在北京。",
        "我搬到新服务器了。",
        "我住院了。",
        "我住在哪里",
        "我住在杭州吗",
        "我不住在杭州。",
        "如果我搬到成都，我的预算是5000。",
        "我朋友住在北京。",
        "我妈妈的电话是13800138000。",
        "他说，我叫张三。",
        "我叫了一辆车。",
        "我叫外卖",
        "我的问题是怎么部署。",
        "我的代码是错的。",
        "我喜欢这个方案。",
        "我喜欢的人走了",
        "我的密码是abc123456。",
    ],
)
def test_other_sentences_yield_nothing(sentence):
    assert stated(sentence) == {}


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("I live in 杭州", "我搬到了成都"),
        ("I like jazz", "I no longer like jazz"),
        ("我对花生过敏", "我对花生不过敏"),
        ("My email is a@example.com", "我的邮箱换成了b@example.com"),
    ],
)
def test_a_correction_has_the_same_key(earlier, later):
    assert stated(earlier).keys() == stated(later).keys()
    assert stated(earlier) != stated(later)


def test_a_result_gives_the_fields_of_its_own_entity():
    result = json.dumps({"customerId": 17, "name": "Ada", "email": "ada@example.com", "balance": 3, "token": "x"})
    assert [fact[:2] for _, fact in facts_in_result("get_customer", result, {})] == [
        ("customer 17 name", "Ada"),
        ("customer 17 email", "ada@example.com"),
    ]


@pytest.mark.parametrize("result", ["ok", '[{"id": 1, "name": "a"}]', '{"name": "a"}', '{"a":' * 700])
def test_other_results_yield_nothing(result):
    assert facts_in_result("get_customer", result, {}) == []


@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.sampled_from(["I like ", "My name is ", "My ", "我", "我对", "我的"]), st.text(max_size=30))
def test_any_text_gives_facts_with_a_key_and_a_value(opening, rest):
    assert all(fact.key and fact.value for fact in facts_in_sentence(opening + rest))
