"""Trimtab's own tools in the three frameworks."""

import asyncio
import json

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import trimtab
from tests.served_model import INPUT_TOKENS, RECALL, THINK, WEATHER, Model, extends, sdk
from tests.upstream import Upstream
from trimtab.errors import ConfigError
from trimtab.integrations.langchain import TrimtabMiddleware, fitted_model
from trimtab.integrations.openai_agents import TrimtabFilter
from trimtab.integrations.pydantic_ai import TrimtabHistory
from trimtab.serving import MAX_STEPS

SEAL = "The customs seal on the blue crate reads ZX-48213-Q."
FIND = ("trimtab_find_tools", {"query": "forecast"})
THREAD = {"configurable": {"thread_id": "dock"}}


def weather(city: str) -> str:
    """The forecast for a city."""
    return "Sunny."


def many_tools():
    def made(number):
        def read() -> str:
            return ""

        read.__name__, read.__doc__ = f"ledger_{number}", f"Read ledger {number}."
        return read

    return [*map(made, range(40)), weather]


def declared(call):
    return {tool.get("function", tool)["name"]: tool.get("function", tool) for tool in call.body["tools"]}


@pytest.fixture
def model():
    with Upstream() as upstream:
        yield Model(upstream)


@pytest.fixture
def ctx(request):
    with trimtab.Context(8000, policy=getattr(request, "param", None)) as context:
        yield context


on_demand = pytest.mark.parametrize("ctx", [{"tools_on_demand": True}], indirect=True, ids=["on-demand"])


class ChatModel(BaseChatModel):
    """LangChain's side of the Chat Completions API."""

    url: str

    @property
    def _llm_type(self):
        return "chat"

    def bind_tools(self, tools, **settings):
        return self.bind(tools=list(map(convert_to_openai_tool, tools)))

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        with sdk("chat", self.url) as client:
            got = client.chat.completions.create(model="m", messages=convert_to_openai_messages(messages), **settings)
        [reply] = convert_to_messages([got.choices[0].message.to_dict()])
        reply.usage_metadata = {"input_tokens": got.usage.prompt_tokens, "output_tokens": 7, "total_tokens": 107}
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.fixture(params=["middleware", "graph", "middleware-async"])
def langchain(request, ctx, model):
    """Gives a function that asks, each time through a new agent on the same checkpoints."""
    saver, llm = InMemorySaver(), ChatModel(url=model.upstream.url)

    def ask(text, tools=(weather,), **serving):
        tools = list(map(StructuredTool.from_function, tools))
        if request.param == "graph":
            node = (lambda state: state["messages"]) | fitted_model(ctx, llm, tools, **serving)
            graph = StateGraph(MessagesState).add_node("model", node | (lambda reply: {"messages": [reply]}))
            graph.add_node("tools", ToolNode(tools)).add_conditional_edges("model", tools_condition)
            agent = graph.add_edge(START, "model").add_edge("tools", "model").compile(checkpointer=saver)
        else:
            agent = create_agent(llm, tools, middleware=[TrimtabMiddleware(ctx, **serving)], checkpointer=saver)
        given = {"messages": [("user", text)]}, THREAD
        return (asyncio.run(agent.ainvoke(*given)) if "async" in request.param else agent.invoke(*given))["messages"]

    return ask


def test_langchain_keeps_the_steps_out_of_its_messages_and_puts_them_back(langchain, model):
    model.says(["Noted."], [RECALL], [RECALL, WEATHER], lambda got: [got.body["messages"][-2]["content"]], ["Bye."])
    langchain(SEAL, serve_tools=True)
    *_, asking, result, last = langchain("Which seal, and is it dry?", serve_tools=True)
    assert SEAL in last.text and [call["name"] for call in asking.tool_calls] == ["weather"]
    assert (type(asking), type(result)) == (AIMessage, ToolMessage)
    assert asking.usage_metadata["input_tokens"] == 2 * INPUT_TOKENS
    assert len(langchain("Thanks.", serve_tools=True)) == 8 and extends(model.upstream, "chat")


def test_langchain_stops_a_model_that_loops(langchain, model):
    model.says(*[[RECALL]] * (MAX_STEPS + 2))
    _, reply = langchain("Which seal?", serve_tools=True)
    assert not reply.tool_calls and len(model.upstream.calls) == MAX_STEPS + 2


def check_found_and_called(model):
    first, second, third = model.upstream.calls
    assert "weather" not in declared(first) and "weather" in declared(second)
    assert "Kinds:" in declared(first)["trimtab_find_tools"]["description"] and "Sunny." in third.text


@on_demand
def test_langchain_finds_a_tool(langchain, model):
    model.says([FIND], [WEATHER], ["Dry."])
    assert langchain("Do I need an umbrella?", many_tools())[-1].text == "Dry."
    check_found_and_called(model)


def pydantic_agent(ctx, model, tools, **serving):
    llm = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=sdk("chat", model.upstream.url, is_async=True)))
    return pydantic_ai.Agent(llm, tools=tools, capabilities=[TrimtabHistory(ctx, **serving)])


def test_pydantic_ai_answers_each_run_from_its_own_conversation(ctx, model):
    agent = pydantic_agent(ctx, model, [weather], serve_tools=True)
    model.says(*[lambda got: [got.body["messages"][-1]["content"]] if "tool_call_id" in got.text else [RECALL]] * 4)

    async def both():
        return await asyncio.gather(agent.run(SEAL), agent.run("The customs seal is lost."))

    first, second = asyncio.run(both())
    assert "ZX-48213" in first.output and "lost" not in first.output
    assert "lost" in second.output and "ZX-48213" not in second.output


@on_demand
def test_pydantic_ai_finds_a_tool(ctx, model):
    model.says([FIND], [WEATHER], ["Dry."], ["Hello."])
    assert pydantic_agent(ctx, model, many_tools()).run_sync("Do I need an umbrella?").output == "Dry."
    check_found_and_called(model)
    pydantic_agent(ctx, model, [weather]).run_sync("Hello.")
    assert "trimtab_find_tools" not in declared(model.upstream.calls[-1])


def run_agent(client, tools, prompt, stream, **config):
    agent = agents.Agent("clerk", model=agents.OpenAIResponsesModel("m", client), tools=tools)

    async def run():
        if not stream:
            return await agents.Runner.run(agent, prompt, run_config=agents.RunConfig(**config))
        result = agents.Runner.run_streamed(agent, prompt, run_config=agents.RunConfig(**config))
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(run())


@pytest.mark.parametrize("stream", [False, True])
def test_the_agents_sdk_runs_the_filters_tools(ctx, model, stream):
    fit = TrimtabFilter(ctx)
    model.says([RECALL], lambda got: [got.body["input"][-1]["output"]])
    client = sdk("responses", model.upstream.url, is_async=True)
    assert SEAL in run_agent(client, fit.tools, SEAL, stream, call_model_input_filter=fit).final_output


@on_demand
@pytest.mark.parametrize("stream", [False, True])
def test_the_agents_sdk_finds_a_tool_through_a_wrapped_client(ctx, model, stream):
    with pytest.raises(ConfigError, match="wrap"):
        TrimtabFilter(ctx)
    model.says([THINK, FIND], [WEATHER], ["Dry."])
    client = trimtab.wrap(sdk("responses", model.upstream.url, is_async=True), context=ctx)
    result = run_agent(client, list(map(agents.function_tool, many_tools())), "Do I need an umbrella?", stream)
    assert result.final_output == "Dry." and "trimtab_" not in json.dumps(result.to_input_list())
    check_found_and_called(model)
