import asyncio

import pytest
from agents import Agent, Model, ModelResponse, ModelSettings, RunConfig, Runner, SQLiteSession, Usage, function_tool
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
    ResponseReasoningItem,
)

from tests.integrations import story
from tests.integrations.story import FOLLOW_UP, OPENING, SYSTEM, WINDOW
from tests.validators import check_responses
from trimtab import BudgetError, Context
from trimtab.errors import ConfigError
from trimtab.integrations.openai_agents import TrimtabFilter


class Scripted(Model):
    def __init__(self, works=True):
        self.seen, self.texts, self.works = [], [], works

    async def get_response(self, system_instructions, input, *arguments, **settings):
        self.seen.append(input)
        said = (str(item.get("output") or item.get("content") or "") for item in input)
        self.texts.append("\n".join([system_instructions, *said]))
        turn = len(self.seen)
        calls = [
            ResponseFunctionToolCall(
                type="function_call", call_id=f"c{n}", name="invoice", arguments=f'{{"number":{n}}}'
            )
            for n in (story.next_calls(turn) if self.works else [])
        ]
        text = ResponseOutputText(type="output_text", text="Done.", annotations=[])
        done = ResponseOutputMessage(
            id=f"msg_{turn}", type="message", role="assistant", status="completed", content=[text]
        )
        thought = ResponseReasoningItem(id=f"rs_{turn}", type="reasoning", summary=[], encrypted_content="sealed")
        usage = Usage(requests=1, input_tokens=story.count(self.texts[-1]) + 12 * len(input) + 60, output_tokens=9)
        await asyncio.sleep(0)
        return ModelResponse([thought, *(calls or [done])], usage, f"resp_{turn}")

    async def stream_response(self, *arguments, **settings):
        reply = await self.get_response(*arguments, **settings)
        response = Response.construct(id=reply.response_id, output=[], usage=vars(reply.usage))
        response.output = reply.output
        yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)

    def agent(self, **settings):
        return Agent("auditor", instructions=SYSTEM, model=self, tools=[function_tool(story.invoice)], **settings)


def through(ctx, **options):
    trimtab = TrimtabFilter(ctx, **options)
    config = RunConfig(call_model_input_filter=trimtab, tracing_disabled=True)
    return {"run_config": config, "hooks": trimtab, "max_turns": 100}


async def streamed(*arguments, **settings):
    async for _ in Runner.run_streamed(*arguments, **settings).stream_events():
        pass


@pytest.mark.parametrize("mode", ["sync", "async", "streamed"])
def test_a_long_run_stays_in_the_window_and_the_session_keeps_the_originals(mode):
    ctx, model, session = Context(WINDOW), Scripted(), SQLiteSession("audit")
    for words in (OPENING, FOLLOW_UP):
        if mode == "sync":
            Runner.run_sync(model.agent(), words, session=session, **through(ctx))
        else:
            run = Runner.run if mode == "async" else streamed
            asyncio.run(run(model.agent(), words, session=session, **through(ctx)))
    story.check_run(ctx, model.texts)
    for items in model.seen:
        check_responses({"input": items})
    assert all(any(item.get("encrypted_content") for item in items) for items in model.seen[1:])
    kept = asyncio.run(session.get_items())
    session.close()
    assert story.invoice(7) in [item.get("output") for item in kept] and "trimtab" not in str(kept)


def test_runs_at_once_each_record_their_own_usage():
    ctx, model = Context(WINDOW), Scripted(works=False)
    settings = through(ctx, options=lambda data: {"session": data.context})

    async def both():
        runs = (Runner.run(model.agent(), "word " * n, context=str(n), **settings) for n in (5, 500))
        await asyncio.gather(*runs)

    asyncio.run(both())
    sizes = [ctx.log.outcomes(ctx.conversation(name).id, [1])[1].input_tokens for name in ("5", "500")]
    assert sizes[0] < 200 < 500 < sizes[1]


def test_results_for_a_history_that_the_provider_holds_pass_through():
    model = Scripted()
    Runner.run_sync(model.agent(), OPENING, auto_previous_response_id=True, **through(Context(WINDOW)))
    assert model.seen[1] == [{"type": "function_call_output", "call_id": "c1", "output": story.invoice(1)}]


def test_handoffs_are_counted():
    ctx, other = Context(WINDOW), Agent("payer", handoff_description="pays " * 300)
    Runner.run_sync(Scripted(works=False).agent(handoffs=[other]), "Hello", **through(ctx))
    assert story.logged(ctx)[1][0].zones["system"] > 300


def test_what_a_filter_cannot_change_is_an_error():
    with pytest.raises(ConfigError, match="cannot hide tools"):
        TrimtabFilter(Context(WINDOW, policy=story.SKILLS))
    with pytest.raises(BudgetError, match="9,000 for output"):
        agent = Scripted().agent(model_settings=ModelSettings(max_tokens=9000))
        Runner.run_sync(agent, "Hello", **through(Context(WINDOW)))
