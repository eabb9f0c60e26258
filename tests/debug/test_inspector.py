import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

import trimtab
from tests.histories import History, tool
from tests.served_model import Agent, Model, sdk
from tests.server.serving import listening
from tests.upstream import Upstream
from trimtab import Context
from trimtab.debug import Debugger, rollback
from trimtab.server.inspector import inspector

MARKUP = '<img id="planted" src="x"><script>document.title = "changed"</script>'
RULE = f"Never ship on a Sunday. {MARKUP}"
CALLS = 24
CHINESE = "📦 你好，请记住：周日（含节假日）不发货！"


def serving(context, token=None):
    return listening(inspector(Debugger(context)), token)


@pytest.fixture(scope="module")
def context():
    with Context(3000, user="ana", policy={"name": MARKUP}) as context:
        context.memory().add(f"Prefers rail. {MARKUP}", key="transport")
        History().user(CHINESE).fit(context, session=MARKUP)
        history = History().user(RULE).say("OK.").user("Go.").call(MARKUP, {"n": 2**70}, f"Error: {MARKUP}")
        for _ in range(CALLS):
            context.fit_request(history.work(1).body(seed=2**70), session="depot").record({"output_text": "ok"})
        yield context


@pytest.fixture(scope="module")
def address(context):
    with serving(context) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and os.environ.get("CI") != "true":
        pytest.skip("chromium is not on PATH")
    assert chromium, "CI needs chromium on PATH"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "blob:")) or problems.append(sent.url))
    yield page
    page.close()
    assert not problems


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def tab(page, name):
    page.get_by_role("tab", name=name).click()
    return settled(page).locator("#panel")


def ask(page, text):
    page.locator("#text").fill(text)
    page.keyboard.press("Enter")


def test_the_page_opens_on_the_latest_call_and_moves_by_key_chart_and_history(page, address):
    page.goto(address)
    call = page.locator("#call")
    expect(call).to_have_value(str(CALLS))
    page.keyboard.press("ArrowLeft")
    expect(call).to_have_value(str(CALLS - 1))
    page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator("#facts")).to_contain_text("Rewritten")
    page.get_by_role("tab", name="diff").click()
    expect(page.locator(".verdict")).to_contain_text("The prefix broke")
    page.locator("#chart").click(position={"x": 50, "y": 80})
    expect(call).to_have_value("1")
    page.go_back()
    expect(page.locator(".verdict")).to_contain_text("The prefix broke")
    page.locator("#chart").drag_to(page.locator("#chart"), source_position={"x": 100, "y": 80})
    expect(page.get_by_role("button", name="Show all")).to_be_visible()


def test_a_block_shows_its_origin_and_fate_and_why_leads_to_it(page, address):
    page.goto(f"{address}/#call=1")
    block = page.locator('[data-id="m0.0"]')
    block.locator("summary").click()
    expect(block).to_contain_text("first seen by call 1")
    block.get_by_role("button", name="call ").last.click()
    expect(page.locator("#facts")).to_contain_text("archived")
    page.get_by_role("button", name="If only half could stay").click()
    expect(page.locator(".going").first).to_be_visible()
    page.get_by_role("searchbox").fill("ship on a sunday")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("saw it in the state zone")
    page.locator(".hit .link").first.click()
    expect(page.locator(".block[open] pre")).to_contain_text("Never ship on a Sunday.")


def test_every_tab_shows_a_conversation_as_text(page, address):
    page.goto(f"{address}/#call=1&old={CALLS}&text=planted&group=new")
    shown = {"context": RULE, "diff": RULE, "why": MARKUP, "rules": "Sunday", "memory": MARKUP, "flow": "tool: <img"}
    shown |= {"note": "profile", "tools": "no tool", "bill": "sending everything"}
    for tab, text in (shown | {"request": f'"seed": {2**70}'}).items():
        page.get_by_role("tab", name=tab).click()
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#panel")).to_contain_text(text)
        assert not page.locator("#planted").count()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download").click()
    assert RULE in json.loads(saved.value.path().read_bytes())["messages"][1]["content"]
    page.select_option("#conversation", index=1)
    expect(page.locator("#panel")).to_contain_text(CHINESE)
    assert page.title() == "Trimtab inspector"


def test_a_loss_and_every_handle_lead_to_the_whole_original(page, address, context):
    result = Debugger(context).call().history()[6]["content"]
    line, dialog = result.splitlines()[7], page.locator("dialog")
    page.goto(address)
    ask(page, line)
    expect(page.locator(".verdict")).to_contain_text("It arrived at call 1 (message 6, result of lookup)")
    page.get_by_role("button", name="Whole original").first.click()
    expect(dialog.locator("mark")).to_have_text(line)
    assert dialog.locator("pre").text_content() == result
    page.reload()
    expect(dialog).to_contain_text("message 6, result of lookup")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("original="))

    tab(page, "context").locator(".block", has_text="UTC").first.locator("summary").click()
    page.locator(".block[open] pre .link").first.click()
    dialog.get_by_text("message 0, user").click()
    expect(dialog.locator("pre")).to_have_text(RULE)
    page.go_back()
    expect(dialog).to_be_hidden()
    ask(page, "m9999-123")
    expect(dialog.get_by_role("alert")).to_contain_text("no message of this conversation has the handle")


def test_a_compactions_mark_opens_its_diff_as_counts_and_reasons(page, address):
    page.goto(address)
    mark = page.get_by_role("button", name="Compaction at call").first
    assert min(mark.bounding_box()[side] for side in ("width", "height")) >= 24
    mark.click()
    expect(page.locator("#panel h2").first).to_have_text("Left the view")
    expect(page.locator(".reason").first).to_contain_text("older than the steps that stay")
    expect(page.locator("#panel")).to_contain_text("user's rules: the user said it")
    assert not page.locator(".block").count()
    card = page.get_by_role("button", name="Left the view")
    card.click()
    expect(page.locator(".block")).to_have_count(int(card.locator("b").inner_text()))
    page.get_by_label("Filter the changes").fill("message 6,")
    expect(page.locator(".block")).to_have_count(1)
    page.reload()
    expect(page.locator(".block")).to_have_count(1)


def test_compactions_too_close_to_press_apart_share_a_mark_that_zooms_in(page):
    with Context(3000, session="s") as context, serving(context) as address:
        history = History().user("Go.")
        for _ in range(40):
            history.work(4).fit(context)
        page.set_viewport_size({"width": 375, "height": 667})
        page.goto(address)
        page.get_by_role("button", name="compactions, calls").first.click()
        expect(page.get_by_role("button", name="Show all")).to_be_visible()
        page.get_by_role("button", name="Compaction at call").first.click()
        expect(page.get_by_role("button", name="Left the view")).to_be_visible()


def test_filters_are_in_the_address_keep_the_focus_and_stay_with_their_conversation(page, address):
    page.goto(address)
    for name in ("history", "If only half could stay"):
        chip = page.get_by_role("button", name=name, exact=True)
        chip.press("Enter")
        expect(chip).to_have_attribute("aria-pressed", "true")
        expect(chip).to_be_focused()
    page.reload()
    expect(page.locator(".chip[aria-pressed=true]")).to_have_text(["history", "If only half could stay"])
    assert not page.locator(".block:not(.history)").count()
    field = tab(page, "diff").get_by_label("Call to compare with")
    field.fill("3")
    field.press("Enter")
    expect(page.get_by_role("button", name="Use the parent")).to_be_visible()
    expect(field).to_be_focused()
    page.select_option("#conversation", index=1)
    expect(tab(page, "context")).to_contain_text(CHINESE)
    assert not re.search("zone|half|old", page.url)


def test_typed_text_outlasts_a_move_and_chinese_punctuation_is_marked(page, address):
    page.goto(address)
    settled(page).locator("#text").fill("half typed")
    page.get_by_role("button", name="Previous call").click()
    tab(page, "rules")
    expect(page.locator("#text")).to_have_value("half typed")
    page.select_option("#conversation", index=1)
    for typed in ("记住：周日（含节假日）", "记住:周日(含节假日)"):
        ask(settled(page), typed)
        expect(settled(page).locator("mark")).to_have_text("记住：周日（含节假日）")
        expect(page.locator(".excerpt")).to_have_text(CHINESE)


def test_no_figures_outlast_a_failed_load_or_an_erasure(page):
    with Context(3000, session="s") as context, serving(context) as address:
        history = History().user("Private words.")
        for _ in range(3):
            history.work(1).fit(context)
        page.goto(address)
        expect(page.locator("#facts")).to_contain_text("of 3,000 tokens")
        page.route("**/api/call?*", lambda route: route.abort())
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_role("alert")).to_be_visible()
        expect(page.locator("#facts")).to_be_empty()
        page.unroute("**/api/call?*")
        page.get_by_role("button", name="Refresh").click()
        expect(page.locator("#panel")).to_contain_text("Private words.")
        expect(page.locator("#call")).to_have_value("2")
        context.conversation().forget()
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_role("alert")).to_contain_text("No conversation matches")
        assert not re.search(r"tokens|Private|compactions", page.inner_text("body"))


def test_a_rollback_is_no_compaction_and_like_flags_are_one(page):
    with Context(30_000, session="s") as context, serving(context) as address:
        history = History().user("Go.")
        for n in range(6):
            history.call("ship", {"order": n}, f"Error: order {n} is locked").fit(context)
        history.messages = rollback(Debugger(context).call(5)).messages[1:]
        history.say("All are locked.").user("Stop.").fit(context)
        page.goto(address)
        expect(page.locator("#totals")).to_contain_text("8 calls · 0 compactions")
        expect(page.locator(".flag")).to_have_text(["failed example5"])
        page.locator(".flag").click()
        expect(page.locator(".block")).to_have_count(5)


def test_the_note_has_the_ledger_and_the_summary_and_the_bill_has_its_cost(page):
    summary = "Cargo arrived at the harbour."
    with Context(3000, summarizer=lambda prompt: summary) as context, serving(context) as address:
        history = History().user("Ship the crates.").call("ship", {"order": 7}, "Error: order 7 is locked")
        cost = history.say("It is locked.").chatter(40).user("Go on.").fit(context).report.summarizer_tokens
        page.goto(f"{address}/#tab=note")
        expect(page.locator(".reason", has_text="a model wrote it")).to_contain_text(summary)
        expect(page.locator(".reason", has_text="what was asked")).to_contain_text("FAILED")
        expect(page.locator("#panel")).to_contain_text(f"The summariser used {cost:,} tokens")
        expect(tab(page, "bill").get_by_role("row", name="Summaries")).to_contain_text(f"{cost:,}")


def test_a_profile_is_shown_with_its_user_and_to_nobody_who_may_not_read_them(page):
    with Context(3000) as context:
        for user, tenant in (("ana", "north"), ("ana", "south"), ("bo", "north")):
            context.memory(user, tenant=tenant).add(f"Lives at the {tenant} {user} depot.", key="home")
            hidden = History().user("Hello.").fit(context, user=user, tenant=tenant).conversation.id
        with listening(inspector(Debugger(context, tenant="north", user="ana")), None) as address:
            page.goto(f"{address}/#tab=memory")
            expect(page.locator(".lead")).to_have_text("The memory of the user ana, in the tenant north.")
            assert re.findall(r"the (\w+ \w+) depot", page.inner_text("#panel")) == ["north ana"] * 2
            for view in ("memory", "note", "call", "request", "original", "why", "diff", "tools", "bill"):
                refused = page.request.get(f"{address}/api/{view}?conversation={hidden}&handle=m0&text=depot")
                assert refused.status == 404 and "depot" not in refused.text()


def test_hidden_steps_and_loaded_tools(page):
    def converse():
        with Upstream() as upstream, trimtab.wrap(sdk("chat", upstream.url), context=context) as client:
            Model(upstream).says([("trimtab_find_tools", {"query": "refund money"})], ["Found."])
            agent = Agent("chat", client, stream=False)
            agent.more_tools = [tool("chat", f"report_{n}", f"Print ledger {n}.") for n in range(60)]
            agent.more_tools.append(tool("chat", "refund", "Pays money back."))
            agent.ask("Print ledger 3.")

    with Context(8000, session="s", policy={"tools_on_demand": True}) as context, serving(context) as address:
        # Playwright holds this thread's event loop.
        with ThreadPoolExecutor() as pool:
            pool.submit(converse).result()
        page.goto(f"{address}/#tab=tools")
        expect(page.locator("#facts")).to_contain_text("A hidden step")
        expect(page.locator(".block", has=page.get_by_text("hidden", exact=True))).to_have_count(2)
        expect(page.locator('[data-id="tool:refund"]')).to_contain_text("loaded at 2")
        expect(page.get_by_role("heading", name="Not loaded")).to_be_visible()
        expect(tab(page, "bill").get_by_role("row", name="Hidden steps")).to_be_visible()


def test_a_phone_shows_the_answer_the_labels_and_the_flow(page, address):
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(address)
    ask(page, "ship on a sunday")
    expect(page.locator(".verdict")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Compaction at call").first.click()
    for group, label in (("Left the view", "removed"), ("Kept in the note", "added")):
        page.get_by_role("button", name=group).click()
        expect(page.locator(".block").first.get_by_text(label, exact=True)).to_be_visible()
    expect(tab(page, "flow").get_by_role("heading", name="tool: lookup")).to_be_visible()
    for name in page.get_by_role("tab").all_text_contents():
        assert tab(page, name).evaluate("panel => panel.scrollWidth <= panel.clientWidth"), name
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name


def test_an_empty_store_says_so_and_refresh_finds_new_calls(page):
    with Context(3000) as context, serving(context, "a-token-for-this-test") as address:
        assert page.goto(address).status == 401
        page.goto(f"{address}/?token=a-token-for-this-test")
        expect(page.get_by_role("alert")).to_have_text("No call is logged.")
        History().user("First words.").fit(context)
        page.get_by_role("button", name="Refresh").click()
        expect(page.locator("#panel")).to_contain_text("First words.")


def test_the_server_only_reads_and_only_for_its_own_page(address):
    with httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
        assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
        assert client.get("/api/call", headers={"origin": "http://127.0.0.1:1"}).status_code == 403
        assert client.post("/api/call").status_code == 405
        statuses = {"call?call=x": 400, "call?call=999": 404, "call?conversation=%00": 404, "why": 400, "call": 200}
        assert {path: client.get(f"/api/{path}").status_code for path in statuses} == statuses
