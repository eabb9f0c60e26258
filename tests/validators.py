"""Strict checks of request bodies against each provider's structural rules. They share no code with the package."""

import re
from itertools import groupby, pairwise

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
THINKING = ("thinking", "redacted_thinking")


def require(condition, problem):
    if not condition:
        raise AssertionError(problem)


def check_chat(body):
    messages = body["messages"]
    require(isinstance(messages, list) and messages, "messages must be a list that is not empty")
    waiting = []
    for at, message in enumerate(messages):
        role, content = message.get("role"), message.get("content")
        require(role in ("system", "developer", "user", "assistant", "tool", "function"), f"{at}: role {role!r}")
        if role == "tool":
            require(message.get("tool_call_id") in waiting, f"{at}: a result without its call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, f"{at}: the calls {waiting} must be followed by tool messages")
        calls = message.get("tool_calls")
        require(calls != [], f"{at}: tool_calls is empty")
        require(not calls or role == "assistant", f"{at}: only the assistant calls tools")
        for call in calls or ():
            inner = call.get("function") or call["custom"]
            require(call.get("id") and call["id"] not in waiting, f"{at}: a call id is missing or repeated")
            require(NAME.fullmatch(inner["name"]), f"{at}: tool name {inner['name']!r}")
            require(isinstance(inner.get("arguments", inner.get("input")), str), f"{at}: arguments must be a string")
            waiting.append(call["id"])
        if content is None:
            excused = calls or any(message.get(key) for key in ("function_call", "refusal", "audio"))
            require(excused or role == "function", f"{at}: content is required")
        elif not isinstance(content, str):
            require(isinstance(content, list) and content, f"{at}: content must be a string or hold parts")
            for part in content:
                require(part.get("type") not in (None, "tool_use", "tool_result", "input_text"), f"{at}: part type")
                require(part["type"] != "text" or isinstance(part.get("text"), str), f"{at}: a part without text")
    require(not waiting, f"the calls {waiting} are unanswered")
    _check_tool_names([(tool.get("function") or tool.get("custom") or {}).get("name") for tool in _tools(body)])


def check_qwen(body):
    """Qwen's templates: one system message, at the start, and a user query."""
    check_chat(body)
    roles = [message["role"] for message in body["messages"]]
    require("system" not in roles[1:] and "developer" not in roles, "System message must be at the beginning")
    require("user" in roles, "No user query found")


def check_mistral(body):
    """Mistral's and Gemma's templates: user and assistant alternate, not counting tool calls and results."""
    check_qwen(body)
    messages = [message for message in body["messages"] if message["role"] != "system"]
    require(messages[0]["role"] == "user", "the first message must be the user's")
    require(messages[-1]["role"] in ("user", "tool"), "the last message must be the user's or a tool's")
    spoken = [message for message in messages if message["role"] != "tool" and not message.get("tool_calls")]
    for at, message in enumerate(spoken):
        require(message["role"] == ("user", "assistant")[at % 2], "roles must alternate")
        require(message["role"] == "user" or message.get("content"), "an assistant message is empty")


def check_anthropic(body):
    messages = body["messages"]
    require(isinstance(messages, list) and messages, "messages must be a list that is not empty")
    for at, message in enumerate(messages):
        require(message.get("role") in ("user", "assistant", "system"), f"{at}: role {message.get('role')!r}")
        may_be_empty = message.get("output_config") or (at == len(messages) - 1 and message["role"] == "assistant")
        require(message.get("content") or may_be_empty, f"{at}: content is empty")
    turns = [
        (role, [block for message in run for block in _blocks(message.get("content"))])
        for role, run in groupby(messages, lambda message: message["role"])
    ]
    first_role, first_blocks = turns[0]
    require(first_role == "user" or first_blocks[0]["type"] == "compaction", "the first message must be the user's")
    for (before, _), (after, _) in pairwise(turns):
        require(after != "system" or before == "user", "a system message must follow a user message")
        require(before != "system" or after == "assistant", "a system message must precede an assistant message")
    _check_anthropic_pairs(turns)
    _check_toolsets([block for _, content in turns for block in content])
    blocks = [block for _, content in turns for block in content]
    for at, block in enumerate(blocks):
        require(block["type"] != "compaction" or not block.get("signature") or at == 0, "compaction_block_misplaced")
    _check_anthropic_blocks(body, [*_tools(body), *_blocks(body.get("system")), *blocks])
    _check_tool_names([tool.get("name") for tool in _tools(body)])


def _check_toolsets(blocks):
    toolsets = {}
    for block in blocks:
        if block["type"] == "tool_use":
            toolsets[block["id"]] = block.get("toolset_name")
        elif block["type"] == "tool_result":
            require(block.get("toolset_name") == toolsets[block["tool_use_id"]], "a result must echo its toolset_name")


def _check_anthropic_pairs(turns):
    waiting, pending, seen = set(), set(), set()
    for at, (role, blocks) in enumerate(turns):
        kinds = [block["type"] for block in blocks]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(sorted(answered) == sorted(waiting), f"turn {at}: results {answered} for the calls {sorted(waiting)}")
        require(not answered or role == "user", f"turn {at}: results belong in a user message")
        require(set(kinds[: len(answered)]) <= {"tool_result"}, f"turn {at}: results must come first")
        if pending and role == "user":
            require(set(kinds) == {"tool_result"}, f"turn {at}: only results while a server tool is pending")
        waiting = set()
        for block in blocks:
            kind = block["type"]
            if kind.endswith("tool_use") or kind in THINKING:
                require(role == "assistant", f"turn {at}: {kind} outside an assistant message")
            if kind.endswith("tool_use"):
                require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), f"turn {at}: id {block['id']!r}")
                require(block["id"] not in waiting | pending, f"turn {at}: the id {block['id']} is repeated")
                require(isinstance(block.get("input"), dict), f"turn {at}: input must be an object")
                program = (block.get("caller") or {}).get("tool_id")
                require(not program or program in seen, f"turn {at}: a call without the code that made it")
                seen.add(block["id"])
                (waiting if kind == "tool_use" else pending).add(block["id"])
            elif kind.endswith("_tool_result"):
                require(block["tool_use_id"] in pending, f"turn {at}: a server result without its call")
                pending.remove(block["tool_use_id"])
    require(not waiting, f"the calls {sorted(waiting)} are unanswered")


def _check_anthropic_blocks(body, blocks):
    lifetimes = []
    for outer in blocks:
        inner = _blocks(outer.get("content")) if outer.get("type") == "tool_result" else []
        kinds = {block["type"] for block in inner}
        require("tool_reference" not in kinds or len(kinds) == 1, "tool references share a result with other blocks")
        for block in [*inner, outer]:
            kind = block.get("type")
            require(kind != "text" or block["text"].strip(), "text content blocks must be non-empty")
            require(kind != "thinking" or "signature" in block, "thinking has lost its signature")
            if block.get("cache_control"):
                require(kind not in THINKING, "thinking cannot hold a cache marker")
                lifetimes.append(block["cache_control"].get("ttl", "5m"))
    if body.get("cache_control"):
        lifetimes.append(body["cache_control"].get("ttl", "5m"))
    require(len(lifetimes) <= 4, "more than four cache markers")
    require(lifetimes == sorted(lifetimes), "a 1h cache marker follows a 5m one")


def check_responses(body):
    items = body.get("input")
    remote = body.get("previous_response_id") or body.get("conversation")
    require(items or remote or body.get("prompt"), "input is empty")
    items = items if isinstance(items, list) else []
    waiting, programs, may_wait = {}, set(), set()
    for at, item in enumerate(items):
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        key = item.get("call_id") or item.get("approval_request_id") or item.get("id")
        program = (item.get("caller") or {}).get("caller_id")
        require(not program or remote or program in programs, f"{at}: a call without its program")
        if kind == "message":
            _check_responses_message(at, item)
        elif kind == "reasoning":
            require(isinstance(item.get("summary"), list), f"{at}: reasoning needs its summary")
            after = items[at + 1] if at + 1 < len(items) else {"role": "user"}
            follows = after.get("role") in (None, "assistant") and not after.get("type", "").endswith("_output")
            require(follows, f"{at}: reasoning without its required following item")
        elif kind == "compaction_trigger":
            require(at == len(items) - 1, "compaction_trigger must go last")
        elif kind == "program":
            programs.add(key)
        elif kind == "program_output":
            require(remote or key in programs, f"{at}: an output without its program")
        elif item.get("execution") == "server":
            continue
        elif kind == "mcp_approval_request" or (kind.endswith("_call") and item.get("call_id")):
            require(key not in waiting, f"{at}: the call id {key} is repeated")
            require(kind != "function_call" or isinstance(item["arguments"], str), f"{at}: arguments must be a string")
            waiting[key] = kind.removesuffix("_request").removesuffix("_call")
            may_wait |= {key} if item.get("async") else set()
        elif kind == "mcp_approval_response" or kind.endswith("_output"):
            require(remote or (key in waiting and kind.startswith(waiting[key])), f"{at}: No tool call found for {key}")
            waiting.pop(key, None)
            if kind in ("function_call_output", "custom_tool_call_output") and not isinstance(item["output"], str):
                require(all(part["type"].startswith("input_") for part in item["output"]), f"{at}: output part type")
    require(waiting.keys() <= may_wait, f"No tool output found for {sorted(waiting)}")
    _check_tool_names([tool.get("name") for tool in _tools(body)])


def _check_responses_message(at, item):
    role, content = item.get("role"), item.get("content")
    require(role in ("system", "developer", "user", "assistant"), f"{at}: role {role!r}")
    require(isinstance(content, str) or (isinstance(content, list) and content), f"{at}: content is required")
    for part in [] if isinstance(content, str) else content:
        fits = part["type"] in ("output_text", "refusal") if role == "assistant" else part["type"].startswith("input_")
        require(fits, f"{at}: {part['type']} in a message from the {role}")


def _blocks(content):
    return ([{"type": "text", "text": content}] if content else []) if isinstance(content, str) else content or []


def _tools(body):
    return body.get("tools") or []


def _check_tool_names(names):
    names = [name for name in names if name is not None]
    require(len(set(names)) == len(names), "a tool is declared twice")
    require(all(map(NAME.fullmatch, names)), f"a tool name is invalid: {names}")
