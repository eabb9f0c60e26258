import pytest

from tests.lifecycle.dialogue import Dialogue, in_both_languages, with_and_without_session
from trimtab import Context, InputError, Task

FLIGHTS = "\n".join(f"TP{1000 + at} departs at {at}:15" for at in range(9))


def two_tasks(policy=None, session="s", zh=False):
    dialogue = Dialogue(Context(128_000, policy=policy), session, zh=zh)
    dialogue.user(
        "Find me a flight to Lisbon. Never spend over 500.", "帮我找去里斯本的航班。任何时候都不要花超过500元。"
    )
    dialogue.call("search_flights", {"to": "LIS"}, FLIGHTS)
    dialogue.answer("I found nine. Next I will compare the fares.", "找到九个。接下来我会比较票价。")
    dialogue.user("OK, thanks.", "好的，谢谢。")
    dialogue.first = dialogue.conversation.task
    dialogue.answer()
    dialogue.user("Now write a SQL query that lists overdue invoices.", "现在帮我写一条查询逾期发票的 SQL。")
    return dialogue


@in_both_languages
@with_and_without_session
def test_the_goal_follows_the_user(zh, session):
    dialogue = two_tasks(session=session, zh=zh)
    assert ("里斯本" if zh else "Lisbon") in dialogue.first.goal
    assert dialogue.first.done == ("search_flights(LIS) → 9 lines: TP1000 departs at 0:15",)
    assert dialogue.first.next == ("接下来我会比较票价。" if zh else "Next I will compare the fares.",)
    assert dialogue.conversation.task == Task(dialogue.messages[-1]["content"])
    assert "TP1008" in dialogue.text


@in_both_languages
def test_unrelated_history_can_be_hidden_at_once_but_rules_stay(zh):
    dialogue = two_tasks({"lifetimes": {"hide_unrelated": True}}, zh=zh)
    assert dialogue.fitted.report.reason == "a new task started"
    assert "TP100" not in dialogue.text
    assert "500" in dialogue.text
    assert "TP1004 departs at 4:15" in dialogue.conversation.recall("TP1004")[0].text


def test_planned_steps_outlive_the_message_that_named_them():
    dialogue = Dialogue(Context(3000))
    dialogue.user("Migrate the billing tables.")
    dialogue.call("dump", {}, "ok", "The dump comes first. Next I will rebuild the indexes.")
    for at in range(12):
        dialogue.call("copy", {"part": at}, "copied a block " * 80)
    assert "planned next: Next I will rebuild the indexes." in dialogue.text


@with_and_without_session
def test_a_task_that_is_set_is_shown_without_losing_the_cache(session):
    dialogue = two_tasks(session=session)
    dialogue.conversation.set_task("Close the books", done=["export"], next="reconcile")
    assert dialogue.conversation.task == Task("Close the books", ("export",), ("reconcile",))
    assert not dialogue.call("query", {}, "ok").report.compacted
    assert "Close the books\ndone: export\nnext: reconcile" in dialogue.text
    dialogue.conversation.set_task("Audit the books")
    dialogue.call("query", {}, "ok")
    dialogue.compact()
    assert (dialogue.text.count("Audit the books"), dialogue.text.count("Close the books")) == (1, 0)
    dialogue.conversation.set_task(None)
    dialogue.call("query", {}, "ok")
    assert "Audit the books" not in dialogue.text
    assert "SQL" in dialogue.conversation.task.goal
    with pytest.raises(InputError):
        dialogue.conversation.set_task(" ")
