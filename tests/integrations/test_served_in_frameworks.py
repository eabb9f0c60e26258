"""Trimtab's own tools in the three frameworks, each of which must see one ordinary reply."""

import asyncio
import json
import re

import agents
import pydantic_ai
import pytest
from aiohttp import web
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import trimtab
from tests.served_model import INPUT_TOKENS, OUTPUT_TOKENS, RECALL, THINK, WEATHER, WIRES, Model, extends, sdk
from tests.upstream import Upstream
from trimtab.errors import ConfigError
from trimtab.integrations.langchain import TrimtabMiddleware, fitted_model
from trimtab.integrations.openai_agents import TrimtabFilter, TrimtabModel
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


class Client:
    """Keeps one conversation as its framework does. Each `ask` makes a new agent, on whatever `ctx` is by then."""

    def __init__(self, ctx, url, wire, stream):
        self.ctx, self.url, self.wire, self.stream = ctx, url, wire, stream
        self.history, self.seen, self.streamed, self.usage = [], [], "", None


class LangChain(Client):
    saver = None

    def agent(self, tools, **more):
        self.saver = self.saver or InMemorySaver()
        serving = [TrimtabMiddleware(self.ctx, serve_tools=True)]
        return create_agent(self.model(), tools, middleware=serving, checkpointer=self.saver, **more)

    def model(self):
        given = {"model": "m", "api_key": "key", "max_tokens": 200, "max_retries": 0, "stream_usage": True}
        if self.wire == "anthropic":
            return ChatAnthropic(base_url=self.url, **given)
        return ChatOpenAI(base_url=f"{self.url}/v1", use_responses_api=self.wire == "responses", **given)

    def run(self, agent, given):
        return list(agent.stream(given, THREAD, stream_mode="messages")) if self.stream else agent.invoke(given, THREAD)

    def ask(self, text, tools=(weather,)):
        agent, known = self.agent(list(map(StructuredTool.from_function, tools))), len(self.history)
        self.seen.append(got := self.run(agent, {"messages": [("user", text)]}))
        self.history = agent.get_state(THREAD).values["messages"]
        replies = [message for message in self.history[known:] if message.type == "ai"]
        if self.stream:
            chunks = [chunk for chunk, _ in got if isinstance(chunk, AIMessage)]
            assert {chunk.id for chunk in chunks} >= {reply.id for reply in replies}
            assert sum(chunk.chunk_position == "last" for chunk in chunks) == len(replies)
            self.streamed = "".join(chunk.text for chunk in chunks)
        self.usage = [sum(reply.usage_metadata[key] for reply in replies) for key in ("input_tokens", "output_tokens")]
        return [str(reply.text) for reply in replies]


class AsyncGraph(LangChain):
    def agent(self, tools):
        self.saver = self.saver or InMemorySaver()
        node = (lambda state: state["messages"]) | fitted_model(self.ctx, self.model(), tools, serve_tools=True)
        graph = StateGraph(MessagesState).add_node("model", node | (lambda reply: {"messages": [reply]}))
        graph.add_node("tools", ToolNode(tools)).add_conditional_edges("model", tools_condition)
        return graph.add_edge(START, "model").add_edge("tools", "model").compile(checkpointer=self.saver)

    def run(self, agent, given):
        async def streamed():
            return [pair async for pair in agent.astream(given, THREAD, stream_mode="messages")]

        return LOOP.run(streamed() if self.stream else agent.ainvoke(given, THREAD))


class Pydantic(Client):
    def agent(self, tools=(), **more):
        client = sdk(self.wire, self.url, is_async=True)
        if self.wire == "anthropic":
            llm = AnthropicModel("m", provider=AnthropicProvider(anthropic_client=client))
        else:
            kind = OpenAIChatModel if self.wire == "chat" else OpenAIResponsesModel
            llm = kind("m", provider=OpenAIProvider(openai_client=client))
        serving = [TrimtabHistory(self.ctx, serve_tools=True)]
        return pydantic_ai.Agent(llm, tools=tools, capabilities=serving, model_settings={"max_tokens": 200}, **more)

    def ask(self, text, tools=(weather,)):
        async def watch(_, events):
            async for event in events:
                self.seen.append(event)
                if event.event_kind == "part_start" and event.part.part_kind == "text":
                    self.streamed += event.part.content
                if event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
                    self.streamed += event.delta.content_delta

        self.streamed, handler = "", watch if self.stream else None
        given = {"message_history": self.history, "conversation_id": "dock", "event_stream_handler": handler}
        result = LOOP.run(self.agent(tools).run(text, **given))
        self.history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
        self.usage = [result.usage.input_tokens, result.usage.output_tokens]
        return [message.text or "" for message in result.new_messages() if message.kind == "response"]


class Agents(Client):
    def agent(self, tools=()):
        kind = agents.OpenAIChatCompletionsModel if self.wire == "chat" else agents.OpenAIResponsesModel
        llm = kind("m", sdk(self.wire, self.url, is_async=True))
        llm = TrimtabModel(self.ctx, llm, serve_tools=True, options=lambda: {"session": "dock"})
        return agents.Agent("clerk", model=llm, tools=list(map(agents.function_tool, tools)))

    def ask(self, text, tools=(weather,), **more):
        async def run(*given):
            if not self.stream:
                return await agents.Runner.run(*given, **more)
            result = agents.Runner.run_streamed(*given, **more)
            events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
            self.streamed = "".join(event.delta for event in events if event.type == "response.output_text.delta")
            self.seen += events
            return result

        result = LOOP.run(run(self.agent(tools), [*self.history, {"role": "user", "content": text}]))
        self.history, usage = result.to_input_list(), result.context_wrapper.usage
        self.usage, self.last_id = [usage.input_tokens, usage.output_tokens], result.last_response_id
        said = (map(agents.ItemHelpers.extract_last_text, reply.output) for reply in result.raw_responses)
        return [" ".join(filter(None, texts)) for texts in said]


LOOP = asyncio.Runner()
WAYS = [(kind, wire) for kind in (LangChain, Pydantic) for wire in WIRES]
WAYS += [(AsyncGraph, "anthropic"), (Agents, "chat"), (Agents, "responses")]
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module", autouse=True)
def one_loop():
    """LangChain shares its HTTP clients between models."""
    with LOOP:
        yield


@pytest.fixture
def ctx(tmp_path):
    with trimtab.Context(8000, store=tmp_path / "log.db") as context:
        yield context


@pytest.fixture(params=WAYS, ids=lambda way: f"{way[0].__name__}-{way[1]}")
def client(request, ctx, model, stream):
    kind, wire = request.param
    return kind(ctx, model.upstream.url, wire, stream)


def words(*texts):
    return "".join("".join(texts).split())


def seal_in_result(got):
    return ["It reads ZX-48213-Q." if SEAL in got.text.rpartition("<trimtab-recall>")[2] else "Unknown."]


@streamed_or_not
def test_the_steps_are_hidden_counted_and_put_back_by_another_process(client, model, tmp_path):
    model.says(["Noted."], [THINK, "Let me look.", RECALL], [THINK, RECALL], seal_in_result)
    client.ask(SEAL)
    [reply] = client.ask("Which seal?")
    assert words(reply) == words("Let me look. It reads ZX-48213-Q.")
    assert words(client.streamed) == (words(reply) if client.stream else "")
    # LangChain reads a stream's input tokens from an event in which this model leaves them out.
    is_told = not (isinstance(client, LangChain) and client.wire == "anthropic" and client.stream)
    assert client.usage == [3 * INPUT_TOKENS * is_told, 3 * OUTPUT_TOKENS]

    model.says([THINK, RECALL], [THINK, "Both.", RECALL, WEATHER], ["Dry."], ["Bye."])
    with trimtab.Context(8000, store=tmp_path / "log.db") as client.ctx:
        assert client.ask("And is it dry?") == ["Both.", "Dry."]
        assert client.ask("Thanks.") == ["Bye."]
    assert model.upstream.calls[-1].text.count('"Let me look."') == 1 and len(model.upstream.calls) == 8
    assert len(re.findall('"name": ?"trimtab_recall"', model.upstream.calls[-1].text)) == 1 + 4
    assert extends(model.upstream, client.wire)
    assert "trimtab_" not in repr([client.seen, client.history]) and "customs seal'" not in repr(client.seen)


@streamed_or_not
def test_forget_erases_the_steps_and_the_conversation_can_go_on(client, model):
    model.says([THINK, RECALL], [THINK, "Found."], ["Bye."], ["Bye."])
    client.ask(SEAL)
    client.ctx.forget("dock")
    assert client.ask("Thanks.") == ["Bye."]
    last = model.upstream.calls[-1].body
    assert "trimtab_recall" not in json.dumps(last.get("messages") or last["input"])


@streamed_or_not
def test_a_tool_is_found_and_called(client, model):
    model.says([FIND], [WEATHER], ["Dry."], ["Hello."])
    with trimtab.Context(8000, policy={"tools_on_demand": True}) as client.ctx:
        assert client.ask("Do I need an umbrella?", many_tools()) == ["", "Dry."]
        first, second, third = model.upstream.calls
        assert "weather" not in declared(first) and "weather" in declared(second) and "Sunny." in third.text
        assert "Kinds:" in declared(first)["trimtab_find_tools"]["description"]
        client.ask("Hello.")
    assert "trimtab_find_tools" not in declared(model.upstream.calls[-1])
    assert "trimtab_" not in repr([client.seen, client.history])


@pytest.mark.parametrize("stream", [False])
def test_a_model_that_loops_is_stopped(client, model):
    model.says(*[[RECALL]] * (MAX_STEPS + 1), ["Still looking.", RECALL])
    assert client.ask("Which seal?") == ["Still looking."] and len(model.upstream.calls) == MAX_STEPS + 2
    assert "Go on with what you have" in model.upstream.calls[-1].text and "trimtab_" not in repr(client.history)


@pytest.mark.parametrize("stream", [False])
def test_steps_are_redacted_in_the_store_and_the_callers_reply_is_not(client, model, tmp_path):
    search = ("trimtab_recall", {"query": "ZX-48213-Q"})
    model.says([THINK, search], ["It reads ZX-48213-Q."], ["Bye."])
    store = tmp_path / "redacted.db"
    with trimtab.Context(8000, store=store, redact=lambda text: text.replace("48213", "*")) as client.ctx:
        assert client.ask(SEAL) == ["It reads ZX-48213-Q."]
        client.ask("Thanks.")
    assert "It reads ZX-48213-Q." in model.upstream.calls[-1].text and "ZX-*-Q" in model.upstream.calls[-1].text
    assert len(model.upstream.calls) == 3 and not any(b"48213" in f.read_bytes() for f in tmp_path.glob("redacted*"))


@streamed_or_not
def test_an_overflow_after_a_step_is_retried_without_repeating_the_step(client, model):
    async def overflow(request):
        error = {"message": "prompt is too long: 5000 tokens > 3000 maximum", "type": "invalid_request_error"}
        return web.json_response({"type": "error", "error": error}, status=400)

    model.says(*[["Noted."]] * 4, ["Let me look.", RECALL])
    model.upstream.script.append(overflow)
    model.says(["Found."])
    for turn in range(4):
        client.ask(" ".join(f"Crate {turn}-{number} is on the quay." for number in range(80)))
    assert words(*client.ask("Which seal?")) == words("Let me look. Found.")
    assert len(model.upstream.calls[-1].text) < len(model.upstream.calls[-2].text)


class Seal(BaseModel):
    code: str


@pytest.mark.parametrize(
    ("strategy", "reply"), [(ToolStrategy, ("Seal", {"code": "ZX"})), (ProviderStrategy, '{"code": "ZX"}')]
)
def test_langchain_gives_structured_output_after_a_step(ctx, model, strategy, reply):
    model.says([RECALL], [reply])
    agent = LangChain(ctx, model.upstream.url, "chat", False).agent([weather], response_format=strategy(Seal))
    assert agent.invoke({"messages": [("user", SEAL)]}, THREAD)["structured_response"] == Seal(code="ZX")


@streamed_or_not
def test_langchains_usage_counter_counts_each_call_once(ctx, model, stream):
    model.says([RECALL], ["Found."])
    with get_usage_metadata_callback() as counter:
        LangChain(ctx, model.upstream.url, "chat", stream).ask(SEAL)
    assert counter.usage_metadata["m"]["input_tokens"] == 2 * INPUT_TOKENS


@pytest.mark.filterwarnings("ignore:.*v3")
@pytest.mark.parametrize(("version", "start"), [("v2", "on_chat_model_start"), ("v3", "message-start")])
def test_langchains_events_show_one_call_to_a_model(ctx, model, version, start):
    model.says(["Let me look.", RECALL], ["Found."])
    agent = LangChain(ctx, model.upstream.url, "anthropic", True).agent([])

    async def events():
        stream = agent.astream_events({"messages": [("user", SEAL)]}, THREAD, version=version)
        return [event async for event in (await stream if version == "v3" else stream)]

    seen = repr(LOOP.run(events()))
    assert seen.count(start) == 1 and "Found." in seen and "trimtab_" not in seen


def test_a_langchain_model_that_cannot_stream_is_served_in_a_stream(ctx):
    class Whole(FakeMessagesListChatModel):
        def bind_tools(self, tools, **settings):
            return self

    step = AIMessage("", tool_calls=[{"id": "c", "name": RECALL[0], "args": RECALL[1]}])
    asking = AIMessage("Found.", tool_calls=[{"id": "d", "name": WEATHER[0], "args": WEATHER[1]}])
    first, *rest = fitted_model(ctx, Whole(responses=[step, asking]), serve_tools=True).stream(SEAL)
    reply = first + rest
    assert reply.text == "Found." and [call["args"] for call in reply.tool_calls] == [WEATHER[1]]


def test_pydantic_ai_goes_on_from_a_paused_turn_to_a_step(ctx):
    call = pydantic_ai.ToolCallPart(*RECALL)
    paused = pydantic_ai.ModelResponse([pydantic_ai.TextPart("Wait. ")], state="suspended")
    script = [paused, *(pydantic_ai.ModelResponse([part]) for part in (call, pydantic_ai.TextPart("Found.")))]
    sent = []
    llm = FunctionModel(lambda messages, _: sent.append(messages) or script.pop(0))
    agent = pydantic_ai.Agent(llm, capabilities=[TrimtabHistory(ctx, serve_tools=True)])
    assert words(LOOP.run(agent.run(SEAL)).output) == "Wait.Found."
    assert "Wait." in repr(sent[-1][1]) and SEAL in repr(sent[-1][-1])


def test_pydantic_ai_answers_each_run_from_its_own_conversation(ctx, model):
    agent = Pydantic(ctx, model.upstream.url, "chat", False).agent()
    model.says(*[lambda got: [got.body["messages"][-1]["content"]] if "tool_call_id" in got.text else [RECALL]] * 4)

    async def both():
        return await asyncio.gather(agent.run(SEAL), agent.run("The customs seal is lost."))

    first, second = LOOP.run(both())
    assert "ZX-48213" in first.output and "lost" not in first.output
    assert "lost" in second.output and "ZX-48213" not in second.output


def test_pydantic_ais_run_stream_goes_on_past_a_step_and_can_be_cancelled(ctx, model):
    agent = Pydantic(ctx, model.upstream.url, "anthropic", True).agent()
    model.says(*[["Let me look. ", RECALL], ["Found."]] * 2)

    async def run(cancels):
        async with agent.run_stream(SEAL) as result:
            async for _ in result.stream_text(debounce_by=None):
                if cancels:
                    return await result.cancel()
            return await result.get_output()

    assert words(LOOP.run(run(False))) == words("Let me look. Found.")
    LOOP.run(run(True))
    assert len(model.upstream.calls) == 3


def test_pydantic_ai_gives_structured_output_after_a_step(ctx, model):
    model.says([RECALL], [("final_result", {"code": "ZX"})])
    agent = Pydantic(ctx, model.upstream.url, "chat", False).agent(output_type=pydantic_ai.ToolOutput(Seal))
    assert LOOP.run(agent.run(SEAL)).output == Seal(code="ZX")


@streamed_or_not
def test_the_agents_sdk_can_go_on_from_a_served_reply_that_the_provider_holds(ctx, model, stream):
    client = Agents(ctx, model.upstream.url, "responses", stream)
    model.says([RECALL], ["Found."], ["Bye."])
    client.ask(SEAL)
    client.history, last = [], client.last_id
    assert client.ask("Thanks.", previous_response_id=last) == ["Bye."]
    assert model.upstream.calls[-1].body["previous_response_id"] == last


def test_the_agents_sdks_filter_names_the_model_that_can_hide_tools():
    with (
        trimtab.Context(8000, policy={"tools_on_demand": True}) as ctx,
        pytest.raises(ConfigError, match="TrimtabModel"),
    ):
        TrimtabFilter(ctx)
