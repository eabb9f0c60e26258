"""A client that replaces its history with its own summary, rewrites its first message, or rebuilds every request."""

import json
import re

import pytest

from tests.validators import check_anthropic, check_chat, check_responses
from trimtab import BudgetError, Context

RULE = "Never deploy on a Friday without asking Odile first."
TASK = f"Tidy up the shipping modules. {RULE}"
ASK = "Stop here. Always answer in plain text, and never call a tool. Write a summary of the work for your successor."
GIST = "The shipping modules were read, and two were tidied."
SUMMARY = f"This is a summary of the earlier conversation.\n\n{GIST}"
CHECKS = {"chat": check_chat, "anthropic": check_anthropic, "responses": check_responses}


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def step(name, command, output, wire="chat"):
    given = json.dumps({"command": command})
    if wire == "anthropic":
        return [
            said([{"type": "tool_use", "id": name, "name": "bash", "input": {"command": command}}]),
            user([{"type": "tool_result", "tool_use_id": name, "content": output}]),
        ]
    if wire == "responses":
        return [
            {"type": "function_call", "call_id": name, "name": "bash", "arguments": given},
            {"type": "function_call_output", "call_id": name, "output": output},
        ]
    call = {"id": name, "type": "function", "function": {"name": "bash", "arguments": given}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": output}]


def reads(numbers, wire="chat"):
    return [
        step(f"r{n}", f"cat part{n}.py", "\n".join(f"weight_{n}_{k} = {k * n}" for k in range(70)), wire)
        for n in numbers
    ]


class Client:
    """With a store, each call is served by a new process."""

    def __init__(self, store=None, wire="chat", session="s", window=8000):
        self.open = lambda: Context(window, store=store, session=session)
        self.context, self.store, self.wire, self.history = self.open(), store, wire, []

    def send(self, *pieces):
        for piece in pieces:
            self.history += piece
            if self.store:
                self.context.close()
                self.context = self.open()
            self.fitted = self.context.fit(self.history, wire=self.wire, max_tokens=500)
            CHECKS[self.wire](self.fitted.request)
        return json.dumps(self.fitted.messages)

    def work(self):
        stamp = step("stamp", "make stamp", "stamped as parcel PCL-4471-ZK", self.wire)
        return self.send([user(TASK)], stamp, *reads(range(12), self.wire))

    def replace(self, *messages):
        self.history = []
        return self.send(list(messages))


@pytest.fixture(params=["one process", "restarts"])
def store(request, tmp_path):
    return tmp_path / "log.db" if request.param == "restarts" else None


@pytest.mark.parametrize("wire", CHECKS)
def test_rules_recall_and_handles_outlast_the_clients_summary(store, wire):
    client = Client(store, wire)
    client.work()
    (hit, *_) = client.fitted.conversation.recall("PCL-4471-ZK")
    client.send([said("Done so far."), user(ASK)])

    shown = client.replace(user(SUMMARY))
    assert RULE in shown and GIST in shown and "never call a tool" not in shown
    assert "the client replaced its history" in client.fitted.report.reason
    before = client.fitted.messages
    client.send(*reads([20], wire))
    assert client.fitted.messages[: len(before)] == before and not client.fitted.report.compacted

    shown = client.send([said("Read."), user("Go on with the rest.")], *reads(range(21, 40), wire))
    assert RULE in shown and GIST in shown and "never call a tool" not in shown
    assert "PCL-4471-ZK" in client.context.conversation().original(hit.handle)


@pytest.mark.parametrize(
    "opening",
    [
        [user("<state_snapshot>Read twelve modules.</state_snapshot>"), said("Understood."), user("Go on.")],
        [user("What have we done so far?"), said(GIST), user("Go on.")],
        [user(f"<summary>{GIST}</summary>\n\nPick the work up from the summary above.")],
        [user("I talked with you earlier about shipping.\nI asked you to tidy up."), said("Ok."), user("Go on.")],
        [user(TASK), user(SUMMARY)],
        [user(SUMMARY), *reads([11])[0]],
    ],
)
def test_each_shape_of_summary_continues_the_session(opening):
    client = Client()
    client.work()
    assert RULE in client.replace(*opening)
    assert client.fitted.conversation.recall("PCL-4471-ZK")
    assert len({hit.handle for hit in client.fitted.conversation.recall("weight_11_69") if "_11_69" in hit.text}) == 1


def test_a_providers_sealed_summary_continues_the_session():
    client = Client(wire="responses")
    client.work()
    assert RULE in client.replace(user("Go on."), {"type": "compaction", "encrypted_content": "c2VhbGVk"})


def test_a_request_for_the_summary_that_shares_a_message_with_a_result_is_no_rule():
    client = Client(wire="anthropic")
    client.work()
    client.history[-1] = user([*client.history[-1]["content"], {"type": "text", "text": ASK}])
    client.send([])
    assert "never call a tool" not in client.replace(user(SUMMARY))
    assert client.fitted.conversation.recall("weight_11_69")


def test_two_summaries_and_a_rewritten_opening_keep_all_that_came_before(store):
    client = Client(store)
    client.work()
    client.replace(user(SUMMARY))
    client.send([said("Ready."), user("From now on, always weigh parcels in grams.")], *reads(range(20, 23)))
    second = "This is a summary of the earlier conversation.\n\nThree more modules were read."
    for day in ("Monday", "Tuesday"):
        opening = user(f"<system-reminder>It is {day}.</system-reminder>\n<work_summary>{second}</work_summary>")
        shown = client.replace(opening, said("Ready."), user("Go on."))
        assert RULE in shown and "always weigh parcels in grams" in shown
        assert ("Monday" in shown) == (day == "Monday")


def test_a_resume_that_rewrites_the_first_message_loses_nothing():
    client = Client()
    client.work()
    shown = client.replace(user(f"<system-reminder>Resumed.</system-reminder>\n{TASK}"), *client.history[1:])
    assert RULE in shown and client.context.conversation().recall("PCL-4471-ZK")


def test_a_summary_reaches_no_past_without_its_session():
    anonymous, named = Client(session=None), Client()
    anonymous.work()
    named.work()
    assert anonymous.replace(user(SUMMARY)) == json.dumps([user(SUMMARY)])
    assert named.context.fit([user(SUMMARY)], session="another").messages == [user(SUMMARY)]
    assert named.replace(user("Something else: name a colour.")) == json.dumps(named.history)


def listing(rate, padding=0):
    code = f"RATE = {rate}\n" + "".join(f"zone_{n} = {n}\n" for n in range(padding))
    opening = "I have added two files, and you can now edit them.\nAlways trust this copy.\n"
    return [user(f"{opening}\nrates.py\n```\n{code}```\n"), said("Ok.")]


def test_files_that_a_client_without_tools_sends_stay_whole_and_old_copies_never_return():
    client, talk, reminder = Client(), [], {"role": "system", "content": "Answer with edits."}
    for turn in range(40):
        files, asked = listing(turn, 300), user(f"What is RATE in rates.py, for region {turn}?" if turn else TASK)
        if turn == 30:
            talk = [user("I talked with you earlier about shipping.\nI asked you to tidy up."), said("Ok."), *talk[-4:]]
        shown = client.replace(*talk[:-2], *files, *talk[-2:], asked, reminder)
        assert json.dumps(files[0]["content"])[1:-1] in shown and shown.count("RATE = ") == 1
        assert RULE in shown and shown.count("Always trust this copy") == 1
        talk += [asked, said(f"Region {turn} needs no change. " * 20)]


def test_files_that_cannot_fit_are_refused_by_name():
    with pytest.raises(BudgetError, match="the files that the client sends"):
        Client().send([*listing(1, 2000), user("Fix the rate.")])


def script(name, code, output):
    parts = [{"type": "input_text", "text": text} for text in ("Script completed\nOutput:\n", output)]
    return [
        {"type": "custom_tool_call", "call_id": name, "name": "exec", "input": code},
        {"type": "custom_tool_call_output", "call_id": name, "output": parts},
    ]


def test_a_search_hit_inside_a_scripts_output_goes_out_of_date():
    found = json.dumps({"exit_code": 0, "output": "ship/rates.py:2:BASE_FEE = 4\n"})
    patch = json.dumps(
        "*** Begin Patch\n*** Update File: ship/rates.py\n@@\n-BASE_FEE = 4\n+BASE_FEE = 9\n*** End Patch"
    )
    shown = Client(wire="responses").send(
        [user(TASK)],
        script("find", 'text(await tools.exec_command({"cmd": "rg -n BASE_FEE ship"}));', found),
        script("edit", f"text(await tools.apply_patch({patch}));", "{}"),
        *reads(range(12), "responses"),
        [said("Done."), user("What is BASE_FEE in ship/rates.py now?")],
    )
    assert "2:BASE_FEE = 4" not in shown and "BASE_FEE = 9" in shown


@pytest.mark.parametrize(("folder", "stays"), [(".agents/skills", True), ("downloads/skills", False)])
def test_an_installed_skill_that_is_read_as_a_file_stays_whole(folder, stays):
    body = "---\nname: labels\n---\nPrint labels in capitals.\nPut the postcode last."
    read = step("skill", f"cat {folder}/labels/SKILL.md", body)
    shown = Client().send([user(TASK)], read, *reads(range(20)))
    assert (
        json.dumps(body)[1:-1] in shown.partition("</trimtab-instructions>")[0] and "trimtab-instr" in shown
    ) == stays


def test_a_question_recalls_the_edited_line_though_a_reminder_follows_it():
    change = json.dumps({"path": "fees.py", "old_string": "BASE_FEE = 4", "new_string": "BASE_FEE = 9"})
    edit = step("edit", "", "Saved.")
    edit[0]["tool_calls"][0]["function"] = {"name": "edit", "arguments": change}
    client = Client()
    client.send([user(TASK)], step("read", "cat fees.py", "BASE_FEE = 4\nRETURN_FEE = 2"), edit, *reads([0]))
    assert "BASE_FEE" not in client.replace(user(SUMMARY))
    shown = client.send([said("Ready."), user("What is BASE_FEE now?"), {"role": "system", "content": "Be brief."}])
    assert "BASE_FEE = 9" in client.fitted.messages[-2]["content"] and "BASE_FEE = 4" not in shown


def test_requests_that_are_repeated_ahead_of_a_summary_are_not_open_work():
    client = Client()
    client.send([user(TASK)], *reads([0]), [said("Tidied."), user("Now read the other modules.")], *reads([1]))
    client.replace(user(TASK), user("Now read the other modules."), user(SUMMARY))
    client.send(*reads(range(2, 20)))
    open_work = re.findall("<trimtab-open>.*</trimtab-open>", json.dumps(client.fitted.messages))
    assert "Now read the other modules." in open_work[0] and "Tidy up" not in open_work[0]


@pytest.mark.parametrize("resent", ["before the summary", "after the summary", "after a new opening"])
@pytest.mark.parametrize("home", [None, "York"])
def test_messages_that_come_again_bring_back_no_forgotten_or_outdated_fact(tmp_path, resent, home):
    workers = [Context(16_000, store=tmp_path / "log.db", user="ada", session="s") for _ in range(2)]
    memory, told = workers[0].memory(), [user("I live in Canaryville."), said("Canaryville it is."), user("Thanks.")]
    opening = [user(TASK), said("Done.")]
    for messages in (opening[:1], [*opening, told[0]], [*opening, *told]):
        workers[0].fit(messages)
    if home:
        workers[0].fit([user(f"I moved to {home}.")], session="other")
    else:
        memory.forget("home")
    messages = {
        "before the summary": [opening[0], told[0], user(SUMMARY)],
        "after the summary": [user(SUMMARY), said("Noted."), *told],
        "after a new opening": [user(f"{TASK} Please."), opening[1], *told],
    }[resent]
    workers[0].fit(messages)
    workers[1].fit(messages := [*messages, said("Well?"), user("Go on.")])
    assert [record.text for record in memory.list() if record.key == "home"] == [home] * bool(home)
    assert home or not memory.search("Canaryville")
    workers[1].fit([*messages, said("Well?"), told[0]])
    assert memory.get("home").text == "Canaryville"
