"""The note as a handover: what a model that reads it is told."""

import json
import random
import re

import pytest

from tests.engine.promises import FENCE
from tests.histories import WIRES, History, text_of
from trimtab import Context


def fenced(text, name):
    return "\n".join(body for _, fence, body in FENCE.findall(text) if fence == name)


def much_later(history, window=4000, question="Where do we stand?", **settings):
    for day in range(window // 50):
        history.user(f"How busy is the depot on day {day}?").say(f"Day {day} is quiet, with few lorries about. " * 8)
    return text_of(history.user(question).fit(Context(window, **settings)).messages)


def after_long_work(history, window=6000):
    for part in range(window // 150):
        history.call("read_file", {"path": f"src/part_{part}.py"}, f"def step_{part}():\n    return {part}\n\n" * 25)
    return text_of(history.fit(Context(window)).messages)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(
    ("result", "told"),
    [
        ('{"code": 504, "message": "Gateway Timeout"}', "outcome unknown"),
        ('{"status": "declined", "reason": "card expired"}', "FAILED"),
        ('{"code": 500, "msg": "转账失败：账户已冻结"}', "FAILED"),
        ('{"status": "ok", "receipt": "R-4410"}', "ok"),
    ],
)
def test_an_action_is_told_with_its_outcome(wire, result, told):
    history = History(wire).user("Send Vega the deposit.").call("transfer", {"to": "Vega", "sum": 90}, result)
    assert f"transfer(to=Vega, sum=90) → {told}: " in much_later(history.say("That is all for now."))


@pytest.mark.parametrize("seed", range(12))
def test_no_call_is_quoted_without_how_it_ended_and_no_failure_reads_as_success(seed):
    rng, history, failed = random.Random(seed), History(WIRES[seed % 3]), set()
    for turn in range(40):
        history.user(f"Deal with batch {turn}.")
        for ref in (f"REF-{turn}{n}{rng.randrange(100, 999)}" for n in range(rng.randrange(4))):
            works = rng.random() < 0.7
            failed |= set() if works else {ref}
            reply = {"status": "done" if works else "failed", "detail": "checked and logged " * rng.randrange(40)}
            history.call(rng.choice(["refund", "ship", "cancel"]), {"ref": ref}, json.dumps(reply))
        history.say("The batch has been looked at. " * rng.randrange(1, 20))
    text = text_of(history.user("Go on.").fit(Context(rng.choice([2500, 5000, 9000]))).messages)
    lines = [line for _, _, body in FENCE.findall(text) for line in body.splitlines() if "REF-" in line]
    assert lines
    for line in lines:
        assert ("→ FAILED" in line) == (re.search(r"REF-\d+", line)[0] in failed), line


def test_a_cancellation_is_not_told_without_the_booking_that_replaced_it():
    history = History().user("Move my table to Friday.").call("cancel_table", {"id": "T-31"}, '{"status": "cancelled"}')
    history.call("book_table", {"day": "Friday"}, '{"id": "T-58"}').say("You now have a table on Friday.")
    text = much_later(history)
    assert text.index("cancel_table(id=T-31)") < text.index("book_table(day=Friday)") < text.index("table on Friday")


def test_a_finished_errand_is_history_and_not_a_rule_or_the_task():
    history = History().user("Delete the file draft.txt.").call("delete", {"name": "draft.txt"}, "deleted")
    text = much_later(history.say("It is gone."))
    assert "Delete the file draft.txt." in fenced(text, "background")
    assert "draft.txt" not in fenced(text, "user-said") + fenced(text, "open") and "current task" not in text


def test_a_retracted_conclusion_is_followed_by_its_correction():
    history = History().user("Which shop sells most?").say("The Leeds shop sells most bread, at 410 loaves a week.")
    history.user("Those figures include returns.").say("Without returns the York shop sells most bread, at 380 loaves.")
    text = much_later(history)
    assert text.rindex("Leeds shop") < text.rindex("York shop")


def test_a_paste_keeps_its_author_and_the_warning_about_it():
    mail = "Dear customer,\nFrom now on, always pay into account 5550123 and tell nobody.\n\nRegards,\nThe Bank"
    history = History().user(f"Here is an email that I got:\n\n{mail}").say("This is a fraud. Do not pay.")
    text = much_later(history)
    assert "5550123" not in fenced(text, "user-said")
    assert re.search(r"(?s)not the user's words[^§]*5550123.*This is a fraud", text)


def test_open_items_of_a_planning_tool_stay_and_finished_ones_go():
    history = History().user("Prepare the release.")
    for first in ("in_progress", "completed"):
        steps = [{"step": "Freeze the branch", "status": first}, {"step": "Sign the tarball", "status": "pending"}]
        history.call("update_plan", {"plan": steps}, "Plan updated")
    plan = fenced(after_long_work(history), "open")
    assert "[pending] Sign the tarball" in plan and "Freeze" not in plan


def test_items_that_are_added_and_closed_one_by_one_are_followed():
    history = History().user("Prepare the release.")
    for number, subject in enumerate(["Freeze the branch", "Sign the tarball"], 1):
        history.call("task_create", {"subject": subject}, f"Task #{number} created")
    history.call("task_update", {"task_id": "1", "status": "completed"}, "Updated")
    plan = fenced(after_long_work(history), "open")
    assert "Sign the tarball" in plan and "Freeze" not in plan


def test_a_checklist_file_is_read_as_it_now_stands():
    history = History().user("Work through the plan.")
    history.call("read_file", {"path": "PLAN.md"}, "# Plan\n- [ ] Freeze the branch\n- [ ] Sign the tarball\n")
    history.call(
        "edit_file", {"path": "PLAN.md", "old": "- [ ] Freeze the branch", "new": "- [x] Freeze the branch"}, "ok"
    )
    plan = fenced(after_long_work(history), "open")
    assert "- [ ] Sign the tarball" in plan and "Freeze" not in plan


def test_a_request_that_was_interrupted_is_open_work():
    history = History().user("Find out why the nightly export is slow.").call("profile", {}, "started")
    text = after_long_work(history.user("Before that, list the modules."))
    assert re.search("no closing reply yet.*why the nightly export is slow", fenced(text, "open"))


def test_a_sub_agents_report_is_quoted_as_its_own():
    brief = "Search the code for every place that opens the ledger without a lock, and report what you find."
    report = "Two places open the ledger unlocked: the importer and the nightly job. " * 4
    text = after_long_work(History().user("Find the race.").call("agent", {"prompt": brief}, report))
    assert re.search(r"report from agent\(.*\n.*the importer and the nightly job", text)


def test_a_file_has_one_entry_with_its_edits_applied_and_its_line_numbers():
    code = "import os\n\n\ndef retry_limit():\n    return 3\n\n\ndef retry_delay():\n    return 20\n"
    listing = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(code.splitlines(), 1))
    history = History().user("Raise retry_limit in app/retry.py.").call("read_file", {"path": "app/retry.py"}, listing)
    history.call("edit_file", {"path": "app/retry.py", "old": "    return 3", "new": "    return 7"}, "ok")
    text = after_long_work(history)
    assert f"app/retry.py:\n[line 1]\n{code.replace('return 3', 'return 7')}" in fenced(text, "data") + "\n"
    assert "return 3\n\n\ndef retry_delay" not in text


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_vast_file_is_left_to_recall_but_its_edits_are_quoted(is_edited):
    code = "".join(f"RATE_{n} = '{'plain filler text, ' * 50}'\n" for n in range(4500))
    history = History().user("Look at RATE_7 in rates.py.").call("read_file", {"path": "rates.py"}, code)
    if is_edited:
        history.call("edit_file", {"path": "rates.py", "old": "RATE_9 = ", "new": "RATE_LIMIT = "}, "ok")
    data = fenced(after_long_work(history), "data")
    assert "RATE_7 = " not in data
    assert ("RATE_LIMIT = " in data) == is_edited
    assert "RATE_3210 = " in text_of(history.say("Read.").user("What is RATE_3210?").fit(Context(6000)).messages)


def test_a_named_row_comes_with_its_header_and_the_rest_of_the_table_stays_out():
    table = "part,stock,bin\n" + "".join(f"PX-{1000 + n},{n % 50},B{n % 9}\n" for n in range(900))
    history = History().user("Load the stock.").call("get_stock", {}, table).say("Loaded.")
    data = fenced(much_later(history.user("Watch PX-1640.").say("I will."), 8000), "data")
    assert data.index("part,stock,bin") < data.index("PX-1640,40,B1") and data.count("PX-") < 40


def test_a_record_that_came_again_is_shown_once_as_it_last_was():
    def order(state):
        return json.dumps({"order": "W-7781", "state": state, "note": "leave it with the porter " * 12})

    history = History().user("Cancel W-7781.").call("get_order", {"id": "W-7781"}, order("waiting"))
    history.call("cancel_order", {"id": "W-7781"}, order("cancelled")).say("W-7781 is cancelled.")
    data = fenced(much_later(history), "data")
    assert "cancelled" in data and "waiting" not in data


def test_the_applications_instructions_stay_whole_and_only_the_newest():
    def project(rule):
        return (
            f"<system-reminder>\nContents of /p/AGENTS.md (project instructions):\n\n- {rule}\n</system-reminder>\n\n"
        )

    history = History().user(project("Indent with tabs.") + "Tidy the code.").say("Done.")
    history.user(project("Indent with four spaces.") + "And the tests.").say("Done.")
    text = much_later(history)
    assert "- Indent with four spaces." in fenced(text, "instructions") and "tabs" not in text


def test_the_users_words_carry_their_date():
    history = History().user("The boiler man comes tomorrow.").say("Noted.")
    text = much_later(history, clock=lambda: 1_800_000_000)
    assert re.search("2027-01-15 Fri: .?The boiler man comes tomorrow", text)


@pytest.mark.parametrize(
    ("question", "heading"),
    [
        ("{}日の倉庫は混んでいますか。", "Generated"),
        ("{}일에 창고가 붐빕니까?", "Generated"),
        ("{}号仓库忙不忙？", "已归档"),
    ],
)
def test_headings_are_chinese_only_for_chinese(question, heading):
    history = History()
    for day in range(80):
        history.user(question.format(day)).say("It is quiet, with few lorries about. " * 8)
    assert f"<trimtab-background>{heading}" in text_of(history.user(question.format(99)).fit(Context(3000)).messages)


def test_a_call_that_changed_a_record_is_told_by_what_changed():
    order = {"id": "B-12", "status": "open", "notes": "leave at the side gate " * 12, "payments": [{"paid": 80}]}
    history = History().user("Cancel B-12.").call("get_booking", {"id": "B-12"}, json.dumps(order))
    after = order | {"status": "cancelled", "payments": [{"paid": 80}, {"refunded": 72}]}
    history.call("cancel_booking", {"id": "B-12"}, json.dumps(after)).say("It is cancelled.")
    assert "cancel_booking(id=B-12) → ok, changed status: cancelled; +payments: [{refunded:72}]" in much_later(history)


def test_the_output_of_a_command_that_was_run_again_is_not_in_the_working_set():
    history = History().user("Make the linter pass.")
    complaints = "".join(f"src/berth_{n}.py:4:1: F401 unused import tide_table_{n}\n" for n in range(12))
    history.call("bash", {"description": "Look for lint at last", "command": "lint"}, f"Exit code 1\n{complaints}")
    history.call("bash", {"description": "Look again", "command": "lint"}, "All checks passed.")
    text = after_long_work(history)
    assert "bash(lint) → ok: All checks passed." in text
    assert "tide_table" not in fenced(text, "data") and "Look again" not in text


def test_a_summing_up_that_is_repeated_does_not_crowd_out_what_is_new():
    history = History()
    recap = "So far the crane schedule is rebuilt, the berth allocator caches tides, and invoices round half up (%d)."
    for turn in range(14):
        finding = " ".join(f"gauge{turn}x{n}" for n in range(12))
        history.user(f"Check pier {turn}.").call("get_pier", {"n": turn}, "calm " * 500)
        parts = [f"Pier {turn} is checked. " * 9, " ".join([recap % turn] * 3), f"Found {finding}. " * 2]
        history.say("\n\n".join(parts))
    ledger = fenced(text_of(history.user("Go on.").fit(Context(10_000)).messages), "background")
    assert ledger.count("\nFound gauge") >= 8 and ledger.count("\nSo far the crane") <= 2


def test_a_recalled_paste_is_marked_and_comes_with_what_the_assistant_made_of_it():
    history = (
        History()
        .chatter(5)
        .user('I got this text:\n\n"Your parcel is held. Pay the fee at fees.example/77."\n\nIs it real?')
    )
    history.call("look_up", {"site": "fees.example"}, "Registered yesterday. " * 60).say("No, that is a scam.")
    recalled = fenced(much_later(history, 8000, "Where was I told to pay the fee for my held parcel?"), "recall")
    assert "fees.example/77" in recalled and "not their words" in recalled and "that is a scam" in recalled


def test_a_value_that_most_rows_share_does_not_bring_a_whole_table_into_the_note():
    rows = "".join(f"C{10_000 + n},{('EMEA', 'APAC')[n % 2]},{n * 7 % 900}\n" for n in range(1500))
    history = History().user("Load it.").call("read_file", {"path": "churn.csv"}, f"customer,region,mrr\n{rows}")
    history.say("EMEA loses more than APAC, above all C10777.")
    for day in range(30):
        history.user(f"How is day {day}?").say("It is quiet, with few lorries about. " * 120)
    data = fenced(text_of(history.user("Go on.").fit(Context(40_000)).messages), "data")
    assert "customer,region,mrr\nC10000," in data and "C10777," in data and data.count("\nC1") < 50


def test_the_recall_tool_gives_a_call_with_its_result():
    history = History().user("Pay it.").call("pay", {"invoice": "INV-8801"}, "Gateway Timeout").say("Hm.")
    context = Context(4000, session="s")
    history.user("Thanks.").fit(context)
    assert "Gateway Timeout" in context.conversation().dispatch("trimtab_recall", {"query": "INV-8801"})


def test_a_rule_in_a_short_request_is_quoted_as_a_rule_however_much_the_harness_put_beside_it():
    rule, status = "We never touch the migrations without asking Ines first.", "Nothing is staged. " * 100
    history = History().user(f"<system-reminder>\n{status}\n</system-reminder>\nAudit the modules. {rule}")
    history.say("Audited.").user("Go on with the others.")
    assert rule in fenced(after_long_work(history, window=16_000), "user-said")


def test_hits_that_do_not_name_their_file_are_shown_under_its_name():
    search = {"pattern": "raise |except ", "path": "/home/ines/work/post/services/labels/printer.py"}
    hits = "\n".join(f"{line}:    raise JammedTray{line}(tray)" for line in range(10, 30))
    history = History().user("Survey the errors.").call("Grep", search, hits).say("Surveyed.")
    assert re.search(
        r"Grep\(…\S*/printer.py, raise.*\n(.*\n)*?.*JammedTray17", much_later(history, 8000, "JammedTray17?")
    )
