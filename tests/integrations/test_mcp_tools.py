"""Through the client that versions 1 and 2 of the MCP SDK both have."""

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from trimtab import Context


def test_tools_are_declared_answered_and_refused(tmp_path):
    store = str(tmp_path / "store.db")
    command = ["-m", "trimtab", "mcp", "--store", store, "--session", "s"]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))

    async def use():
        async with stdio_client(server) as streams, ClientSession(*streams) as client:
            await client.initialize()
            answers = [await client.list_tools(), await client.call_tool("trimtab_pin", {"text": "Use metres."})]
            answers.append(await client.call_tool("trimtab_memory_add", {"text": "I live in Oslo."}))
            answers.append(await client.call_tool("trimtab_expand", {"handle": "m77-123"}))
            return [answer.model_dump(by_alias=True) for answer in answers]

    with Context(2000, store=store, session="s") as context:
        context.fit([{"role": "user", "content": "Hello."}])
        listed, pinned, refused, unknown = asyncio.run(use())
        assert len(context.conversation().pins) == 1 and not pinned["isError"]
    hints = {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in listed["tools"]}
    assert (hints["trimtab_recall"], hints["trimtab_pin"]) == (True, False)
    assert refused["isError"] and "--user" in refused["content"][0]["text"]
    assert unknown["isError"] and "m77-123" in unknown["content"][0]["text"]
