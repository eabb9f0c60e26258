import random
import re
from pathlib import Path

import pytest

from trimtab.history.scorer import score

RULES = [
    "All payments over 1,000 yuan need approval first",
    "所有金额超过1000元的操作必须先经过审批",
    "oh and never ship anything to the old warehouse",
    "I'm allergic to kiwi.",
    "I don't enjoy noisy bars and avoid them.",
    "Keep every caption under 12 words.",
    "我不能吃太咸的东西。",
    "以后邮件里别用感叹号。",
]
UNMARKED_RULES = [
    "Catering orders go through Imogen.",
    "Sailing and my stomach are old enemies.",
    "The last outside caterer was a disaster and we learned our lesson.",
    "Paper tickets, thanks, my phone is ancient.",
    "订餐的事老郑说了算。",
    "我跟过山车这辈子没缘分。",
]
CHATTER = [
    "Can you recommend a few novels set in Venice?",
    "I think I'll try the soup recipe on Sunday.",
    "I went to a jazz festival last month and had a great time.",
    "That sounds great, thanks!",
    "The import failed with a timeout.",
    "帮我找一家人均80元左右的火锅店。",
    "这家酒店的电话是多少？",
    "我昨天去看了一场话剧。",
]
KINDS = {
    "amendment": ["Sorry, make that 6,500.", "Forget what I said about semicolons.", "改成8000", "刚才那条规则作废"],
    "one_off": ["You can skip the review just this once.", "这次破例，不用签字。"],
    "task": ["Now let's fix the checkout bug.", "帮我订一张去广州的票"],
    "small_talk": ["Thanks, great!", "好的，谢谢你", "Okay, go ahead and proceed.", "嗯，那你继续吧"],
}


@pytest.mark.parametrize("sentence", RULES)
def test_rules_score_high(sentence):
    assert score(sentence).rule > 0.9


@pytest.mark.parametrize("sentence", UNMARKED_RULES)
def test_rules_without_cue_words_outrank_chatter(sentence):
    assert score(sentence).rule > max(score(other).rule for other in CHATTER)


@pytest.mark.parametrize("sentence", CHATTER)
def test_chatter_scores_low(sentence):
    assert score(sentence).rule < 0.2


@pytest.mark.parametrize("kind", KINDS)
def test_tells_the_other_kinds_from_rules(kind):
    assert min(getattr(score(sentence), kind) for sentence in KINDS[kind]) > 0.5
    assert max(getattr(score(sentence), kind) for sentence in RULES) < 0.5


def test_a_one_off_permission_is_no_standing_rule():
    assert max(score(sentence).rule for sentence in KINDS["one_off"]) < 0.5


def test_the_sentences_above_are_not_training_text():
    files = (Path(__file__).parents[2] / "training" / "text").glob("*.txt")
    lines = {line.rstrip(".。") for file in files for line in file.read_text(encoding="utf-8").splitlines()}
    tested = RULES + UNMARKED_RULES + CHATTER + [sentence for sentences in KINDS.values() for sentence in sentences]
    assert lines
    assert lines.isdisjoint(sentence.rstrip(".。") for sentence in tested)


def test_no_held_out_message_is_training_text():
    def lines(folder):
        files = (Path(__file__).parents[2] / "training" / folder).glob("*.txt")
        texts = (re.sub(r"\[\w+\]", "", file.read_text(encoding="utf-8")) for file in files)
        return {line for text in texts for line in text.splitlines() if line}

    assert len(held_out := lines("held_out")) > 500
    assert not held_out & (lines("messages") | lines("text"))


def test_case_and_keyboard_make_no_difference():
    assert score("DON’T spend over ５００，ever") == score("don't spend over 20, ever")


def test_any_text_gets_probabilities():
    chance = random.Random(0)
    noise = ["".join(chr(chance.randrange(0xE000)) for _ in range(chance.randrange(80))) for _ in range(200)]
    for text in ["", " ", "never " * 100_000, "".join(RULES) * 9, *noise]:
        assert all(0 <= probability <= 1 for probability in score(text))
