"""After a wrong tool name and its correction, later tasks see the lesson and no call to the wrong tool."""

from trimtab import Context

WORDS = {
    "en": ("Book a room for Friday.", "Error: unknown tool book_room", "Booked.", "Book one for Monday too."),
    "zh": ("帮我订周五的会议室。", "错误：工具 book_room 不存在", "订好了。", "周一也订一间。"),
}


def step(name, result):
    call = {"id": name, "type": "function", "function": {"name": name, "arguments": '{"day": "Friday"}'}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": result}]


for request, error, answer, next_request in WORDS.values():
    fitted = Context(window=128_000).fit(
        [
            {"role": "user", "content": request},
            *step("book_room", error),
            *step("reserve_room", "ok"),
            {"role": "assistant", "content": answer},
            {"role": "user", "content": next_request},
        ]
    )
    called = [call["function"]["name"] for message in fitted.messages for call in message.get("tool_calls", ())]
    assert called == ["reserve_room"]
    assert "`book_room`" in fitted.messages[-1]["content"]
    print(fitted.messages[-1]["content"], end="\n\n")
