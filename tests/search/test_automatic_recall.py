import random
import re

import pytest

from tests.histories import WIRES, History, prose, text_of
from trimtab import Context
from trimtab.history.search import _words

DENTIST = "I finally booked the dentist. It is Dr Halvorsen on Linden Street, and the crown will cost 640 euros."
PIANO = "上周给女儿找了一位钢琴老师，姓欧阳，每节课三百二十元，周六上午上课。"


def recalled(history, context=None, **options):
    fitted = history.fit(context or Context(window=3000), **options)
    return text_of(fitted.messages[-1:]).partition("<trimtab-recall>")[2]


def after_saying(fact, chinese=False):
    return History().chatter(3, chinese=chinese).user(fact).say("OK.").chatter(120, chinese=chinese)


@pytest.mark.parametrize(
    "wording",
    [
        "How much is the dentist charging for the crown?",
        "dentist's street, quick",
        "Put the cost of the crown in my budget.",
        "My sister needs a dentist too. Who is mine?",
        "I have lost the slip from the dentist. The crown's cost would be handy.",
    ],
)
def test_any_english_wording_recalls_the_whole_message(wording):
    assert DENTIST in recalled(after_saying(DENTIST).user(wording))


@pytest.mark.parametrize(
    "wording",
    ["钢琴老师贵姓？", "女儿学钢琴一节课花费几何", "把钢琴老师的上课时间写进日历。", "钢琴课是周六上午没错吧"],
)
def test_any_chinese_wording_recalls_the_whole_message(wording):
    assert PIANO in recalled(after_saying(PIANO, chinese=True).user(wording))


@pytest.mark.parametrize(
    "wording",
    [
        "What did I say earlier, do you remember?",
        "Remind me how photosynthesis works in desert plants on a street?",
        "你之前说过什么来着？",
    ],
)
def test_looking_back_recalls_nothing_without_a_match(wording):
    assert not recalled(after_saying(DENTIST).user(wording))


def test_a_reply_comes_back_through_the_words_of_its_question():
    history = History().chatter(3).user("Which wine goes with smoked trout?").say("A dry Riesling from the Mosel.")
    assert "A dry Riesling" in recalled(history.chatter(120).user("The wine for the trout?"))


def test_one_line_of_a_long_reply_is_found():
    rng = random.Random(0)
    reply = f"{prose(rng, 400)} The spare key is under the heron statue. {prose(rng, 400)}"
    history = History().chatter(3).user("Go on.").say(reply).chatter(120)
    assert "under the heron statue" in recalled(history.user("Where is the spare key?"))


@pytest.mark.parametrize(
    ("lines", "question"),
    [
        (("Find me an inn.", "Try {}.", "Has it a garage?", "Yes.", "And its phone?", "Dial {}."), "phone for {} pls"),
        (("找个住处。", "可以住{}。", "有车位吗？", "有。", "电话呢？", "请拨{}。"), "想打给{}，电话报一遍"),
    ],
)
def test_in_a_terse_dialogue_a_name_runs_on_to_its_answer(lines, question):
    rng, history = random.Random(1), History()
    letters = "bcdfghjklmnprstvw" if question.isascii() else "松竹梅兰菊荷桂枫柳桐杏桃樱榕杉柏"
    names = ["".join(rng.sample(letters, 5)) for _ in range(80)]
    for number, name in enumerate(names):
        history.user(lines[0]).say(lines[1].format(name)).user(lines[2]).say(lines[3])
        history.user(lines[4]).say(lines[5].format(5550100 + number))
    text = recalled(history.user(question.format(names[20])), Context(window=2000))
    assert text.index(names[20]) < text.index("5550120") and text.count("555") == 1


@pytest.mark.parametrize("wire", WIRES)
def test_a_recalled_call_comes_with_its_result(wire):
    letter = {"to": "landlord", "body": "The boiler in the attic is leaking again, and the radiators stay cold."}
    history = History(wire).user("Write to him.").call("send_mail", letter, "Rejected: mailbox full").say("Hm.")
    text = recalled(history.chatter(120).user("Was the leaking boiler reported?"))
    assert "boiler in the attic" in text
    assert "mailbox full" in text_of(history.fit(Context(window=3000)).messages)


def test_a_recalled_result_names_its_call():
    history = (
        History().chatter(3).user("Look.").call("forecast", {"town": "Tromso"}, "Sleet and gusts until the weekend.")
    )
    history.say("Hm.").chatter(120).user("How long will the sleet and gusts last?")
    assert re.search(r"forecast\(Tromso\).*\sSleet and gusts", text_of(history.fit(Context(window=3000)).messages))


@pytest.mark.parametrize("session", ["s", None])
def test_branches_share_the_index_and_none_of_their_own_words(session, monkeypatch):
    context, trunk = Context(window=3000), after_saying(DENTIST)

    def branch():
        history = History()
        history.messages = list(trunk.messages)
        return history

    trunk.user("Go on.").fit(context, session=session)
    trunk.say("OK.")
    assert DENTIST in recalled(branch().user("Who is my dentist?"), context, session=session)
    indexed, index_terms = [], _words.index_terms
    monkeypatch.setattr(_words, "index_terms", lambda text: indexed.append(text) or index_terms(text))
    assert DENTIST in recalled(branch().user("What will the crown cost?"), context, session=session)
    assert not indexed

    for own, other in (("walrus", "pelican"), ("pelican", "walrus")):
        history = branch().user(f"The mascot is a {own}.").say("OK.").chatter(40).user("Which mascot was it?")
        assert own in recalled(history, context, session=session)
        conversation = history.fit(context, session=session).conversation
        assert conversation.recall(other) == []
    assert not any(DENTIST in text for text in indexed)


def test_what_was_said_many_times_is_recalled_once():
    history = History()
    for _ in range(6):
        history.chatter(2).user("Any news?").say("The ferry to Orkney is still cancelled.")
    assert recalled(history.chatter(120).user("Is the Orkney ferry running?")).count("still cancelled") == 1


@pytest.mark.parametrize(
    ("folder", "asked"),
    [
        ("/home/ada/shop/services/billing/", "/home/ada/shop/services/billing/"),
        ("/home/ada/shop/services/billing/", "shop/services/billing/"),
        ("C:\\Users\\ada\\shop\\services\\billing\\", "C:\\Users\\ada\\shop\\services\\billing\\"),
    ],
)
def test_a_path_recalls_its_file_and_not_the_others_in_its_folder(folder, asked):
    history = History().chatter(3)
    for name in ("ledger", "coupon", "refund", "invoice", "basket"):
        history.user("Next.").say(f"{folder}{name}.py has a {name}-sized hole.").chatter(4)
    text = recalled(history.chatter(120).user(f"What is wrong with {asked}refund.py?"))
    assert re.findall(r"(\w+)-sized", text) == ["refund"]


@pytest.mark.parametrize(
    "wording", ["Halvorsen/Node.js", "dentist/crown/cost", "https://example.org/dentist/crown/a.html"]
)
def test_words_between_slashes_that_are_no_folders_are_still_looked_for(wording):
    assert DENTIST in recalled(after_saying(DENTIST).user(f"{wording}?"))
