import asyncio
import json
import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from openai import OpenAI

from tests.integrations import story
from tests.server.serving import in_thread
from tests.upstream import Upstream, sse
from trimtab import Context
from trimtab.integrations.mcp import mcp_server


class IdeAgent:
    """Its model calls are fitted and recorded as the proxy does it, and its tool calls go to the MCP server."""

    def __init__(self, ctx, code, **owner):
        self.ctx, self.owner = ctx, owner
        self.messages = [{"role": "user", "content": f"The door code is {code}."}]
        for n in range(10, 30):
            self.messages += [{"role": "assistant", "content": story.invoice(n)}, {"role": "user", "content": "Go on."}]

    def sees(self):
        fitted = self.ctx.fit(self.messages, **self.owner)
        fitted.record({"choices": [{"message": {"role": "assistant", "content": "Done."}}]})
        return str(fitted.messages)

    def decides(self, name, **arguments):
        function = {"name": f"mcp__trimtab__{name}", "arguments": json.dumps(arguments, indent=1)}
        call = {"id": f"c{len(self.messages)}", "type": "function", "function": function}
        reply = {"role": "assistant", "content": "One moment.", "tool_calls": [call]}
        self.ctx.fit(self.messages, **self.owner).record({"choices": [{"message": reply}]})
        self.messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": "ok"}]

    async def calls(self, client, name, **arguments):
        self.decides(name, **arguments)
        return await answer(client, name, **arguments)


async def answer(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    return ("ERROR " if result.is_error else "") + result.content[0].text


def connected(server, scenario):
    async def run():
        async with Client(server) as client:
            return await scenario(client)

    return asyncio.run(run())


@pytest.fixture
def ctx(tmp_path):
    with Context(story.WINDOW, store=tmp_path / "proxy.db") as context:
        yield context


def test_over_stdio_each_agent_reaches_its_own_conversation_and_memory(ctx, tmp_path):
    ana, bo = IdeAgent(ctx, "K-4417", tenant="key-1", user="ana"), IdeAgent(ctx, "Z-9021", tenant="key-1", user="ana")

    async def scenario(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["trimtab_recall"].annotations.read_only_hint
        assert not tools["trimtab_pin"].annotations.read_only_hint

        ana.decides("trimtab_recall", query="door code")
        assert "Z-9021" in await bo.calls(client, "trimtab_recall", query="code of the door")
        found = await answer(client, "trimtab_recall", query="door code")
        assert "K-4417" in found and "Z-9021" not in found
        handle = re.search(r"(m\d+-\d+) user", found)[1]
        assert (await ana.calls(client, "trimtab_expand", handle=handle)).endswith("The door code is K-4417.")

        await ana.calls(client, "trimtab_pin", text="请用中文回答。")
        assert "<trimtab-pins>" in ana.sees() and "<trimtab-pins>" not in bo.sees()
        await ana.calls(client, "trimtab_unpin", text="请用中文回答。")
        assert "<trimtab-pins>" not in ana.sees()
        assert "Nothing is pinned" in await ana.calls(client, "trimtab_unpin", text="other")

        await ana.calls(client, "trimtab_memory_add", text="Helix", key="editor")
        assert "editor = Helix" in await ana.calls(client, "trimtab_memory_search", query="editor")
        await ana.calls(client, "trimtab_memory_forget", id="editor")
        assert not ctx.memory("ana", tenant="key-1").search("Helix editor")

    arguments = ["-m", "trimtab", "mcp", "--store", str(tmp_path / "proxy.db")]
    connected(StdioServerParameters(command=sys.executable, args=arguments), scenario)


def test_a_call_that_no_conversation_made_reaches_none(ctx):
    IdeAgent(ctx, "K-4417", tenant="key-1").decides("trimtab_recall", query="invoices")
    text = connected(mcp_server(ctx), lambda client: answer(client, "trimtab_recall", query="door code"))
    assert text.startswith("ERROR") and "--session" in text and "K-4417" not in text


def test_the_same_call_from_two_conversations_is_refused_unless_the_tenant_tells_them_apart(ctx):
    for code, tenant in (("K-4417", "key-1"), ("Z-9021", "key-2"), ("Y-1180", "key-2")):
        IdeAgent(ctx, code, tenant=tenant).decides("trimtab_recall", query="door code")

    def recall(client):
        return answer(client, "trimtab_recall", query="door code")

    assert re.match("ERROR .*2 conversations", connected(mcp_server(ctx, tenant="key-2"), recall))
    assert "K-4417" in connected(mcp_server(ctx, tenant="key-1"), recall)


@pytest.mark.parametrize("other", [{"tenant": "key-2"}, {"tenant": "key-1", "user": "bo"}, {}])
def test_an_unscoped_server_answers_nobody_while_several_people_use_the_store(ctx, other):
    IdeAgent(ctx, "K-4417", tenant="key-1").decides("trimtab_recall", query="door code")
    IdeAgent(ctx, "Z-9021", **other).sees()
    text = connected(mcp_server(ctx), lambda client: answer(client, "trimtab_recall", query="door code"))
    assert text.startswith("ERROR") and "--key-env" in text and "K-4417" not in text


def test_a_reply_that_is_still_streaming_is_not_taken_for_another_windows(ctx):
    IdeAgent(ctx, "K-4417").decides("trimtab_recall", query="door code")
    late = IdeAgent(ctx, "Z-9021")
    ctx.fit(late.messages)

    async def scenario(client):
        early = asyncio.create_task(answer(client, "trimtab_recall", query="door code"))
        await asyncio.sleep(0.1)
        late.decides("trimtab_recall", query="door code")
        return await early

    assert re.match("ERROR .*2 conversations", connected(mcp_server(ctx), scenario))


@pytest.mark.parametrize("fields", ['query: "gate {code}"', "query:'gate {code}'", '"query": `gate {code}`'])
def test_a_call_made_from_a_script_finds_its_conversation(ctx, fields):
    script = f"text(await tools.mcp__trimtab__trimtab_recall({{{fields}}}));"
    call = {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": script}
    fitted = ctx.fit([{"role": "user", "content": "The gate code is 4471."}], wire="responses")
    fitted.record({"object": "response", "status": "completed", "output": [call]})
    assert "4471" in connected(mcp_server(ctx), lambda client: answer(client, "trimtab_recall", query="gate {code}"))


def test_a_tool_that_starts_before_its_reply_is_logged_waits_for_it(ctx):
    async def scenario(client):
        early = asyncio.create_task(answer(client, "trimtab_recall", query="door code"))
        await asyncio.sleep(0.1)
        IdeAgent(ctx, "K-4417").decides("trimtab_recall", query="door code")
        return await early

    assert "K-4417" in connected(mcp_server(ctx), scenario)


def test_an_opening_that_others_may_share_takes_no_pin(ctx):
    agent = IdeAgent(ctx, "K-4417")
    del agent.messages[1:]

    async def scenario(client):
        return [await agent.calls(client, "trimtab_pin", text="Be brief.") for _ in range(2)]

    first, second = connected(mcp_server(ctx), scenario)
    assert first.startswith("ERROR") and "Pinned" in second


def test_a_named_session_and_user_need_no_proxy(ctx):
    IdeAgent(ctx, "K-4417", session="audit", user="ana").sees()

    async def scenario(client):
        await answer(client, "trimtab_memory_add", text="Helix", key="editor")
        return await answer(client, "trimtab_recall", query="door code")

    assert "K-4417" in connected(mcp_server(ctx, session="audit", user="ana"), scenario)
    assert ctx.memory("ana").search("editor")[0].text == "Helix"
    assert "no session 'audit'" in connected(mcp_server(ctx, session="audit", user="bo"), scenario)


def test_without_a_user_nothing_is_remembered(ctx):
    agent = IdeAgent(ctx, "K-4417", tenant="key-1")
    assert "--user" in connected(mcp_server(ctx), lambda client: agent.calls(client, "trimtab_memory_add", text="Hi."))
    assert not ctx.memory(tenant="key-1").list()


def test_a_shared_database_needs_an_owner(postgres_store):
    command = [sys.executable, "-m", "trimtab", "mcp", "--store", postgres_store]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 1 and "--tenant" in done.stderr


def test_behind_the_real_proxy_the_api_key_finds_its_tenant(tmp_path):
    store = str(tmp_path / "proxy.db")
    function = {"name": "mcp__trimtab__trimtab_recall", "arguments": '{"query": "door code"}'}
    delta = {"role": "assistant", "tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}]}
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]}
    with Upstream() as upstream, in_thread(f"{upstream.url}/v1", 4000, settings={"store": store}) as proxy:
        for key, code in (("key-1", "K-4417"), ("key-2", "Z-9021")):
            upstream.stream_next(sse(chunk), sse("[DONE]"))
            chat = OpenAI(base_url=f"{proxy.url}/v1", api_key=key).chat.completions
            list(chat.create(model="local", messages=IdeAgent(None, code).messages, stream=True))
        arguments = ["-m", "trimtab", "mcp", "--key-env", "MY_KEY", "--store", store]
        server = StdioServerParameters(command=sys.executable, args=arguments, env={"MY_KEY": "key-1"})
        found = connected(server, lambda client: answer(client, "trimtab_recall", query="door code"))
    assert "K-4417" in found and "Z-9021" not in found
