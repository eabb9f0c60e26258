import json
import random
import re

import pytest
import toktok

from trimtab.errors import InputError
from trimtab.intake.reducers import describe, excerpt, html_text

HANDLE = "m12-482"
RANGE = re.compile(rf"\[… (?:lines (\d+)-(\d+) omitted[^:]*: {HANDLE}\]\n?|chars (\d+)-(\d+) omitted: {HANDLE}\])")


def count(text):
    return toktok.batch_count([text], "o200k_base", threads=1)[0]


def cut(text, budget=400, **options):
    shown = excerpt(text, budget=budget, count=count, handle=HANDLE, **options)
    assert count(shown) <= budget
    assert len(shown) <= len(text)
    return shown


def refill(shown, text):
    """Put back what each marker says that it stands for."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)

    def omitted(match):
        if match[1]:
            return "".join(lines[int(match[1]) - 1 : int(match[2])])
        return text[int(match[3]) : int(match[4])]

    return RANGE.sub(omitted, shown)


def log(changes=()):
    lines = [f"2026-03-01 10:{n % 60:02}:07 INFO served request {n} in {n % 90} ms" for n in range(5000)]
    for at, line in dict(changes).items():
        lines[at] = line
    return "\n".join(lines)


def orders(changes=()):
    rows = [{"id": f"W{n}", "status": "shipped", "to": {"city": "Lyon", "floor": n % 9}} for n in range(500)]
    for at, fields in dict(changes).items():
        rows[at] |= fields
    return {"orders": rows, "next_page": "c2", "total": 500}


SOURCE = "".join(f"def step_{n}(order):\n\tvalue = order * {n}  \n\treturn value + {n * 7}\n\n" for n in range(400))
DIFF = "".join(
    f"diff --git a/f{n}.py b/f{n}.py\n--- a/f{n}.py\n+++ b/f{n}.py\n"
    + "".join(f"@@ -{h},20 +{h},20 @@\n" + "".join(f"+v_{n}_{h}_{k} = 1\n" for k in range(20)) for h in (1, 50))
    for n in range(30)
)
PROSE = "".join(f"The {n}th tenant agrees to keep the {('garden', 'roof', 'stairs')[n % 3]} tidy. " for n in range(900))
TEXTS = {
    "log": log(),
    "source": SOURCE,
    "windows source": SOURCE.replace("\n", "\r\n"),
    "diff": DIFF,
    "csv": "id,name,total\n" + "".join(f'{n},"Li, {n}",{n}.50\n' for n in range(2000)),
    "grep": "".join(f"src/pkg{n % 7}/mod{n}.py:{n * 3}:    retry(limit={n})\n" for n in range(900)),
    "one line": PROSE,
    "paragraphs": "\n\n".join(PROSE[n : n + 900] for n in range(0, 30_000, 900)),
    "chinese": "\n".join(f"第{n}条：订单已发货，请在三日内确认收货。" * 20 for n in range(60)),
    "emoji": "👩‍👩‍👧<|endoftext|>İ" * 3000,
    "no spaces": random.Random(0).randbytes(20_000).hex(),
    "pretty json": json.dumps(orders(), indent=2),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("budget", [24, 60, 300, 2000])
def test_shown_text_and_markers_add_up_to_the_original(name, budget):
    shown = cut(TEXTS[name], budget, query="step_200 garden 收货", verbatim=True)
    assert refill(shown, TEXTS[name]) == TEXTS[name]
    assert budget < 300 or count(shown) > 0.7 * budget


def test_random_texts_fit_and_stay_exact():
    rng = random.Random(1)
    atoms = ["\n", "\r\n", "\r", " ", "error", "a,b", "@@ -1 +1 @@\n", "--- a\n+++ b\n", "def f():", "订单", "😀"]
    atoms += ["10:00:00 ", "x" * 300, "\u2028", "42", "\n" * 30]
    for _ in range(300):
        text = "".join(rng.choices(rng.sample(atoms, rng.randint(1, 8)), k=rng.randint(0, 500)))
        assert refill(cut(text, rng.randint(24, 300), query="42 订单"), text) == text


def test_random_json_fits():
    rng = random.Random(2)

    def value(depth):
        size = rng.choice([0, 1, 3, 12])
        if not depth or rng.random() < 0.2:
            return rng.choice([None, 1.5, True, "error", "\ud83d" * 300, "订单\n" * 90, "w " * 400, "ok"])
        if rng.random() < 0.5:
            return [value(depth - 1) for _ in range(size)]
        return {f"k{n}": value(depth - 1) for n in range(size)}

    for _ in range(150):
        text = json.dumps([value(3)])
        assert cut(text, rng.randint(24, 900), query="k2 订单").encode()


@pytest.mark.parametrize("name", ["log", "source", "diff", "csv", "grep"])
def test_ordinary_lines_are_never_split(name):
    assert "[… chars" not in cut(TEXTS[name], 100)


def test_text_that_fits_is_unchanged():
    assert cut('{\n  "a": 1\n}') == '{\n  "a": 1\n}'


def test_a_log_keeps_its_ends_and_the_failure_in_its_middle():
    text = log({2500: "2026-03-01 10:40:07 ERROR disk full", 2501: "  at Writer.flush"})
    shown, lines = cut(text), text.split("\n")
    assert all(lines[at] in shown for at in (0, 2499, 2500, 2501, 4999))
    assert "like the line above" in shown


def test_a_flood_of_one_error_does_not_hide_another():
    flood = {n: f"2026-03-01 10:00:00 ERROR retry {n} refused" for n in range(10, 4000, 2)}
    assert "证书过期" in cut(log(flood | {3001: "2026-03-01 10:00:00 连接失败：证书过期"}))


def test_an_access_log_keeps_its_one_server_error():
    lines = [f'10.0.0.1 [01/Mar/2026:10:00:00] "GET /a/{n}" {503 if n == 700 else 200} 12' for n in range(2000)]
    assert lines[700] in cut("\n".join(lines))


def test_exact_repeats_become_a_count():
    shown = cut("start\n" + "waiting for lock\n" * 3000 + "done\n")
    assert shown == f"start\nwaiting for lock\n[… lines 3-3001 omitted, 2999 like the line above: {HANDLE}]\ndone\n"


def test_a_table_keeps_its_header_and_the_row_asked_for():
    shown = cut(TEXTS["csv"], 100, query="what is the total of 1234?")
    assert shown.startswith("id,name,total\n")
    assert '\n1234,"Li, 1234",1234.50\n' in shown


def test_source_keeps_the_region_asked_for_with_its_whitespace():
    assert "def step_217(order):\n\tvalue = order * 217  \n\treturn value + 1519\n" in cut(SOURCE, query="fix step_217")


def test_each_line_of_a_diff_stands_under_its_own_headers():
    shown = cut(DIFF, 900, query="v_17_50_15")
    assert "+v_17_50_15 = 1" in shown
    for line in shown.splitlines():
        if header := re.match(r"diff --git a/f(\d+)", line):
            file, hunk = header[1], None
        elif header := re.match(r"@@ -(\d+)", line):
            hunk = header[1]
        elif line.startswith("+v_"):
            assert line.startswith(f"+v_{file}_{hunk}_")


def test_a_paste_keeps_its_opening_and_the_question_at_its_end():
    shown = cut(f"Here is my lease. {PROSE}Can I keep a cat?", 200)
    assert shown.startswith("Here is my lease.")
    assert shown.endswith("Can I keep a cat?")


def test_one_enormous_line_keeps_the_part_asked_for():
    assert "押金为三千元" in cut(f"{PROSE * 20}押金为三千元。{PROSE * 20}", query="押金是多少")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_long_list_keeps_first_relevant_and_odd_items_and_its_siblings(indent):
    odd = {120: {"status": "held"}, 250: {"error": "no address"}, 333: {"to": {"city": "杭州", "floor": 1}}}
    shown = cut(json.dumps(orders(odd), indent=indent), query="where is W417?")
    assert all(part in shown for part in ["W0,", "W120,held", "no address", "杭州", "W417,", "next_page:c2,total:500"])
    assert len(re.findall(r"W\d+", shown)) + sum(map(int, re.findall(r"(\d+) of 500 items omitted", shown))) == 500
    assert count(shown) > 300


def test_a_list_of_strings_says_how_many_are_missing():
    shown = cut(json.dumps({"names": [f"guest number {n}" for n in range(120)], "total": 120}), 80)
    assert f"[… {120 - shown.count('guest')} of 120 items omitted: {HANDLE}]],total:120" in shown


def test_a_long_map_says_how_many_keys_are_missing():
    shown = cut(json.dumps({f"sku{n}": {"stock": n, "bin": "A"} for n in range(300)}), 120, query="sku100 sku200")
    assert shown.startswith("{300 rows: stock,bin\nsku0:0,A\n")
    assert "sku200:200,A" in shown
    assert f"{300 - shown.count('sku')} of 300 keys omitted" in shown


@pytest.mark.parametrize("value", [{f"k{n}": n for n in range(20_000)}, [""] * 50_000, orders()], ids=len)
@pytest.mark.parametrize("budget", [200, 555, 1000])
def test_json_uses_most_of_the_budget_and_only_excerpts_are_counted(value, budget):
    counted = []
    shown = excerpt(json.dumps(value), budget=budget, count=lambda t: counted.append(t) or count(t), handle=HANDLE)
    assert 0.8 * budget < count(shown) <= budget
    assert max(map(len, counted)) < 15 * budget


def test_one_wide_record_is_cut_and_not_dropped():
    record = {f"link{n}": f"https://example.com/things/{n}/and/more" for n in range(80)} | {"state": "open", "n": 1}
    shown = cut(json.dumps([record]), 200)
    assert "state:open" in shown
    assert f"{80 - shown.count('link')} of 82 keys omitted" in shown


def test_a_log_inside_json_keeps_its_failure():
    shown = cut(json.dumps({"stdout": log({2500: "FATAL out of memory"}), "exit_code": 137}))
    assert "FATAL out of memory" in shown
    assert shown.endswith("exit_code:137}")


@pytest.mark.parametrize("depth", [70, 5000])
def test_deep_json_falls_back_to_exact_ranges(depth):
    text = "[" * depth + json.dumps(PROSE) + "]" * depth
    assert refill(cut(text), text) == text


PAGE = """<!DOCTYPE html><html><head><title>Shop</title><style>p {color: red}</style></head><body>
<header>Site banner</header><nav>Home</nav><div class="cookie-banner">Accept</div><script>track()</script>
<article><header><h1>Returns &amp; refunds</h1></header><p>Send it <b>back</b> within
30 days.</p><p hidden>Secret</p><ul><li><p>保留发票</p></li></ul><pre>a\n  b</pre>
<table><tr><th>Item</th><th>Fee</th></tr><tr><td><p>Sofa</p></td><td>40</td></tr></table>%s</article>
<footer>Copyright</footer></body></html>"""


def test_a_page_becomes_its_main_text():
    assert html_text(PAGE % "") == (
        "# Returns & refunds\nSend it back within 30 days.\n- 保留发票\n```\na\n  b\n```\nItem | Fee\nSofa | 40"
    )


def test_a_deeply_nested_page_is_read():
    assert html_text("<div>" * 3000 + "deep") == "deep"


def test_a_page_nested_past_the_limit_is_refused_or_cut_as_source():
    page = "<html>" + "<div>" * 5000 + "deep" + "</div>" * 5000
    with pytest.raises(InputError, match="4,000"):
        html_text(page)
    assert refill(cut(page), page) == page


def test_a_page_is_cut_as_text_unless_it_is_source():
    page = PAGE % "".join(f"<p class='clause'>Clause {n} applies.</p>\n" for n in range(900))
    shown = cut(page, query="clause 512")
    assert "Clause 512 applies." in shown
    assert "<p" not in shown
    assert f"markup and furniture omitted: {HANDLE}" in shown
    assert refill(cut(page, verbatim=True), page) == page


@pytest.mark.parametrize(
    ("text", "opening"),
    [
        ("Transfer\nsuccessful", "Transfer successful"),
        ("", "empty"),
        (json.dumps(orders()["orders"]), "500 rows: id, status, to"),
        (json.dumps(orders()), "object: orders=[500 items], next_page=c2, total=500"),
        (log({7: "2026-03-01 10:00:00 ERROR disk full", 9: "ERROR again"}), "5000 lines, 2 errors: ERROR disk full"),
        ("To err is human.\nAn error is no sin.\n" + PROSE, "3 lines: To err is human."),
        (TEXTS["csv"], "2001 lines, columns: id, name, total"),
        (PAGE, "HTML page: Returns & refunds"),
    ],
    ids=lambda text: text[:12],
)
def test_a_description_gives_the_state(text, opening):
    assert describe(text).startswith(opening)


@pytest.mark.parametrize("text", [*TEXTS.values(), json.dumps({"\ud83d\n": ["x"] * 99})], ids=[*TEXTS, "surrogate"])
def test_a_description_is_one_short_line(text):
    assert count(describe(text)) <= 35
    assert "\n" not in describe(text)
