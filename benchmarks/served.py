"""What served tools add to a call through `wrap`, in CPU time, with no network. `python benchmarks/served.py`."""

import json
import statistics
import time

import httpx2
from openai import OpenAI

import trimtab

WARM_CALLS, STEP_EVERY, STREAM_EVENTS = 20, 10, 2000


def client_for(serve_tools, session, pieces=1):
    """Its model searches once before every tenth reply, if it can."""

    def model(request):
        body = json.loads(request.content)
        last, message = body["messages"][-1], {"role": "assistant", "content": "Done. " * pieces}
        if "tools" in body and last["role"] == "user" and last["content"].startswith("Search"):
            function = {"name": "trimtab_recall", "arguments": '{"query": "crate 3"}'}
            message = {"role": "assistant", "tool_calls": [{"id": f"c{time.time_ns()}", "function": function}]}
        if not body.get("stream"):
            return httpx2.Response(200, json={"choices": [{"message": message, "finish_reason": "stop"}]})
        choices = [*[{"delta": {"content": "Done. "}}] * pieces, {"delta": {}, "finish_reason": "stop"}]
        events = (f"data: {json.dumps({'choices': [choice]})}\n\n".encode() for choice in choices)
        return httpx2.Response(200, content=events)

    plain = OpenAI(api_key="key", http_client=httpx2.Client(transport=httpx2.MockTransport(model)))
    return trimtab.wrap(plain, 8000, session=session, serve_tools=serve_tools)


def call_ms(turns, serve_tools, session):
    """For each call that had no step of its own."""
    client, history = client_for(serve_tools, session), []
    for turn in range(turns):
        verb = "Count" if turn % STEP_EVERY else "Search"
        history.append({"role": "user", "content": f"{verb} crate {turn} and note what it weighs."})
        started = time.process_time()
        # As an extra, the history skips the SDK's own slow conversion, which would hide the difference.
        reply = client.chat.completions.create(model="m", messages=[], extra_body={"messages": history})
        if verb == "Count":
            yield (time.process_time() - started) * 1000
        history.append({"role": "assistant", "content": reply.choices[0].message.content})


def event_us(serve_tools):
    client, times = client_for(serve_tools, "s", STREAM_EVENTS), []
    for _ in range(5):
        started = time.process_time()
        list(client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Go."}], stream=True))
        times.append(time.process_time() - started)
    return min(times) / STREAM_EVENTS * 1e6


if __name__ == "__main__":
    for turns in (20, 500):
        for session in ("s", None):
            # In turns, so that the machine's changing load falls on both alike.
            pairs = list(zip(call_ms(turns, False, session), call_ms(turns, True, session), strict=True))
            off, on = map(statistics.median, zip(*pairs[-WARM_CALLS:], strict=True))
            print(f"{turns} turns, {'a' if session else 'no'} session: {off:.1f} ms a call, {on:.1f} served")
    print(f"A stream's event, the SDK's own work included: {event_us(False):.0f} µs, {event_us(True):.0f} served")
