"""A scripted model for real coding agents. It takes each step with whichever tool the agent declares for it."""

import json
import re
from itertools import count

from aiohttp import web

from tests.upstream import CHECKS, REPLIES, Upstream, size_of, sse
from trimtab import BudgetError
from trimtab.jsonio import strings_in
from trimtab.server.responses import refusal

GIST = "Several depots were read, and the base fee was changed."
OLD_FEE, NEW_FEE = "BASE_FEE_CENTS = 410", "BASE_FEE_CENTS = 985"
_ids = count(1)


class Model(Upstream):
    """`steps` are taken in order, by the requests that carry the work on. `seen` has every request."""

    def __init__(self, project):
        self.project, self.steps, self.seen, self.turn = project, [], [], 0
        super().__init__()

    async def _handle(self, request):
        wire = request.path.rpartition("/")[2]
        if request.method != "POST" or wire not in CHECKS:
            return web.json_response({}, status=404)
        body = await request.json()
        seen = {"turn": self.turn, "kind": _kind(body), "body": body, "headers": dict(request.headers)}
        self.seen.append(seen)
        try:
            CHECKS[wire](body)
        except AssertionError as problem:
            seen["problem"] = str(problem)
        size = size_of(body)
        if seen["kind"] == "summary":
            self.steps = [step for step in self.steps if step != ("refuse",)]
            step = (
                "say",
                f"<summary>{GIST}</summary>" if "I asked you" not in json.dumps(body) else f"I asked you. {GIST}",
            )
        else:
            step = self.steps.pop(0) if self.steps and seen["kind"] == "work" else ("say", "Depot work")
        if step == ("refuse",):
            # A limit that no request comes near, so that it does not shrink the window of later turns.
            answer = refusal(BudgetError(1_000_000, {"the newest step": 0}))
            return web.Response(body=answer.body, status=answer.status_code, content_type="application/json")
        if any(item.get("type") == "compaction_trigger" for item in body.get("input", ())):
            whole, events = _responses_item({"type": "compaction", "encrypted_content": GIST}, *REPLIES[wire]("", size))
        elif step[0] == "say":
            whole, events = REPLIES[wire](step[1], size)
            events[-1:-1] = [_item_done(item) for item in whole.get("output", ())]
        else:
            whole, events = _CALLS[wire](*self._call(_tool_names(body), *step), *REPLIES[wire]("", size))
        if wire == "responses":
            whole["usage"] |= {"total_tokens": size + 2}
        if not body.get("stream"):
            return web.json_response(whole)
        return web.Response(body=b"".join(map(sse, events)), content_type="text/event-stream")

    def _call(self, tools, verb, target):
        path = str(self.project / target)
        patch = f"*** Begin Patch\n*** Update File: {target}\n@@\n-{OLD_FEE}\n+{NEW_FEE}\n*** End Patch"
        change = {"file_path": path, "old_string": OLD_FEE, "new_string": NEW_FEE}
        command = f"cat {target}" if verb == "read" else target
        shells = {name: {"command": command, "description": "Look"} for name in ("Bash", "bash", "run_shell_command")}
        shells["exec"] = f"text(await tools.exec_command({json.dumps({'cmd': command})}));"
        forms = {
            "run": shells,
            "read": {
                "Read": {"file_path": path},
                "read_file": {"file_path": path},
                "read": {"filePath": path} if "glob" in tools else {"path": path},
                **shells,
            },
            "edit": {
                "Edit": change,
                "exec": f"text(await tools.apply_patch({json.dumps(patch)}));",
                "edit": change
                if "read_file" in tools
                else {"filePath": path, "oldString": OLD_FEE, "newString": NEW_FEE}
                if "glob" in tools
                else {"path": path, "edits": [{"oldText": OLD_FEE, "newText": NEW_FEE}]},
            },
            "recall": {"trimtab_recall": {"query": target}},
        }[verb]
        return next(((name, given) for name, given in forms.items() if name in tools), next(iter(shells.items())))


def _kind(body):
    """Agents also ask for titles, commit messages and summaries."""
    messages = body.get("messages") or body["input"]
    last = next(message for message in reversed(messages) if message.get("role") != "system")
    asked = " ".join(strings_in(last))[-6000:] if last.get("role") == "user" else ""
    system = " ".join(strings_in(messages[0]))[:300] if messages[0].get("role") == "system" else ""
    if GIST not in asked and re.search(r"(?i)(create|produce) (a|the) [^\n.]{0,30}(summary|snapshot)", asked):
        return "summary"
    if re.search("(?i)summari[sz]", system) or last.get("type") == "compaction_trigger":
        return "summary"
    is_work = (_tool_names(body) and "memory" not in system) or "expert software developer" in system
    return "work" if is_work else "aside"


def _tool_names(body):
    declared = [*body.get("tools", ()), *(tool for item in body.get("input", ()) for tool in item.get("tools", ()))]
    return {tool.get("function", tool).get("name") for group in declared for tool in group.get("tools", [group])}


def _chat_call(name, given, whole, events):
    call = {"index": 0, "id": f"call_{next(_ids)}", "type": "function"}
    call["function"] = {"name": name, "arguments": json.dumps(given)}
    events[1]["choices"][0]["delta"] = {"tool_calls": [call]}
    events[2]["choices"][0]["finish_reason"] = "tool_calls"
    return whole, events


def _anthropic_call(name, given, whole, events):
    events[0]["message"]["id"] = f"msg_{next(_ids)}"
    events[1]["content_block"] = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": {}}
    events[2]["delta"] = {"type": "input_json_delta", "partial_json": json.dumps(given)}
    events[4]["delta"] = {"stop_reason": "tool_use"}
    return whole, events


def _responses_call(name, given, whole, events):
    item = {"type": "custom_tool_call", "input": given}
    if not isinstance(given, str):
        item = {"type": "function_call", "arguments": json.dumps(given)}
    return _responses_item(
        item | {"id": f"fc_{next(_ids)}", "call_id": f"call_{next(_ids)}", "name": name}, whole, events
    )


def _responses_item(item, whole, events):
    whole["output"] = [item]
    return whole, [events[0], {**events[1], "item": item}, _item_done(item), events[-1]]


def _item_done(item):
    return {"type": "response.output_item.done", "output_index": 0, "item": item}


_CALLS = {"completions": _chat_call, "messages": _anthropic_call, "responses": _responses_call}
