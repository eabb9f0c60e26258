import base64
import json
import random
import re

import pytest

from tests.intake.test_reducers_excerpts import cut, log, refill
from trimtab import Context
from trimtab.intake.reducers import describe

WORDS = ["ledger", "parcel", "invoice", "basket", "coupon", "vendor", "depot", "tariff", "route", "quota", "stock"]


def phrases(number, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=4)) for _ in range(number)]


@pytest.mark.parametrize(
    ("form", "routine", "grave"),
    [
        ("2026-03-01 10:00:07 {} {}", "INFO", "FATAL"),
        ("2026-03-01 10:00:07 {} {}", "WARN", "SEVERE"),
        ("[Sun Mar 01 10:00:07 2026] [core:{}] {}", "notice", "crit"),
        ("03-01 10:00:07.120  812  903 {} Store: {}", "W", "E"),
        ("{}0301 10:00:07.120 1 main.go:4] {}", "I", "F"),
        ('{{"time":"10:00:07","level":"{}","msg":"{}"}}', "warn", "error"),
        ("t=10:00:07 level={} msg={}", "info", "error"),
        ("src/a.c:12:3: {}: {}", "warning", "error"),
        ("\x1b[01msrc/a.c:12:3:\x1b[m\x1b[K \x1b[01;31m\x1b[K{}: \x1b[m\x1b[K{}", "warning", "error"),
        ("10:00:07 \x1b[31m{}\x1b[0m {}", "INFO", "ERROR"),
        ("src/a.ts(12,3): {} TS2304: {}", "warning", "error"),
        ("2026-03-01 10:00:07 [{}] {}", "警告", "严重"),
    ],
)
def test_a_grave_line_outranks_lesser_ones_that_speak_of_errors(form, routine, grave):
    lines = [form.format(routine, f"{phrase} error corrected") for phrase in phrases(900)]
    lines[437] = form.format(grave, "the disk is gone")
    assert lines[437] in cut("\n".join(lines), 200)


def test_each_kind_of_error_is_shown_before_any_repeat():
    rng = random.Random(3)
    kinds = ["disk gone", "no route to host", "bad checksum in block", "lease lost", "queue is over its limit"]
    flood = {n: f"10:00:00 ERROR cannot load /srv/{'/'.join(rng.choices(WORDS, k=3))}" for n in range(0, 5000, 3)}
    names = {
        n: f"10:00:00 ERROR wrong password for {''.join(rng.choices('ghijklmnop', k=5))}" for n in range(1, 900, 3)
    }
    rare = {2000 + 301 * n + k: f"10:00:00 ERROR {kind} {k}" for n, kind in enumerate(kinds) for k in range(3)}
    shown = cut(log(flood | names | rare), 600)
    assert [kind for kind in [*kinds, "cannot load", "wrong password"] if kind not in shown] == []


def test_a_description_names_an_error_and_not_a_mention_of_one():
    text = log({3: "10:00:00 INFO error pages loaded", 9: "10:00:01 FATAL disk gone"})
    assert describe(text) == "5000 lines, 1 error: FATAL disk gone"


@pytest.mark.parametrize("between", ["\n", ""])
def test_a_report_shows_its_failure_under_its_test_and_suite(between):
    cases = [f'<testcase name="fails with an error on {phrase}">{between}</testcase>' for phrase in phrases(900)]
    cases[700] = between.join(['<testcase name="totals">', "<failure>4 is not 5\nat A.<init></failure>", "</testcase>"])
    suites = [between.join([f'<suite name="s{n}">', *cases[n * 300 : n * 300 + 300], "</suite>"]) for n in range(3)]
    text = between.join(["<suites>", *suites, "</suites>"])
    shown = cut(text, 300)
    assert re.search('<suite name="s2">.*<testcase name="totals">.*4 is not 5', shown, re.DOTALL)
    assert refill(shown, text) == text


@pytest.mark.parametrize("numbered", [False, True])
def test_a_yaml_value_comes_with_its_block_and_path(numbered):
    text = "".join(
        f"---\nkind: Deployment\nmetadata:\n  name: app{n}\nspec:\n  replicas: 2\n  paused: false\n  containers:\n"
        f"  - name: main{n}\n    image: base\n    limits:\n      cpu: {n}m\n      memory: {n + 7000}Mi\n"
        for n in range(300)
    )
    if numbered:
        text = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(text.splitlines(), 1))
    shown = cut(text, 300, query="who has 7150Mi?")
    assert re.search("name: app150\n.*spec:.*containers:.*- name: main150.*limits:.*cpu: 150m", shown, re.DOTALL)


def test_a_line_of_code_comes_with_its_function_and_class():
    body = "".join(f"        total += {n}\n" for n in range(8))
    method = "    def step(\n        self,\n    ) -> int:\n" + body + "        return LIMIT_{}\n\n"
    text = "".join(f"class Job{n}:\n" + "".join(method.format(n * 10 + k) for k in range(10)) for n in range(40))
    shown = cut(text, 400, query="LIMIT_217")
    assert re.search(rf"class Job21:\n\[[^\n]*\n{re.escape(method.format(217).rstrip())}", shown)


@pytest.mark.parametrize("verbatim", [False, True])
def test_a_notebook_shows_its_code_and_no_base64(verbatim):
    image = base64.b64encode(random.Random(0).randbytes(9000)).decode()
    outputs = [{"data": {"image/png": image, "text/plain": phrases(30)}}]
    cells = [{"cell_type": "code", "outputs": outputs, "source": [f"plot({word})"]} for word in WORDS]
    text = json.dumps({"cells": cells}, indent=1)
    shown = cut(text, 2000, verbatim=verbatim)
    assert [word for word in WORDS if f"plot({word})" not in shown] == []
    assert not re.search(r"[\w+/]{40}", shown)
    assert not verbatim or refill(shown, text) == text


@pytest.mark.parametrize(
    ("title", "delimiter", "spell"),
    [
        ("", ",", "{:.1f}".format),
        ("\ufeffSales,,\r\n\r\n", ",", '"${:,.1f}"'.format),
        ("", ";", lambda number: f"{number:.1f}".replace(".", ",")),
        ("", "\t", "{:.1f}".format),
        ("", ",", lambda number: f"{number:.1f}".replace("-", "\u2212")),
        ("", ",", lambda number: f"({-number:.1f})" if number < 0 else f"{number:.1f}"),
    ],
)
def test_a_table_gives_its_ranges_and_extreme_rows(title, delimiter, spell):
    totals = {400: spell(12000.5), 700: spell(-3), 800: "n/a"}
    rows = [[f"2026-01-{n % 28 + 1:02}", "lost" if n == 90 else "sent", totals.get(n, spell(n))] for n in range(999)]
    lines = [delimiter.join(row) + "\r\n" for row in [["day", "state", "total"], *rows]]
    shown = cut(title + "".join(lines), 400)
    low, high = spell(-3).strip('"'), spell(12000.5).strip('"')
    assert f"day is 2026-01-01 to 2026-01-28; state is sent (998), lost (1); total is {low} to {high}" in shown
    assert all(lines[at] in shown for at in (0, 91, 401, 701))


def test_a_second_header_a_cell_of_two_lines_and_a_total_do_not_change_a_range():
    rows = "".join(f"part {n},{n},1,2,3,ok\n" for n in range(1, 900))
    text = f'Item,Amounts,,,,\nname,price,a,b,c,note\nbolt,5,1,2,3,"two\nlines"\n{rows}Total,404555,900,1800,2700,\n'
    assert "over all rows, price is 1 to 899;" in cut(text)


def test_a_list_of_records_gives_its_ranges_and_extreme_rows():
    rows = [{"id": f"Q{n}", "size": {"depth": 900 if n == 321 else n % 50 + 1}} for n in range(600)]
    shown = cut(json.dumps(rows))
    assert "over all rows, size.depth is 1 to 900" in shown
    assert "Q321,900" in shown
    assert "size.depth is 1 to 900" in cut(json.dumps([[row["id"], row] for row in rows]))


def test_the_room_for_an_excerpt_grows_with_the_window():
    call = {"id": "1", "type": "function", "function": {"name": "logs", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": log() * 2},
    ]
    small, large = (len(Context(window).fit(messages).messages[-1]["content"]) for window in (32_000, 128_000))
    assert 3.5 < large / small < 4.5
