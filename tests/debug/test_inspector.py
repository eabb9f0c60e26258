import json
import os
import shutil

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.histories import History
from tests.server.serving import listening
from trimtab import Context
from trimtab.debug import Debugger
from trimtab.server.inspector import inspector

MARKUP = '<img id="planted" src="x"><script>document.title = "changed"</script>'
RULE = f"Never ship on a Sunday. {MARKUP}"
CALLS = 24


def serving(context, token=None):
    return listening(inspector(Debugger(context)), token)


@pytest.fixture(scope="module")
def context():
    with Context(3000, user="ana", policy={"name": MARKUP}) as context:
        context.memory().add(f"Prefers rail. {MARKUP}", key="transport")
        History().user("你好。").fit(context, session=MARKUP)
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
    block.locator(".about .link").last.click()
    expect(page.locator("#facts")).to_contain_text("archived")
    page.get_by_role("button", name="If only half could stay").click()
    expect(page.locator(".going").first).to_be_visible()
    page.get_by_role("searchbox").fill("ship on a sunday")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("saw it in the state zone")
    page.locator(".hit .link").first.click()
    expect(page.locator(".block[open] pre")).to_contain_text("Never ship on a Sunday.")


def test_every_tab_shows_a_conversation_as_text(page, address):
    page.goto(f"{address}/#call=1&old={CALLS}&text=planted")
    shown = {"context": RULE, "diff": RULE, "why": MARKUP, "rules": "Sunday", "memory": MARKUP, "flow": "tool: <img"}
    for tab, text in (shown | {"request": f'"seed": {2**70}'}).items():
        page.get_by_role("tab", name=tab).click()
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#panel")).to_contain_text(text)
        assert not page.locator("#planted").count()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download").click()
    assert json.loads(saved.value.path().read_bytes())["messages"][1]["content"].startswith(RULE)
    page.select_option("#conversation", index=1)
    expect(page.locator("#panel")).to_contain_text("你好。")
    assert page.title() == "Trimtab inspector"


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
