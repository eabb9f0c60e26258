import pytest

from tests.lifecycle.dialogue import Dialogue, in_both_languages, with_and_without_session
from tests.validators import check_anthropic
from trimtab import Context

FRIDAY = {"day": "Friday"}


def attempt(error, correction="reserve_room", arguments=FRIDAY, *, session="s", zh=False, **settings):
    dialogue = Dialogue(Context(**{"window": 128_000, **settings}), session, zh=zh)
    dialogue.user("Book a meeting room for Friday.", "帮我订周五的会议室。")
    dialogue.call("book_room", FRIDAY, error, "I will use book_room to get the large meeting room.")
    dialogue.call(correction, arguments, {"id": "R-77"})
    dialogue.answer()
    dialogue.user("Now get one for Monday.", "再订一间周一的。")
    return dialogue


@in_both_languages
@with_and_without_session
def test_later_tasks_see_the_lesson_and_never_the_bad_call(zh, session):
    dialogue = attempt("Error: unknown tool book_room", session=session, zh=zh, window=3000)
    lesson = (
        "`book_room` 不存在；改用 `reserve_room` 后成功" if zh else "`book_room` does not exist; `reserve_room` worked"
    )
    assert dialogue.called == ["reserve_room"]
    for _ in range(3):
        assert dialogue.text.count(lesson) == dialogue.text.count("book_room") == 1
        dialogue.answer()
        dialogue.chat(15)
        dialogue.user("Book a meeting room for Friday.", "帮我订周五的会议室。")
    assert dialogue.decided("archived")
    assert "unknown tool" in dialogue.conversation.original(dialogue.decided("folded")[0].handle)


@pytest.mark.parametrize(
    "error",
    [
        "Error: book_room is not a valid tool, try one of [reserve_room].",
        "Unknown function: book_room",
        "Tool 'book_room' not found",
        '{"error": "No such tool: book_room"}',
        "<tool_use_error>Error: No such tool available: book_room</tool_use_error>",
        "Unknown tool name: 'book_room'. Available tools: reserve_room",
        "Model tried to call unavailable tool 'book_room'. Available tools: reserve_room.",
        "Action 'book_room' don't exist, these are the only available Actions:\nreserve_room",
        "The tool call with name `book_room` is not part of the provided tools, please try again.",
        "unsupported call: book_room",
        "FunctionNotFoundError: Cannot find a function named book_room",
        "错误：工具 book_room 不存在",
        "未知工具：book_room",
        "找不到工具 book_room",
    ],
)
def test_unknown_tool_errors_fold_however_they_are_worded(error):
    assert attempt(error).called == ["reserve_room"]


@pytest.mark.parametrize(
    "error",
    [
        "Error: missing required argument 'date'",
        "参数错误：缺少 date",
        "Missing parameter: date",
        "An error occurred while running the tool. Please try again. Error: Invalid JSON input for tool book_room",
        "MCP error -32602: Invalid arguments for tool book_room",
        "Invalid input for tool book_room: Type validation failed",
        "Error: Received tool input did not match expected schema",
        "Invoking `book_room()` failed as the following mandatory input parameters are not present:\ndate",
    ],
)
def test_a_corrected_argument_becomes_a_lesson(error):
    dialogue = attempt(error, "book_room", {"date": "Friday"})
    assert dialogue.called == ["book_room"]
    assert 'it worked with {"date":"Friday"}' in dialogue.text


@pytest.mark.parametrize(
    "error",
    ["Error: timed out", "Error: permission denied: invalid arguments", "Error: the room is taken", "错误：请求被拒绝"],
)
def test_refusals_and_unknown_outcomes_stay(error):
    assert attempt(error, "book_room", {"day": "Friday", "size": 2}).called == ["book_room", "book_room"]


def test_an_unresolved_error_stays():
    assert attempt("Error: unknown tool book_room", "get_weather", {"city": "Leeds"}).called[0] == "book_room"


def test_the_audit_preset_folds_nothing():
    assert attempt("Error: unknown tool book_room", policy="audit").called[0] == "book_room"


def test_a_timed_out_payment_stays_on_record_after_a_retry_and_many_steps():
    dialogue = Dialogue(Context(3000))
    dialogue.user("Pay the Acme invoice.")
    dialogue.call("pay", {"to": "Acme"}, "Error: timed out")
    dialogue.call("pay", {"to": "Acme"}, "paid")
    for at in range(90):
        dialogue.call("note", {"n": at}, "written down " * 10)
    assert "pay(to=Acme) → outcome unknown: Error: timed out" in dialogue.text


def test_one_bad_call_is_folded_out_of_a_parallel_batch():
    def step(*calls):
        uses = [{"type": "tool_use", "id": name, "name": name, "input": FRIDAY} for name, _ in calls]
        results = [{"type": "tool_result", "tool_use_id": name, "content": text} for name, text in calls]
        return [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]

    context = Context(128_000, session="s")
    messages = [
        {"role": "user", "content": "Book a room for Friday."},
        *step(("book_room", "Error: unknown tool"), ("get_weather", "sunny")),
        *step(("reserve_room", "ok")),
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "And Monday."},
    ]
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("reserve_room", "get_weather")]
    for fitted in (context.fit(messages, tools, max_tokens=99, wire="anthropic"), context.conversation().compact()):
        check_anthropic(fitted.request)
        assert str(fitted.messages).count("book_room") == 1
        assert "`book_room` does not exist" in str(fitted.messages)
        assert "sunny" in str(fitted.messages)
