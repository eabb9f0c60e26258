import json
import random
import tomllib
import uuid

import pytest
from typer.testing import CliRunner

from trimtab import Context
from trimtab.cli import app
from trimtab.evaluation import Case, suggest
from trimtab.intake.reducers import densify, restore, select_fields
from trimtab.text.structure import fields


def order(n, **changes):
    rng = random.Random(n)
    return {
        "id": f"ORD-{n}",
        "trace_id": uuid.UUID(int=rng.getrandbits(128)).hex,
        "status": "packed",
        "url": f"https://shop.test/o/{n}",
        "thumbnail": f"https://cdn.test/{rng.getrandbits(64):x}.png",
        "operation_log": [{"at": f"10:0{k}", "step": f"worker_{n}_{k} ran"} for k in range(3)],
        "total": n + 0.5,
        **changes,
    }


def step(number, result, tool="get_order", indent=None, **arguments):
    call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    answer = {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(result, indent=indent)}
    return [{"role": "assistant", "tool_calls": [call]}, answer]


def too_big(result, ask="Which are packed?", **options):
    return Context(8000, **options).fit([{"role": "user", "content": ask}, *step(0, result)]).messages[-1]["content"]


def lookups(orders, indent=None, said="Done."):
    messages = [{"role": "user", "content": "Check my orders."}]
    for number, each in enumerate(orders):
        messages += step(number, each, indent=indent, id=each["id"])
    return [*messages, {"role": "assistant", "content": said}]


def archived(messages):
    for number in range(12):
        messages += [{"role": "user", "content": f"Chat {number}."}, {"role": "assistant", "content": "Yes. " * 220}]
    fitted = Context(8000).fit([*messages, {"role": "user", "content": "Go on."}])
    assert fitted.report.compacted
    return "\n".join(message.get("content") or "" for message in fitted.messages if message["role"] != "tool")


def test_a_list_that_is_too_big_loses_its_telemetry_first():
    shown = too_big([order(n) for n in range(300)])
    assert "[… unused fields trace_id, operation_log omitted: m2-" in shown
    assert "rows: id,status,url,thumbnail,total\nORD-0,packed,https://shop.test/o/0," in shown
    assert "worker" not in shown


@pytest.mark.parametrize(
    ("ask", "kept"),
    [
        ("What do their logs say?", "worker_0_0"),
        ("看看操作日志", "worker_0_0"),
        (f"Which one is {order(250)['trace_id']}?", f"ORD-250,{order(250)['trace_id']}"),
    ],
)
def test_a_field_that_is_asked_for_stays(ask, kept):
    assert kept in too_big([order(n) for n in range(300)], ask)


def test_a_log_stays_if_it_is_the_result_or_tells_of_a_failure():
    assert "step 0 ran" in too_big({"id": "J1", "log": [f"step {n} ran" for n in range(5000)]})
    for failed in (3, 250):
        orders = [order(n, operation_log=["card refused"] if n == failed else ["ran"]) for n in range(300)]
        assert "card refused" in too_big(orders)


@pytest.mark.parametrize("indent", [None, 2])
def test_archived_records_lose_only_what_was_never_used(indent):
    note = archived(lookups([order(n) for n in range(14)], indent))
    assert "(trace_id, thumbnail, operation_log omitted)" in note
    assert "https://shop.test/o/13" in note
    assert "13.5" in note
    assert [text for text in ("worker_13", order(13)["thumbnail"]) if text in note] == []


def test_one_use_keeps_a_field_in_every_record():
    note = archived(lookups([order(n) for n in range(14)], said=f"See {order(0)['thumbnail']} for it."))
    assert order(13)["thumbnail"] in note


def test_cutting_a_field_from_the_text_leaves_every_other_in_its_record():
    rng = random.Random(0)
    values = ["a", 'say "hi', '5"', 'k:"v', "x,y", "", None, 3, [1, {"q": 2}], {"p": "z:null"}, "line\nbreak"]
    for _ in range(500):
        rows = [{key: rng.choice(values) for key in ("id", "a", "gone", "b")} for _ in range(rng.randint(2, 5))]
        text = densify(json.dumps(rows))
        cuts = sorted((found for found in fields(text, 10_000) if "gone" in found.keys), key=lambda found: -found.start)
        for cut in cuts:
            text = text[: cut.start] + text[cut.end :]
        left = json.loads(restore(text))
        assert [row | {"gone": 0} for row in left] == [row | {"gone": 0} for row in rows]


def test_suggested_settings_load_and_keep_what_was_used(tmp_path):
    messages = lookups([order(n) for n in (1, 2, 3, 1)], said=f"It is {order(2)['thumbnail']}")
    messages[-1:-1] = step(8, {"ok": True}, "cancel_order") + step(9, {"text": "x"}, "read_file", path="a.json")
    Case.of(messages).save(tmp_path / "case.json")
    printed = CliRunner().invoke(app, ["eval", "suggest", str(tmp_path / "case.json")]).stdout
    policy = tomllib.loads(printed)
    expression = "{id: id, status: status, url: url, thumbnail: thumbnail, total: total}"
    assert policy == {"tools": {"get_order": {"read_only": True, "fields": expression}}}
    assert "Repeated calls: 1" in printed
    assert too_big(order(7), policy=policy).endswith(f"{order(7)['thumbnail']},total:7.5}}")


def test_suggestions_reach_into_lists_and_quote_odd_names():
    tool, key = 'list_x"]\n[a*', "it's 名"
    messages = [{"role": "user", "content": "Go."}]
    for number in range(4):
        messages += step(number, {key: [order(number), order(9)], "by_id": {f"K{number}": order(1)}}, tool)
    (found,) = suggest(Case.of([*messages, {"role": "assistant", "content": "Done."}]))
    (declared,) = tomllib.loads(found.to_toml())["tools"].values()
    picked = json.loads(restore(select_fields(messages[-1]["content"], declared["fields"])))
    assert [list(row) for row in picked[key]] == [["id", "status", "url", "total"]] * 2
    assert picked["by_id"] == {"K3": order(1)}
