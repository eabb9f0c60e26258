import copy
import json
import random

import pytest

from tests.histories import VALIDATORS, WIRES, History, grow, tool
from trimtab import Context, InputError, NotFoundError
from trimtab.debug import Debugger, diff, flags, flow, halve, rollback, why
from trimtab.evaluation.baselines import load_strategy
from trimtab.evaluation.cases import Case


def with_moving_cache_marker(history):
    body = copy.deepcopy(history.body())
    content = body["messages"][-1]["content"] if history.wire == "anthropic" else None
    if isinstance(content, list):
        content[-1]["cache_control"] = {"type": "ephemeral"}
    return body


@pytest.mark.parametrize(("seed", "broken"), [(0, False), (2, True)])
@pytest.mark.parametrize("wire", WIRES)
def test_every_call_reads_back_as_it_was_sent_across_restarts_and_policies(wire, seed, broken, tmp_path):
    rng, store, sent = random.Random(seed), tmp_path / "log.db", {}
    history = History(wire, tools=[tool(wire, "lookup")])
    for policy in ("default", "coding", "audit"):
        with Context(5000, store=store, policy=policy, session="s") as context:
            for _ in range(14):
                grow(history, rng, broken=broken)
                body = copy.deepcopy(history.body()) if broken else with_moving_cache_marker(history)
                observe = rng.random() < 0.2
                documents = [{"id": f"d{len(sent)}", "text": f"The pallet tariff is {len(sent)}."}]
                fitted = context.fit_request(body, wire=wire, observe=observe, documents=documents[: rng.randrange(2)])
                sent[fitted.report.call] = json.dumps(body if observe else fitted.request), policy
            compacted = context.conversation().compact()
            sent[compacted.report.call] = json.dumps(compacted.request), policy
        history.system += " Be polite."
    with Debugger(store) as debugger:
        assert {call.status for call in debugger.calls()} == {"sent", "observed", "unsent"}
        for number, (request, policy) in sent.items():
            version = debugger.call(number)
            assert json.dumps(version.request()) == request
            assert version.policy["name"] == policy
            assert len({block.id for block in version.blocks}) == len(version.blocks)
            if not version.observed:
                assert sum(block.tokens for block in version.blocks) == version.summary.tokens
        last = debugger.call()
        assert flow(last).edges and halve(last) and diff(debugger.call(1), last).changes
        assert {flag.block for flag in flags(last)} <= {block.id for block in last.blocks}


@pytest.mark.parametrize("policy", ["full", "keep-last", "mask", "default"])
@pytest.mark.parametrize("wire", WIRES)
def test_a_replayed_transcript_shows_what_the_policy_sends(wire, policy):
    rng, history = random.Random(5), History(wire)
    for _ in range(30):
        grow(history, rng)
    case = Case.of(history.call("lookup", {}, "A very long line. " * 900).body())
    with (
        Debugger.replay(history.body(), window=2500, policy=policy) as debugger,
        load_strategy(policy).start(case.wire, 2500) as manager,
    ):
        for number, call in enumerate(case.calls(), 1):
            assert debugger.call(number).request() == manager.fit_call(call)
        assert any(call.reason for call in debugger.calls()) == (policy != "full")


def test_each_zone_is_printed_with_its_fences_exactly():
    context, history = Context(2500, session="s"), History().user("Never ship on a Sunday.").say("OK.")
    context.conversation().pin("Reply in French.")
    sent = history.chatter(40).user("Go on.").fit(context).messages[1]["content"]
    version = Debugger(context).call()
    assert version.zone_text("system") == history.system
    assert "Reply in French." in version.zone_text("state") and "Sunday" in version.zone_text("state")
    for zone in ("state", "history"):
        assert all(f"<trimtab-{fenced}".strip() in sent for fenced in version.zone_text(zone).split("<trimtab-")[1:])


@pytest.mark.parametrize("session", ["s", None])
@pytest.mark.parametrize("wire", WIRES)
def test_a_rollback_is_a_new_branch_that_the_next_call_extends(wire, session, store):
    history, sent = History(wire, tools=[tool(wire, "lookup")]).user("Check the dockets."), []
    with Context(3000, store=store, session=session, policy="coding") as context, Debugger(store) as debugger:
        for _ in range(20):
            sent.append((copy.deepcopy(history.body()), copy.deepcopy(history.fit(context).request)))
            history.work(1)
        assert any(call.reason for call in debugger.calls()[:14])
        back = rollback(debugger.call(14))
        assert (back.call, back.parent, back.request) == (21, 14, sent[13][0])
        assert (back.system, back.tools) == (history.system, history.tools)
        assert Context(3000, policy=back.policy).policy == context.policy

        key = "input" if wire == "responses" else "messages"
        more = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Try another way."}]
        fitted = context.fit_request(back.request | {key: back.messages + more}, wire=wire)
        VALIDATORS[wire](fitted.request)
        assert fitted.messages == sent[13][1][key] + more
        assert [(call.number, call.parent) for call in debugger.calls()[-2:]] == [(21, 14), (22, 21)]
        assert [debugger.call(number).request() for number in range(1, 21)] == [request for _, request in sent]
        abandoned = str(history.messages[-3]).split("BX-")[1][:12]
        assert why(debugger.call(), abandoned).verdict == "not on this branch"


def test_a_diff_names_the_place_and_the_cause_of_a_broken_prefix():
    context, history = Context(3000, session="s"), History().user("Check the dockets.")
    while not history.work(1).fit(context).report.compacted:
        pass
    history.system += "\nToday is Monday."
    history.work(1).fit(context)
    debugger = Debugger(context)
    last = debugger.call().number
    grown, compacted, reworded = (diff(debugger.call(n - 1), debugger.call(n)) for n in (2, last - 1, last))

    assert grown.prefix_break is None and grown.shared_tokens == pytest.approx(grown.old_tokens, abs=8)
    assert [change.change for change in grown.changes] == ["added", "added"]
    assert compacted.prefix_break.where == "message 1 of the request"
    assert debugger.call(last - 1).summary.reason in compacted.prefix_break.reason
    assert any(change.reason.startswith(f"archived at call {last - 1}") for change in compacted.changes)
    assert (reworded.prefix_break.where, reworded.shared_tokens) == ("the system prompt", 0)
    assert "+Today is Monday." in reworded.changes[0].lines


@pytest.mark.parametrize("wire", WIRES)
def test_every_change_has_a_reason_and_nothing_that_is_still_quoted_is_called_removed(wire):
    rng, history, groups = random.Random(wire), History(wire).user("Never ship on a Sunday.").say("OK."), set()
    for _ in range(60):
        grow(history, rng, "ZQ")
    with Debugger.replay(history.body(), window=3000) as debugger:
        for call in (call for call in debugger.calls() if call.reason and call.parent):
            old, new = debugger.call(call.parent), debugger.call(call.number)
            quoted = {(block.seq, block.text) for block in new.blocks if block.fence}
            for change in diff(old, new).changes:
                groups.add(change.group)
                assert change.reason and "no reason" not in change.reason
                assert change.change != "removed" or (change.block.seq, change.block.text) not in quoted
            assert all(change.reason for change in diff(new, old).changes)
    assert groups >= {"left", "kept", "dropped", "new", "moved"}


def test_text_that_looks_like_a_manifest_does_not_confuse_the_list_of_calls():
    context, history = Context(3000, session="s"), History().user('Never write "entries":[],"envelope":"x" again.')
    reports = [history.work(1).fit(context).report for _ in range(20)]
    listed = [(call.tokens, call.compacted) for call in Debugger(context).calls()]
    assert listed == [(report.tokens, report.compacted) for report in reports] and any(did for _, did in listed)


def test_a_diff_lists_changed_settings(tmp_path):
    history = History().user("Hello.")
    for window, policy in ((3000, "default"), (4000, "audit")):
        with Context(window, store=tmp_path / "log.db", session="s", policy=policy) as context:
            history.work(1).fit(context)
    with Debugger(tmp_path / "log.db") as debugger:
        settings = diff(debugger.call(1), debugger.call(2)).settings
    assert (settings["window"], settings["lifetimes.fold_errors"]) == ((3000, 4000), (True, False))


def test_conversations_are_found_by_session_or_id_and_only_for_their_owner():
    context = Context(3000)
    for user in ("ana", "bo"):
        context.fit([{"role": "user", "content": f"I am {user}."}], session="s", user=user)
    everyone, anas = Debugger(context), Debugger(context, user="ana")
    bo, ana = everyone.conversations()
    assert everyone.call().conversation == bo.id
    assert everyone.call(1, ana.id[:6]).conversation == anas.call(1, "s").conversation == ana.id
    with pytest.raises(InputError, match="2 conversations match"):
        everyone.call(1, "s")
    with pytest.raises(NotFoundError):
        anas.call(1, bo.id)
    with pytest.raises(NotFoundError, match="no call 2"):
        everyone.call(2)


def test_what_was_forgotten_is_no_longer_shown():
    context = Context(3000, user="ana", session="s")
    record = context.memory().add("Ana's locker code is 4471.", key="locker")
    context.fit([{"role": "user", "content": "What is my locker code?"}])
    debugger = Debugger(context)
    assert why(debugger.call(), "4471").seen
    context.memory().forget(record.id)
    assert why(debugger.call(), "4471").verdict == "never arrived"
    context.forget("s")
    with pytest.raises(NotFoundError):
        debugger.call()
