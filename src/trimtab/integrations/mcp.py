"""Recall, expand, pins and memory as an MCP server, over the store that the proxy writes."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, ParamSpec

from pydantic import Field

from trimtab.blocks import Block
from trimtab.context import Context
from trimtab.engine.agent_tools import page_text
from trimtab.engine.conversation import Conversation
from trimtab.errors import InputError, TrimtabError, needs_extra
from trimtab.integrations.mcp_caller import Caller
from trimtab.memory.long_term import Memory
from trimtab.memory.records import Record
from trimtab.text.dates import day_of
from trimtab.window.render import EXPAND_TOOL, RECALL_TOOL, render

with needs_extra("mcp"):
    try:
        from mcp.server.mcpserver import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError
    except ModuleNotFoundError:  # Version 1, which crewai requires.
        from mcp.server.fastmcp import FastMCP as MCPServer  # type: ignore
        from mcp.server.fastmcp.exceptions import ToolError  # type: ignore
    from mcp.types import ToolAnnotations

P = ParamSpec("P")
Query = Annotated[str, Field(description="Words or an exact identifier to look for.")]

_READS = ToolAnnotations.model_validate({"readOnlyHint": True, "openWorldHint": False})
_ADDS = ToolAnnotations.model_validate({"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False})
_REMOVES = ToolAnnotations.model_validate({"readOnlyHint": False, "destructiveHint": True, "openWorldHint": False})
_INSTRUCTIONS = (
    "Earlier parts of this conversation may be shortened or out of view, marked with handles such as m12-345. "
    f"{RECALL_TOOL} searches them, and {EXPAND_TOOL} reads the original behind a handle."
)


def mcp_server(
    context: Context, *, session: str | None = None, user: str | None = None, tenant: str | None = None
) -> MCPServer[Any]:
    """Without a session, each tool call goes to the conversation whose model made it."""
    server: MCPServer[Any] = MCPServer("trimtab", instructions=_INSTRUCTIONS, log_level="WARNING")
    caller = Caller(context, session, user, tenant)

    def tool(annotations: ToolAnnotations) -> Callable[[Callable[P, str]], Callable[P, str]]:
        return lambda function: server.tool(annotations=annotations, structured_output=False)(_tool_errors(function))

    def memory(name: str, **arguments: Any) -> Memory:
        if user:
            return context.memory(user, tenant=tenant)
        conversation = caller.find(name, **arguments)
        if not conversation.user:
            raise InputError("Memory belongs to a user, and this conversation has none. Give `trimtab mcp` a --user.")
        return context.memory(conversation.user, tenant=conversation.tenant)

    @tool(_READS)
    def trimtab_recall(query: Query) -> str:
        """Search earlier parts of this conversation that are no longer in view. Returns passages with handles."""
        conversation = caller.find(RECALL_TOOL, query=query)
        return _labelled(conversation, conversation.dispatch(RECALL_TOOL, {"query": query}))

    @tool(_READS)
    def trimtab_expand(handle: str, offset: Annotated[int, Field(description="The character to start at.")] = 0) -> str:
        """Read the exact original behind a handle, a page at a time."""
        conversation = caller.find(EXPAND_TOOL, handle=handle)
        return _labelled(conversation, page_text(conversation.expand(handle, offset)))

    @tool(_ADDS)
    def trimtab_pin(text: str) -> str:
        """Keep an instruction in every later request, word for word. Pin only what the user asks to keep."""
        conversation = caller.find("trimtab_pin", text=text)
        caller.require_own(conversation)
        conversation.pin(text)
        return _labelled(conversation, f"Pinned. Pins in force: {len(conversation.pins)}.")

    @tool(_REMOVES)
    def trimtab_unpin(text: Annotated[str, Field(description="The pin's exact text.")]) -> str:
        """Remove a pin, when the user asks for that."""
        conversation = caller.find("trimtab_unpin", text=text)
        conversation.unpin(text)
        return _labelled(conversation, f"Unpinned. Pins in force: {len(conversation.pins)}.")

    @tool(_READS)
    def trimtab_memory_search(query: Query) -> str:
        """Search what is remembered of the user from all their conversations."""
        blocks = list(map(_block, memory("trimtab_memory_search", query=query).search(query)))
        return render("memory", blocks, chinese=False).text if blocks else "Nothing remembered matches."

    @tool(_ADDS)
    def trimtab_memory_add(
        text: str, key: Annotated[str, Field(description="A fact's name. One in use corrects that fact.")] = ""
    ) -> str:
        """Remember a fact or a preference for the user's later conversations, when the user asks for that."""
        return f"Remembered as {memory('trimtab_memory_add', text=text).add(text, key=key or None).id}."

    @tool(_REMOVES)
    def trimtab_memory_forget(id: Annotated[str, Field(description="A memory's id or key.")]) -> str:
        """Erase a memory with its history, when the user asks for that."""
        return f"Records erased: {memory('trimtab_memory_forget', id=id).forget(id)}."

    return server


def _tool_errors(function: Callable[P, str]) -> Callable[P, str]:
    """Raise our errors as ToolError, the only kind whose text the SDK shows to the model."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return function(*args, **kwargs)
        except TrimtabError as error:
            raise ToolError(str(error)) from error

    return call


def _labelled(conversation: Conversation, text: str) -> str:
    return f"[conversation {conversation.id[:12]}]\n{text}"


def _block(record: Record) -> Block:
    text = f"{record.key} = {record.text}" if record.kind == "fact" else record.text
    return Block("memory", text, f"{record.id} {record.source}, {day_of(record.time)}")
