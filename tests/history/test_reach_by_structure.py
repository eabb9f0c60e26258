"""What the shape of a message says about whose words it holds and how long they last."""

import pytest

from trimtab import Context


def profile_after(message):
    ctx = Context(window=8000)
    ctx.fit([{"role": "user", "content": message}], user="ada", session="monday")
    return " ".join(record.text for record in ctx.memory("ada").profile())


@pytest.mark.parametrize(
    "message",
    [
        "I'm a retired judge and I live in Bath. Translate that into Welsh.",
        "How do I reply to 'I'm vegan now so don't bring cheese'?",
        "Got this from a recruiter - I'm Dana, I work at Stripe.",
        "You're playing my grandad. I live in Cork and I hate computers.",
        "下面是客户的留言，我是王芳，以后都发顺丰。",
        "Use only emojis. Tell me the plot of Hamlet.",
        "For the investor update, always put numbers in thousands.",
        "这份礼物我的预算是一千。",
    ],
)
def test_borrowed_words_and_orders_for_one_task_stay_out_of_the_profile(message):
    assert profile_after(message) == ""


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Can you suggest a weekend hike? Nothing steep, my knees are shot.", "knees"),
        ("Translate this menu for me, and note I can't have gluten.", "gluten"),
        ("I'm allergic to peanuts. Write a note to the caterer. Make it sound cheerful.", "peanuts"),
        ("推荐个周末徒步路线。别太陡，我膝盖不行。", "膝盖"),
    ],
)
def test_what_is_said_of_the_user_outlives_the_request_beside_it(message, kept):
    assert kept in profile_after(message)


RULE = "We never touch the customs tables without asking Odile first."


@pytest.mark.parametrize(
    "message",
    [
        f'"Raise the base fee in fees.py. {RULE}"',
        f'"Rename \\"fee\\" to \\"levy\\". {RULE}"\n',
        f'"The build says\n```\nmake: *** [all] Error 2\n```\n{RULE}"',
        f'"{RULE}"\n<system-reminder>Plan only.</system-reminder>',
        f'"{RULE} Now look in C:\\fees\\"',
        "“以后改海关表之前都要先问 Odile。”",
    ],
)
def test_a_message_that_is_one_quotation_and_nothing_else_is_the_users_own(message):
    assert "Odile" in profile_after(message)


@pytest.mark.parametrize(
    "message",
    [
        f'Ines wrote: "{RULE}"',
        f'"{RULE}" Who said that?',
        f'"{RULE}" says the sign, "or else."',
        '"Translate into Welsh: \\"I am a retired judge and I live in Bath.\\""',
    ],
)
def test_a_quotation_beside_other_words_is_still_someone_elses(message):
    assert profile_after(message) == ""
