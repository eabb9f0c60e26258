import asyncio
import base64
import random

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel, Field

from tests.integrations import story
from tests.integrations.story import FOLLOW_UP, OPENING, RULE, SYSTEM, WINDOW
from tests.validators import check_qwen
from trimtab import Context
from trimtab.integrations.langchain import TrimtabMiddleware, fitted_model

TOOLS = [tool(story.invoice)]
THREAD = {"configurable": {"thread_id": "audit"}, "recursion_limit": 500}


class Scripted(BaseChatModel):
    seen: list = Field(default_factory=list)
    settings: list = Field(default_factory=list)
    failures: list = Field(default_factory=list)
    max_tokens: int | None = None
    works: bool = True

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **settings):
        return self.bind(tools=[one.name for one in tools], **settings)

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        self.seen.append(messages)
        self.settings.append(settings)
        if self.failures:
            raise self.failures.pop()
        numbers = story.next_calls(len(self.seen)) if self.works else []
        size = story.count(text_of(messages)) + 15 * len(messages) + 60
        reply = AIMessage(
            "" if numbers else "Done.",
            tool_calls=[{"id": f"call_{n}", "name": "invoice", "args": {"number": n}} for n in numbers],
            additional_kwargs={"reasoning_content": "Next one."},
            usage_metadata={"input_tokens": size, "output_tokens": 9, "total_tokens": size + 9},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def text_of(messages):
    return "\n".join(message.text for message in messages)


def with_middleware(ctx, model):
    middleware = [TrimtabMiddleware(ctx)]
    return create_agent(model, TOOLS, system_prompt=SYSTEM, middleware=middleware, checkpointer=InMemorySaver())


def by_hand(ctx, model):
    llm = (lambda state: [SystemMessage(SYSTEM), *state["messages"]]) | fitted_model(ctx, model, TOOLS)
    graph = StateGraph(MessagesState).add_node("model", llm | (lambda reply: {"messages": [reply]}))
    graph.add_node("tools", ToolNode(TOOLS)).add_conditional_edges("model", tools_condition)
    return graph.add_edge(START, "model").add_edge("tools", "model").compile(checkpointer=InMemorySaver())


def run(runnable, mode, *arguments):
    return runnable.invoke(*arguments) if mode == "sync" else asyncio.run(runnable.ainvoke(*arguments))


def sent(ctx, messages, **settings):
    model = Scripted(works=False)
    fitted_model(ctx, model, **settings).invoke(messages, THREAD)
    return model.seen[0]


def history(steps, reply=lambda n, calls: AIMessage("", tool_calls=calls)):
    messages = [HumanMessage(OPENING)]
    for n in range(10, 10 + steps):
        calls = [{"id": f"call_{n}", "name": "invoice", "args": {"number": n}}]
        messages += [reply(n, calls), ToolMessage(story.invoice(n), tool_call_id=f"call_{n}")]
    return messages


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("build", [with_middleware, by_hand])
def test_a_long_run_stays_in_the_window_and_checkpoints_keep_the_originals(build, mode):
    ctx, model = Context(WINDOW), Scripted()
    graph = build(ctx, model)
    for words in (OPENING, FOLLOW_UP):
        run(graph, mode, {"messages": [("user", words)]}, THREAD)
    story.check_run(ctx, list(map(text_of, model.seen)))
    for messages in model.seen:
        check_qwen({"messages": convert_to_openai_messages(messages)})
        assert all(m.additional_kwargs["reasoning_content"] for m in messages if isinstance(m, AIMessage))
    kept = graph.get_state(THREAD).values["messages"]
    assert story.invoice(7) in [message.content for message in kept]
    assert "trimtab" not in text_of(kept)
    assert ctx.conversation("audit").recall("INV-0003")


def test_a_pin_reaches_its_own_thread_only():
    ctx, model = Context(WINDOW), Scripted(works=False)
    agent = with_middleware(ctx, model)
    ctx.conversation("7").pin("Answer in French.")
    for thread in (7, 8):
        agent.invoke({"messages": [("user", "Hello")]}, {"configurable": {"thread_id": thread}})
    assert ["French" in text_of(messages) for messages in model.seen] == [True, False]


def test_untouched_messages_are_the_same_objects():
    image = {"type": "image", "base64": base64.b64encode(story.PNG).decode(), "mime_type": "image/png"}
    raw = {"type": "image", "image": {"format": "png", "source": {"bytes": story.PNG}}}
    messages = [SystemMessage(SYSTEM), HumanMessage(["Look", image, raw, {"cachePoint": {}}]), *history(2)[1:]]
    assert list(map(id, sent(Context(16_000), messages))) == list(map(id, messages))


def test_an_edited_message_keeps_its_image_and_metadata():
    ctx, image = Context(WINDOW), {"type": "image_url", "image_url": {"url": story.PNG_URL}}
    ctx.conversation("audit").pin(RULE)
    messages = [HumanMessage([{"type": "text", "text": "Look"}, image], name="ana", id="first"), *history(1)[1:]]
    messages[-1] = ToolMessage(story.invoice(7), tool_call_id="call_10", artifact={"rows": 3000})
    first, _, result = sent(ctx, messages)
    assert RULE in first.text and image in first.content and (first.name, first.id) == ("ana", "first")
    assert len(result.content) < len(messages[-1].content) and result.artifact == {"rows": 3000}
    assert messages[-1].content == story.invoice(7)


@pytest.mark.parametrize(("provider", "survives"), [("anthropic", False), ("google_genai", True)])
def test_only_reasoning_that_an_edit_voids_is_dropped(provider, survives):
    def reply(n, calls):
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": f"sig{n}"}
        use = {"type": "tool_use", "id": f"call_{n}", "name": "invoice", "input": {"number": n}}
        return AIMessage([thinking, use], tool_calls=calls, response_metadata={"model_provider": provider})

    replies = [m for m in sent(Context(WINDOW), history(30, reply)) if isinstance(m, AIMessage)]
    assert 0 < len(replies) < 30
    for message in replies:
        assert [block["type"] for block in message.content] == ["thinking"] * survives + ["tool_use"]
        assert message.tool_calls[0]["id"] == message.content[-1]["id"]


def test_an_interrupted_call_gets_an_answer():
    check_qwen({"messages": convert_to_openai_messages(sent(Context(WINDOW), [*history(2)[:-1], ("user", "Stop.")]))})


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_overflow_is_retried_once_with_less_and_other_errors_are_not(mode):
    model = Scripted(works=False, failures=[ValueError(story.OVERFLOW)])
    assert run(fitted_model(Context(WINDOW), model), mode, history(10)).text == "Done."
    assert len(text_of(model.seen[1])) < len(text_of(model.seen[0]))
    for failures, attempts in (([ValueError(story.OVERFLOW)] * 3, 2), ([ValueError("rate limit")], 1)):
        model = Scripted(failures=failures)
        with pytest.raises(ValueError, match=r"too long|rate limit"):
            run(fitted_model(Context(WINDOW), model), mode, history(10))
        assert len(model.seen) == attempts


def test_skills_choose_the_prompt_and_tools_and_an_impossible_output_limit_is_lowered():
    model, middleware = Scripted(works=False, max_tokens=9000), TrimtabMiddleware(Context(WINDOW, policy=story.SKILLS))
    agent = create_agent(model, [*TOOLS, story.book_trip], system_prompt=SYSTEM, middleware=[middleware])
    agent.invoke({"messages": [("user", "Check this invoice.")]})
    assert model.seen[0][0].text == f"{SYSTEM}\n\nQuote each total."
    assert model.settings[0]["tools"] == ["invoice"]
    assert model.settings[0]["max_tokens"] < WINDOW


def test_the_output_schema_is_counted_and_options_name_the_user():
    class Verdict(BaseModel):
        reason: str = Field(description="why " * 300)

    ctx = Context(WINDOW)
    middleware = TrimtabMiddleware(ctx, options=lambda config: {"user": config["configurable"]["user_id"]})
    agent = create_agent(Scripted(failures=[KeyError()]), response_format=Verdict, middleware=[middleware])
    with pytest.raises(KeyError):
        agent.invoke({"messages": [("user", "Hello")]}, {"configurable": {"user_id": "ana"}})
    call, manifests, _ = story.logged(ctx)
    assert call.conversation.owner.user == "ana"
    assert manifests[0].zones["system"] > 300


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_failures_images_and_pastes_gives_valid_requests(seed):
    pick, ctx, messages = random.Random(seed), Context(2500), [SystemMessage(SYSTEM), HumanMessage(OPENING)]
    image = {"type": "image_url", "image_url": {"url": story.PNG_URL}}
    ctx.conversation("audit").pin(RULE)
    for step in range(40):
        names = [f"call_{step}_{n}" for n in range(pick.randrange(3))]
        calls = [{"id": name, "name": "invoice", "args": {"number": pick.randrange(3)}} for name in names]
        messages.append(
            AIMessage(pick.choice(["Looking.", ["Looking.", "Still."], story.invoice(step)]), tool_calls=calls)
        )
        for name in names:
            content = pick.choice(["Error: bad number", "", story.invoice(step), [story.invoice(step), image]])
            messages.append(
                ToolMessage(content, tool_call_id=name, status="error" if "Error" in content else "success")
            )
        if not names:
            messages.append(HumanMessage(pick.choice(["Go on.", ["See", image], story.invoice(7)[:9000]])))
        request = sent(ctx, messages)
        check_qwen({"messages": convert_to_openai_messages(request)})
        assert RULE in text_of(request) and story.count(text_of(request)) < 2500
