import asyncio
import json

import httpx2
import pytest
from anthropic import AsyncAnthropic
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, ModelHTTPError, ModelRetry
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage, UsageLimits

from tests.integrations import story
from tests.integrations.story import FOLLOW_UP, OPENING, RULE, SYSTEM, WINDOW
from tests.validators import check_anthropic, check_chat
from trimtab import Context
from trimtab.integrations.pydantic_ai import TrimtabHistory

UNLIMITED = UsageLimits(request_limit=None)


class Scripted:
    def __init__(self, works=True, failures=()):
        self.seen, self.infos, self.works, self.failures = [], [], works, list(failures)

    def reply(self, messages, info):
        self.seen.append(messages)
        self.infos.append(info)
        if self.failures:
            raise self.failures.pop()
        numbers = story.next_calls(len(self.seen)) if self.works else []
        calls = [ToolCallPart("invoice", {"number": n}, f"call_{n}") for n in numbers]
        usage = RequestUsage(input_tokens=story.count(text_of(messages)) + 20 * len(messages) + 60, output_tokens=9)
        return ModelResponse([ThinkingPart("Next.", signature="sealed"), *(calls or [TextPart("Done.")])], usage=usage)

    async def stream(self, messages, info):
        calls = self.reply(messages, info).tool_calls
        deltas = {
            at: DeltaToolCall(c.tool_name, json.dumps(c.args), tool_call_id=c.tool_call_id)
            for at, c in enumerate(calls)
        }
        yield deltas or "Done."

    def agent(self, ctx, tools=(story.invoice,), **settings):
        model = FunctionModel(self.reply, stream_function=self.stream)
        return Agent(model, tools=tools, capabilities=[TrimtabHistory(ctx)], **settings)


def parts_of(messages, kind=object):
    return [part for message in messages for part in message.parts if isinstance(part, kind)]


def text_of(messages):
    return "\n".join(str(getattr(part, "content", "")) for part in parts_of(messages))


def check_pairs(messages):
    calls, results = ([p.tool_call_id for p in parts_of(messages, kind)] for kind in (ToolCallPart, ToolReturnPart))
    assert calls == results
    assert isinstance(messages[0], ModelRequest) and isinstance(messages[-1], ModelRequest)


def history(steps, **response):
    messages = [ModelRequest([UserPromptPart(OPENING)])]
    for n in range(10, 10 + steps):
        call = ToolCallPart("invoice", {"number": n}, f"call_{n}")
        messages.append(ModelResponse([ThinkingPart("Hm.", signature="sealed"), call], **response))
        messages.append(ModelRequest([ToolReturnPart("invoice", story.invoice(n), f"call_{n}")]))
    return messages


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("prompt", ["instructions", "system_prompt"])
def test_a_long_run_stays_in_the_window_and_the_history_keeps_the_originals(prompt, mode):
    ctx, model, messages = Context(WINDOW), Scripted(), None
    agent = model.agent(ctx, **{prompt: SYSTEM})
    for words in (OPENING, FOLLOW_UP):
        settings = {"message_history": messages, "usage_limits": UNLIMITED}
        result = agent.run_sync(words, **settings) if mode == "sync" else asyncio.run(agent.run(words, **settings))
        messages = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    story.check_run(ctx, [f"{i.instructions}\n{text_of(m)}" for m, i in zip(model.seen, model.infos, strict=True)])
    for request in model.seen:
        check_pairs(request)
        assert len(parts_of(request, ThinkingPart)) == sum(isinstance(m, ModelResponse) for m in request)
    assert story.invoice(7) in text_of(messages) and "trimtab" not in text_of(messages)
    assert ctx.conversation(result.conversation_id).recall("INV-0003")


def test_streamed_runs_at_once_each_record_their_own_calls():
    ctx, model = Context(WINDOW), Scripted(works=False)
    agent = model.agent(ctx)

    async def talk(name):
        async with agent.run_stream(name, message_history=history(30), conversation_id=name) as result:
            return await result.get_output()

    async def both():
        return await asyncio.gather(talk("one"), talk("two"))

    assert asyncio.run(both()) == ["Done.", "Done."]
    assert all(RULE in text_of(request) and len(request) < 30 for request in model.seen)
    assert [ctx.log.outcomes(row.id, [1])[1].reply for row in ctx.log.conversations()] == ["Done.", "Done."]


def test_untouched_parts_are_the_same_objects_and_edited_ones_keep_their_media():
    ctx, model, image = Context(WINDOW), Scripted(works=False), BinaryContent(story.PNG, media_type="image/png")
    messages = history(2)
    messages[0] = ModelRequest([UserPromptPart(["Look", image])])
    messages[-1] = ModelRequest([ToolReturnPart("invoice", [story.invoice(7), image], "call_11", metadata={"a": 1})])
    ctx.conversation("audit").pin(RULE)
    model.agent(ctx).run_sync(message_history=messages, conversation_id="audit")
    first, *middle, last = parts_of(model.seen[0])
    assert list(map(id, middle)) == list(map(id, parts_of(messages)[1:-1]))
    assert RULE in first.content[0] and first.content[1:] == ["Look", image]
    assert last.files == [image] and last.metadata == {"a": 1} and len(last.model_response_str()) < 10_000


@pytest.mark.parametrize(("provider", "survives"), [("anthropic", False), ("openai", True)])
def test_only_reasoning_that_an_edit_voids_is_dropped(provider, survives):
    model = Scripted(works=False)
    model.agent(Context(WINDOW)).run_sync(message_history=history(30, provider_name=provider))
    check_pairs(model.seen[0])
    assert bool(parts_of(model.seen[0], ThinkingPart)) == survives


def test_retries_and_structured_output_reach_the_model():
    class Verdict(BaseModel):
        total: int

    def invoice(number: int) -> str:
        raise ModelRetry("Use the number 2.")

    seen = []
    script = [ToolCallPart("invoice", {"number": 1}), TextPart("42"), ToolCallPart("final_result", {"total": 42})]

    def reply(messages, info):
        seen.append(messages)
        return ModelResponse([script[len(seen) - 1]])

    capabilities = [TrimtabHistory(Context(WINDOW))]
    agent = Agent(FunctionModel(reply), tools=[invoice], output_type=Verdict, capabilities=capabilities)
    assert agent.run_sync(OPENING).output.total == 42
    assert "Use the number 2." in text_of(seen[1])
    assert len(seen[2]) == 5


def test_an_overflow_is_retried_once_with_less():
    error = ModelHTTPError(400, "scripted", {"error": {"message": story.OVERFLOW}})
    model = Scripted(works=False, failures=[error])
    assert model.agent(Context(WINDOW)).run_sync(message_history=history(10)).output == "Done."
    assert len(text_of(model.seen[1])) < len(text_of(model.seen[0]))
    model = Scripted(failures=[error] * 3)
    with pytest.raises(ModelHTTPError):
        model.agent(Context(WINDOW)).run_sync(message_history=history(10))
    assert len(model.seen) == 2


def test_skills_choose_the_prompt_and_tools_and_an_impossible_output_limit_is_lowered():
    model, tools = Scripted(works=False), [story.invoice, story.book_trip]
    agent = model.agent(Context(WINDOW, policy=story.SKILLS), tools, instructions=SYSTEM)
    agent.run_sync("Check this invoice.", model_settings={"max_tokens": 9000})
    (info,) = model.infos
    assert info.instructions == f"{SYSTEM}\n\nQuote each total."
    assert [tool.name for tool in info.function_tools] == ["invoice"]
    assert info.model_settings["max_tokens"] < WINDOW


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_providers_adapters_turn_the_result_into_a_valid_request(provider):
    bodies = []

    def refuse(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(400, json={"error": {"type": "invalid_request_error", "message": story.OVERFLOW}})

    client = {"api_key": "none", "http_client": httpx2.AsyncClient(transport=httpx2.MockTransport(refuse))}
    if provider == "openai":
        model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=AsyncOpenAI(**client)))
    else:
        model = AnthropicModel(
            "claude-haiku-4-5", provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**client))
        )
    agent = Agent(model, instructions=SYSTEM, tools=[story.invoice], capabilities=[TrimtabHistory(Context(8000))])
    with pytest.raises(ModelHTTPError):
        agent.run_sync(message_history=history(60, provider_name=provider), model_settings={"max_tokens": 200})
    first, retried = map(json.dumps, bodies)
    assert len(retried) < len(first) and SYSTEM in first and RULE in first and "position" not in first
    for body in bodies:
        (check_chat if provider == "openai" else check_anthropic)(body)
