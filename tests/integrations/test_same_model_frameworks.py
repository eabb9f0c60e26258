"""`summarizer="same"` in the three frameworks."""

import asyncio

import agents
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.integrations import story, test_langchain
from tests.integrations.test_same_model import NEAR, PAST, WINDOW, provider, without_history  # noqa: F401
from tests.summaries import FINDING, GOOD, QUESTION, settle, summarised
from tests.upstream import history
from trimtab import ConfigError, Context
from trimtab.integrations.langchain import fitted_model
from trimtab.integrations.openai_agents import TrimtabFilter
from trimtab.integrations.pydantic_ai import TrimtabHistory

# ruff: noqa: F811


@pytest.fixture
def context():
    return Context(WINDOW, output_reserve=100, summarizer="same", session="s")


def talk(send):
    async def run():
        for turns in (NEAR, PAST):
            await send(history(turns))
            await asyncio.to_thread(settle)

    asyncio.run(run())


def check_extends(provider):
    before, asked, after = provider.calls
    key = "input" if "input" in asked.body else "messages"
    sent = len(before.body[key]) - 1
    assert asked.body[key][:sent] == before.body[key][:sent] and f"And batch {NEAR}?" in asked.text
    streaming = {"stream": None, "stream_options": None}
    assert without_history(asked.body) | streaming == without_history(before.body) | streaming
    assert summarised(after) and QUESTION not in after.text


class Summarising(test_langchain.Scripted):
    works: bool = False
    mcp_servers: list | None = None

    def bind_tools(self, tools, **settings):
        return self.bind(tools=tools, **settings)

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        self.seen.append(messages)
        self.settings.append({**settings, "mcp_servers": self.mcp_servers})
        reply = AIMessage(GOOD if QUESTION in messages[-1].text else "Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.mark.parametrize("how", ["invoke", "ainvoke", "stream"])
@pytest.mark.parametrize("build", [test_langchain.with_middleware, test_langchain.by_hand])
def test_langchain_asks_unseen_by_its_stream_and_state(context, build, how):
    model, seen = Summarising(), []

    async def send(messages):
        graph, arguments = build(context, model), ({"messages": messages}, test_langchain.THREAD)
        if how == "stream":
            seen.extend(graph.stream(*arguments, stream_mode="messages"))
        else:
            seen.append(await graph.ainvoke(*arguments) if how == "ainvoke" else graph.invoke(*arguments))

    talk(send)
    before, asked, after = model.seen
    assert asked[:-1] == before and model.settings[1]["tools"] == model.settings[0]["tools"]
    assert FINDING in test_langchain.text_of(after) and FINDING not in repr(seen)


def test_langchain_runs_no_hosted_tool_for_it(context):
    model = Summarising(mcp_servers=[{"name": "shop"}])
    fitted_model(context, model, [*test_langchain.TOOLS, {"type": "web_search"}], tool_choice="any").invoke(
        history(NEAR)
    )
    settle()
    assert model.settings[1] == {"tools": test_langchain.TOOLS, "mcp_servers": None} and model.mcp_servers


def pydantic_model(provider, api):
    if api == "anthropic":
        return AnthropicModel("m", provider=AnthropicProvider(base_url=provider.url, api_key="k"))
    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    return kind("m", provider=OpenAIProvider(base_url=f"{provider.url}/v1", api_key="k"))


def pydantic_history(messages):
    return [
        pydantic_ai.ModelRequest.user_text_prompt(message["content"])
        if message["role"] == "user"
        else pydantic_ai.ModelResponse([pydantic_ai.TextPart(message["content"])])
        for message in messages
    ]


def pydantic_agent(context, model, **settings):
    capabilities = [*settings.pop("capabilities", ()), TrimtabHistory(context, options=lambda run: {"session": "s"})]
    settings |= {"instructions": story.SYSTEM, "tools": [story.invoice], "model_settings": {"max_tokens": 100}}
    return pydantic_ai.Agent(model, capabilities=capabilities, **settings)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_pydantic_ai(context, provider, api, stream):
    agent = pydantic_agent(context, pydantic_model(provider, api))

    async def send(messages):
        if not stream:
            return await agent.run(message_history=pydantic_history(messages))
        async with agent.run_stream(message_history=pydantic_history(messages)) as result:
            return await result.get_output()

    talk(send)
    check_extends(provider)


class Verdict(BaseModel):
    late: bool


@pytest.mark.parametrize("output", [pydantic_ai.ToolOutput, pydantic_ai.NativeOutput])
def test_pydantic_ai_may_answer_in_plain_text_and_runs_no_hosted_tool(context, provider, output):
    search = pydantic_ai.capabilities.NativeTool(pydantic_ai.WebSearchTool())
    model = pydantic_model(provider, "responses")
    agent = pydantic_agent(context, model, output_type=output(Verdict), capabilities=[search], retries=0)

    async def run():
        with pytest.raises(pydantic_ai.UnexpectedModelBehavior):
            await agent.run(message_history=pydantic_history(history(NEAR)))
        await asyncio.to_thread(settle)

    asyncio.run(run())
    (asked,) = provider.questions
    assert "web_search" in provider.calls[0].text and "web_search" not in asked.text
    assert asked.body["tool_choice"] == "auto" and "text" not in asked.body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("use_responses", [False, True])
def test_the_agents_sdk_asks_the_provider_of_the_run(context, provider, use_responses, stream):
    client = AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="k")
    models = agents.OpenAIProvider(openai_client=client, use_responses=use_responses)
    config = agents.RunConfig(model="m", model_provider=models, tracing_disabled=True)
    fit = TrimtabFilter(context, run_config=config)
    agent = agents.Agent("clerk", instructions=story.SYSTEM, tools=[agents.function_tool(story.invoice)])
    agent.handoffs = [agents.Agent("manager")]

    async def send(messages):
        if not stream:
            return await agents.Runner.run(agent, messages, run_config=config, hooks=fit)
        streamed = agents.Runner.run_streamed(agent, messages, run_config=config, hooks=fit)
        return [event async for event in streamed.stream_events()]

    talk(send)
    check_extends(provider)


def test_the_agents_sdk_never_guesses_the_model(context):
    with pytest.raises(ConfigError, match="run_config"):
        TrimtabFilter(context)
