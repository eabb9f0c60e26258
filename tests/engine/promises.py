"""The six promises, checked from outside on the requests of a random conversation."""

import copy
import json
import random
import re
from contextlib import ExitStack, suppress
from functools import lru_cache

import toktok
from pydantic import BaseModel, ConfigDict

from tests.histories import VALIDATORS, WIRES, History, grow, prose, strings, text_of, tool
from tests.validators import check_mistral, check_qwen
from trimtab import AmbiguousConversationError, BudgetError, Context, recall_tools
from trimtab.engine.logged_call import LoggedCall
from trimtab.intake.reducers import restore

HANDLE = re.compile(r"\bm\d+(?:\.\d+)?-\d{3}(?:\.\.m\d+(?:\.\d+)?-\d{3})?\b")
FENCE = re.compile(r"(?s)(?:\n\n)?<(trimtab-([a-z-]+)\d*)>(.*?)\n</\1>(?:\n\n)?")
_OMISSION = re.compile(r"\[[^\[\]\n]*(?:…|omitted|m\d+[.\d]*-\d{3})[^\[\]\n]*\]")
_UNREAD = {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "signature", "encrypted_content"}


@lru_cache(maxsize=10_000)
def count(text):
    return toktok.batch_count([text], "o200k_base", threads=1)[0]


def size(value):
    """What a model reads of a message, by a walk that shares nothing with the engine."""
    if isinstance(value, list):
        return sum(map(size, value))
    if not isinstance(value, dict):
        return count(value) if isinstance(value, str) else 0
    if "image" in value.get("type", ""):
        return 6
    if value.get("type") == "tool_use":
        return count(value["name"]) + count(json.dumps(value["input"], ensure_ascii=False, separators=(",", ":")))
    return sum(size(child) for key, child in value.items() if key not in _UNREAD and key != "cache_control")


def request_size(body):
    messages = body.get("messages") or body.get("input") or []
    tools = json.dumps(body["tools"], ensure_ascii=False, separators=(",", ":")) if "tools" in body else ""
    return size([messages, body.get("system"), body.get("instructions"), tools]) + 3 * len(messages)


def bare(value):
    """Without cache markers, and with one plain text block as the string that it equals."""
    if isinstance(value, dict):
        return {key: bare(child) for key, child in value.items() if key != "cache_control"}
    if not isinstance(value, list):
        return value
    items = list(map(bare, value))
    return items[0]["text"] if len(items) == 1 and isinstance(items[0], dict) and _is_plain(items[0]) else items


def _is_plain(block):
    return block.keys() == {"type", "text"} and block["type"] in ("text", "input_text")


def dicts(value):
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from dicts(child)


def results_in(messages):
    """Each result's text, by the id of its call."""
    found = {}
    for item in dicts(messages):
        if key := item.get("tool_call_id") or item.get("tool_use_id") or ("output" in item and item["call_id"]):
            content = item.get("content", item.get("output"))
            if not isinstance(content, dict):
                found.setdefault(key, content if isinstance(content, str) else content[0].get("text", ""))
    return found


def calls_in(messages):
    kinds = ("function", "tool_use", "function_call")
    return [bare(item) for item in dicts(messages) if item.get("type") in kinds]


def is_turn(message):
    return message.get("role") == "user" and not results_in([message])


def passes(check, body):
    try:
        check(body)
    except AssertionError:
        return False
    return True


def logged(context, fitted):
    return LoggedCall(context.log, context.log.conversation(fitted.conversation.id), fitted.report.call)


class SdkObject(BaseModel):
    model_config = ConfigDict(extra="allow")


def check_fit(fitted):
    assert request_size(fitted.request) <= fitted.tokens <= fitted.report.window - fitted.report.output_reserve
    assert fitted.max_tokens in (None, fitted.report.output_reserve)
    assert sum(fitted.report.zones.values()) == fitted.tokens


def check_valid(history, fitted):
    VALIDATORS[history.wire](fitted.request)
    for profile in (check_qwen, check_mistral) if history.wire == "chat" else ():
        if passes(profile, history.body()):
            profile(fitted.request)
    made = calls_in(history.messages)
    assert all(call in made for call in calls_in(fitted.messages)), "a call was changed"


def check_instructions(history, fitted, pins):
    text, window = text_of(fitted.request), fitted.report.window
    assert all(text.count(kept) == 1 for kept in [history.system, *pins] if kept)
    for live in [message for message in history.messages if is_turn(message)][-1:]:
        words = live["content"] if isinstance(live["content"], str) else live["content"][0]["text"]
        if words not in text:
            assert count(words) > 60 or window < 1500, "a short request was cut"
            assert words in map(fitted.conversation.original, HANDLE.findall(text)), "the live request is gone"


def check_system_messages(history, fitted, squeezed=False):
    """Each is in view, unless the provider has cleared it, they have outgrown their room, or a step `squeezed` them."""
    blocks = [at for at, m in enumerate(history.messages) if any(d.get("type") == "compaction" for d in dicts(m))]
    read = history.messages[max(blocks, default=0) :]
    later = [bare(message) for message in read if message.get("role") == "system"]
    shown, lasting = bare(fitted.messages), [message for message in later if "clear_at" not in message]
    if not squeezed and size(lasting) + 4 * len(lasting) < fitted.report.window // 40:
        assert all(message in shown for message in lasting), "a system message left though there was room"
    if history.messages[-1].get("role") == "system":
        assert later[-1] == shown[-1], "the newest system message is gone"


def check_truth(history, fitted):
    conversation, text = fitted.conversation, text_of(fitted.messages)
    originals = {handle: conversation.original(handle) for handle in set(HANDLE.findall(text))}
    given = results_in(history.messages)
    for call, shown in results_in(fitted.messages).items():
        shown, original = FENCE.sub("", shown), given.get(call)
        if shown == original or "outcome is unknown" in shown:
            continue
        if not HANDLE.search(shown):
            assert json.loads(restore(shown)) == json.loads(original), "a result changed without a marker"
            continue
        assert originals[HANDLE.search(shown)[0]] == original
        if not original.startswith("[{"):
            for piece in _OMISSION.sub("\n", shown.partition("\n")[2]).splitlines():
                assert piece.strip() in original, f"{piece!r} is not in the result"
    said = text_of(history.messages)
    for _, fence, quoted in FENCE.findall(text):
        for line in quoted.splitlines()[1:] if fence == "user-said" else ():
            for piece in line.partition(': "')[2].removesuffix('"').split('" … "'):
                assert piece in said, f"the user never said {piece!r}"


def check_nothing_lost(history, fitted):
    """Each user turn is in view, or lies behind a handle that is."""
    text = text_of(fitted.messages)
    reachable = text + "\n".join(map(fitted.conversation.original, set(HANDLE.findall(text))))
    for message in filter(is_turn, history.messages):
        assert all(ref in reachable for ref in re.findall(r"Ref \w+", text_of(message))), "a turn has no record"


def check_refusal(history, error, pins):
    """The newest two steps, the live request, the pins and the fixed part must really be too much."""
    messages = history.messages
    starts = [
        at
        for at, message in enumerate(messages)
        if not results_in([message])
        and (is_turn(message) or is_turn(messages[at - 1]) or results_in([messages[at - 1]]))
    ]
    needed = messages[starts[-2:][0] if starts else 0 :] + list(filter(is_turn, messages))[-1:]
    reminders = [message for message in messages if message.get("role") == "system"]
    if reminders:
        needed = messages[starts[-4:][0] :] + needed + reminders
    least = 90 + sum(count(pin) + 25 for pin in pins) + request_size(history.body([]))
    for item in dicts(needed):
        whole = item.get("type") in ("function", "tool_use", "function_call", "thinking", "reasoning")
        least += size(item) + 40 if whole else 90 * ("image" in item.get("type", "")) + 5
        least += sum(min(size(item.get(key)), 80) for key in ("content", "text", "output", "reasoning_content"))
    assert sum(error.parts.values()) > error.limit, error
    assert least > error.limit, f"about {least} tokens would have done: {error}"


def _settings(rng):
    window = rng.choice([700, 1200, 2000, 2000, 4000, 8000])
    policy = {"preset": rng.choice(["default", "default", "chat", "coding", "rag", "analysis", "audit", "local"])}
    options = {
        "caps": {zone: window // rng.choice([3, 6]) for zone in ("state", "data", "history") if rng.random() < 0.5},
        "capture_rules": False,
        "auto_recall": False,
        "keep_after_compaction": rng.choice([0.2, 0.8]),
        "lifetimes": {"hide_unrelated": rng.random() < 0.5, "recent_turns": rng.choice([1, 3])},
        "summaries": {"every_turns": 3},
        "tools": {"lookup": {"read_only": True, "expires_after": 2}, "write_file": {"invalidates": ["list_orders"]}},
    }
    policy |= {key: value for key, value in options.items() if rng.random() < 0.2}
    reserve = rng.choice([None, None, 0, window // 4])
    return {"window": window, "policy": policy, "output_reserve": reserve, "watermark": rng.choice([0.7, 0.7, 0.3, 1])}


def _respelled(rng, wire, messages):
    """As another client might write them: with SDK objects, and a cache marker on the newest block."""
    messages = copy.deepcopy(messages)
    for item in dicts(messages):
        item.pop("cache_control", None)
    last = messages[-1]
    if wire != "responses" and last.get("content") and last["role"] != "assistant" and rng.random() < 0.7:
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return [SdkObject(**m) if m.get("role") == "assistant" and rng.random() < 0.5 else m for m in messages]


def run(seed, store, calls=30):
    """One conversation through a plain Context, and through workers that restart and get it in other spellings.

    Returns the requests that the first one made.
    """
    rng, now = random.Random(seed), [1_800_000_000.0]
    wire, settings = WIRES[seed % 3], _settings(rng) | {"clock": lambda: now[0]}
    broken, feeds_back, respells, has_session = (rng.random() < share for share in (0.4, 0.3, 0.4, 0.6))
    tools = rng.choice([None, [tool(wire, "lookup")], recall_tools(wire)])
    history, stranger = History(wire, tools=tools), History(wire, tools=tools)
    options = {"wire": wire, "tenant": f"seed-{seed}", "session": "mine" if has_session else None}
    limit = {"max_output_tokens" if wire == "responses" else "max_tokens": rng.choice([100, 500, 4096])}
    fields = limit if rng.random() < 0.25 else {}
    pins, earlier, requests, window, squeezed = [], [], [], None, False
    with ExitStack() as stack:
        plain = stack.enter_context(Context(**settings))
        workers = [stack.enter_context(Context(store=store, **settings)) for _ in range(2)]
        worker = workers[0]
        for _ in range(calls):
            now[0] += 40
            if len(earlier) > 2 and rng.random() < 0.07:
                del earlier[rng.randrange(1, len(earlier)) :]
                del history.messages[earlier[-1][0] :]
            # A retried opening is a second conversation, with times of its own.
            if rng.random() < 0.95 or len(earlier) < 2:
                for _ in range(rng.choice([1] * 12 + [2, 8])):
                    grow(history, rng, "mine", broken)
                    stranger.messages = stranger.messages or list(history.messages)
            if rng.random() < 0.1:
                workers[0].close()
                worker = workers[0] = stack.enter_context(Context(store=store, **settings))
            worker = rng.choice(workers) if rng.random() < 0.2 else worker
            window = rng.choice([None, 1500, 6000]) if rng.random() < 0.04 else window
            if rng.random() < 0.03:
                history.system = f"Brief {len(requests)}: {prose(rng, rng.choice([10, 150]))}"
            if earlier and rng.random() < 0.15:
                grow(stranger, rng, "theirs")
                with suppress(BudgetError):
                    theirs = worker.fit_request(stranger.body(), **options | {"session": (has_session and "b") or None})
                    assert not any(pin in text_of(theirs.request) for pin in pins)

            messages = history.messages
            if feeds_back and earlier and rng.random() < 0.8:
                messages = earlier[-1][2] + messages[earlier[-1][0] :]
            body = history.body(_respelled(rng, wire, messages) if respells else messages, **fields)
            untouched = copy.deepcopy((body, history.messages))
            try:
                fitted = plain.fit_request(history.body(**fields), window=window, **options)
            except BudgetError as error:
                check_refusal(history, error, pins)
                continue
            twin = worker.fit_request(body, window=window, **options)
            assert (body, history.messages) == untouched, "the input was changed"
            assert bare(twin.request) == bare(fitted.request), "another process sent another request"
            assert twin.report.compacted == fitted.report.compacted
            assert logged(worker, twin).request() == twin.request
            assert bare(logged(worker, twin).history()) == bare(history.messages)
            VALIDATORS[wire](twin.request)

            pins = pins if has_session else fitted.conversation.pins
            check_fit(fitted)
            check_valid(history, fitted)
            check_instructions(history, fitted, pins)
            squeezed |= any("later system messages may be archived" in warning for warning in fitted.report.warnings)
            check_system_messages(history, fitted, squeezed)
            check_truth(history, fitted)
            check_nothing_lost(history, fitted)
            assert not any("theirs" in text for text in strings(twin.request))
            for zone in ("state", "data", "history"):
                assert fitted.report.zones[zone] <= (getattr(plain.policy.caps, zone) or fitted.tokens), zone
            sent = fitted.messages[wire == "chat" :]
            if earlier and not fitted.report.compacted:
                assert sent[: len(earlier[-1][1])] == earlier[-1][1], "the prefix changed unannounced"
            earlier = [call for call in earlier if call[0] < len(history.messages)]
            earlier.append((len(history.messages), sent, twin.messages[wire == "chat" :]))
            requests.append(fitted.request)

            both, action = (fitted.conversation, twin.conversation), rng.random()
            with suppress(AmbiguousConversationError):
                if action < 0.06:
                    pin = f"Pin {rng.randrange(10**6)}: {prose(rng, 8)}"
                    for conversation in both:
                        conversation.pin(pin)
                    pins = [*pins, pin]
                elif action < 0.12 and pins:
                    for conversation in both:
                        conversation.unpin(pins[0])
                    pins = pins[1:]
                elif action < 0.16:
                    for conversation in both:
                        with suppress(BudgetError):
                            conversation.compact()
    return requests
