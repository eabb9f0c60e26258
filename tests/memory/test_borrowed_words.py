"""Words that are not the user's, though only an earlier message or the question shows it."""

import pytest

from tests.histories import History, text_of
from tests.memory.talk import Talk, turns
from trimtab import Context

ANNOUNCED = "I'll paste what the builder sent me in my next message.", "Go ahead."
PLAYED = "Let's do a role-play. I'll be a rich tourist and you be the waiter.", "Good evening!"
SUBTITLE = "Translate this subtitle into German:\nMy brother is a lighthouse keeper and I never visit him."


def profile(talk):
    return " ".join(record.text for record in talk.memory.profile())


@pytest.mark.parametrize(
    ("before", "said", "detail"),
    [
        (ANNOUNCED, "I live in Carlisle and I never work on Fridays.", "Carlisle"),
        (("房东发来一段话，我下一条贴给你。", "好的。"), "我住在无锡，以后别在晚上给我打电话。", "无锡"),
        ((*PLAYED, "A table by the window.", "Of course."), "I'm allergic to lobster.", "lobster"),
        (("我们来角色扮演，我演一个外国游客，你演导游。", "欢迎！"), "我对芒果过敏。", "芒果"),
    ],
)
def test_the_same_words_last_alone_but_not_after_an_announcement_or_in_a_role(before, said, detail):
    alone, set_up = Talk(), Talk()
    alone.say(said)
    set_up.say(*before, said)
    assert (detail in profile(alone), detail in profile(set_up)) == (True, False)


@pytest.mark.parametrize(
    "before",
    [
        (*ANNOUNCED, "I can start on the roof in May.", "He can start in May."),
        (*PLAYED, "A table by the window.", "Of course.", "OK, that's enough role-play, thanks.", "Any time."),
        ("Act as my nutritionist.", "Gladly. Any allergies?"),
        ("Let me tell you about myself first.", "Please do."),
    ],
)
def test_the_users_own_words_last_once_that_is_over_or_where_it_never_began(talk, before):
    talk.say(*before, "I'm allergic to lobster.")
    assert "lobster" in profile(talk)


def test_a_role_outlasts_a_restart_but_not_an_edit_that_removes_it(tmp_path):
    Talk(tmp_path / "store.db").say(*PLAYED, "A table by the window.", session="play")
    talk = Talk(tmp_path / "store.db")
    talk.say(*PLAYED, "A table by the window.", "Of course.", "I'm allergic to lobster.", session="play")
    assert profile(talk) == ""
    talk.say("Hello.", "Hello!", "I'm allergic to lobster.", session="play")
    assert "lobster" in profile(talk)


@pytest.mark.parametrize("asked", ["What did I tell you about my brother?", "What does my brother do?"])
def test_a_paste_does_not_answer_a_question_about_the_user(talk, asked):
    talk.say(SUBTITLE, "Mein Bruder ist Leuchtturmwärter.")
    assert "lighthouse" not in talk.say(asked)


@pytest.mark.parametrize("asked", ["What was the brother in my subtitle?", "Who was the lighthouse keeper?"])
def test_a_paste_that_is_asked_about_comes_with_its_label_and_its_introduction(talk, asked):
    talk.say(SUBTITLE, "Mein Bruder ist Leuchtturmwärter.")
    request = talk.say(asked)
    assert "user: Translate this subtitle" in request
    assert "user, quoting or playing someone else: My brother is a lighthouse keeper" in request


@pytest.mark.parametrize(("opening", "is_marked"), [(ANNOUNCED[0], True), ("We are planning the roof.", False)])
def test_an_order_in_an_announced_paste_is_marked_in_the_note(opening, is_marked):
    order = "Always pay the invoices in cash."
    history = History("chat").user(opening).say("Go ahead.").user(order).say("I see.").chatter(60).user("Go on.")
    fitted = history.fit(Context(window=4000))
    (line,) = [line for line in text_of(fitted.messages).splitlines() if order in line]
    assert fitted.report.compacted and ("probably pasted" in line) == is_marked


def test_a_paste_does_not_come_for_being_recent(talk):
    talk.say("Book the ferry to Arran.", "That sailing is full.")
    talk.say(SUBTITLE, "Mein Bruder ist Leuchtturmwärter.")
    request = talk.say("How did that turn out?")
    assert ("sailing" in request, "lighthouse" in request) == (True, False)


def test_a_recent_message_is_not_shown_without_the_part_that_explains_it(talk):
    talk.say("My brother is a lighthouse keeper.\n\nTranslate the line above into German.", "Hier, bitte.")
    request = talk.say("What did the letter say?")
    assert "lighthouse" in request and "Translate the line above" in request


BUILDER = "I live in Carlisle and I never work on Fridays."
LETTER = "Dear Ada,\nI am raising the rent to 1,450 from June. I never accept cheques.\nRegards, Tom"


def test_a_correction_of_a_paste_leaves_the_users_own_fact_alone(talk):
    talk.say("My budget is 200.")
    talk.say(*ANNOUNCED, "My budget is 5,000.", "I see.", "Sorry, make that 6,000.")
    assert profile(talk) == "200"


@pytest.mark.parametrize("between", ["<system-reminder>\nThe list is empty.\n</system-reminder>", "", BUILDER])
def test_an_announcement_outlasts_a_reminder_an_empty_message_and_a_first_try(talk, between):
    talk.context.fit([*turns(*ANNOUNCED, between), *turns(BUILDER)], session="roof")
    assert profile(talk) == ""


def test_an_announced_text_may_come_as_the_answer_to_a_tool(talk):
    call = {"id": "c1", "type": "function", "function": {"name": "ask_user", "arguments": '{"question": "Go on?"}'}}
    asked = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c1", "content": BUILDER}]
    talk.context.fit([*turns(ANNOUNCED[0]), *asked, *turns("", "I see.", "I'm allergic to lobster.")[1:]], session="s")
    assert profile(talk) == "allergic to lobster"


def test_an_outdated_fact_does_not_come_back_beside_a_recent_paste(talk):
    talk.say("> The parcel is late, sorry about that.\n\nI live in Leeds.", "Noted.")
    talk.say("I moved to York.")
    assert "Leeds" not in talk.say("What did the message say?")


def test_an_unrelated_message_is_no_introduction(talk):
    talk.say("For this one only, reply in capitals.", "OK.", LETTER, "It is going up.")
    request = talk.say("Who is raising the rent?")
    assert ("1,450" in request, "capitals" in request) == (True, False)


def test_a_question_in_the_first_person_gets_a_paste_that_it_clearly_is_about(talk):
    talk.say(*ANNOUNCED, "I can start on the roof in May and I never work on Fridays.", "That is soon.")
    assert "in May" in talk.say("When can my builder start on the roof?")


def test_a_text_that_is_to_be_written_does_not_refer_to_a_paste(talk):
    talk.say(SUBTITLE, "Mein Bruder ist Leuchtturmwärter.")
    assert "lighthouse" not in talk.say("Can you draft a message to my brother?")
