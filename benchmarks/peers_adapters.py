"""Other context managers, behind the interface of `trimtab.evaluation`. All take Chat Completions messages.

None has a model to summarise with. Only the call into the library is timed, and one that takes a token counter gets
an exact one with a cache. Several do not promise to fit, so what they leave over the window is cut for them.
"""

import asyncio
import logging
import os
import sys
import time
from functools import lru_cache
from itertools import groupby

from trimtab.evaluation.baselines import LOW_WATER, UNMASKED_RESULTS, KeepLast

MODEL = "gpt-4o"
"""Only picks a tokenizer: the one that the evaluation counts with."""
_NETWORK_EVENTS = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")


def go_offline(scratch: str) -> None:
    """Turn off the libraries' downloads and telemetry, and refuse any connection that Python code still tries."""
    for name, value in {
        "HEADROOM_BEACON": "off",
        "HEADROOM_OFFLINE": "1",
        "HEADROOM_TELEMETRY": "off",
        "HEADROOM_UPDATE_CHECK": "off",
        "HEADROOM_WORKSPACE_DIR": scratch,
        "HF_HUB_OFFLINE": "1",
        "LANGSMITH_TRACING": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }.items():
        os.environ[name] = value

    def refuse(event: str, arguments: tuple) -> None:
        if event in _NETWORK_EVENTS:
            raise PermissionError("This benchmark keeps off the network.")

    sys.addaudithook(refuse)
    logging.disable(logging.WARNING)


class Peer(KeepLast):
    """A library that is handed the whole history before each call, and remembers nothing."""

    keeps_opening = True
    stateless = True

    def __init__(self, wire, window):
        super().__init__(wire, window)
        self.count = lru_cache(maxsize=None)(self.reader.count)
        self._distinct = {}

    def fit(self, body, *, aside=False):
        start = time.perf_counter()
        request = self.wire.parse(body)
        room = self.window - self.reader.head(body).tokens - self.size(request.lead)
        view = self.manage(request.lead, request.history, room, aside)
        self.overhead += time.perf_counter() - start
        return self.wire.build(body, request.lead + view)

    def manage(self, lead, history, room, aside):
        view = self.distinct(self.rewrite(lead, history, room))
        return self.cut(view, room, room) if self.size(view) > room else view

    def rewrite(self, lead, history, room):
        """The library's own version of the history."""
        raise NotImplementedError

    def timed(self, function, *arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        self.overhead -= time.perf_counter() - start
        return result

    def distinct(self, messages):
        """One object for equal messages, so that each is read and counted once."""
        return [
            self._distinct.setdefault((m["role"], m["content"], m.get("tool_call_id"), str(m.get("tool_calls"))), m)
            for m in messages
        ]


class RunningPeer(Peer):
    """A library whose output is carried on from call to call, and cut to a low-water mark, so that it caches well."""

    stateless = False

    def manage(self, lead, history, room, aside):
        view = self.distinct(self.extend(lead, self._view, history[self._seen :], room))
        if self.size(view) > room:
            view = self.shrink(view, room)
        if not aside:
            self._view, self._seen = view, len(history)
        return view

    def extend(self, lead, view, new, room):
        raise NotImplementedError


class LangChain(Peer):
    def __init__(self, wire, window):
        import langchain_core.messages

        super().__init__(wire, window)
        self.library, self._converted, self._besides_text = langchain_core.messages, [], {}

    def rewrite(self, lead, history, room):
        for at, raw in enumerate(history[len(self._converted) :], len(self._converted)):
            self._converted += self.library.convert_to_messages([{**raw, "id": str(at)}])
            self._besides_text[str(at)] = self.size([raw]) - self.count(raw["content"])
        edited = self.edit(list(self._converted), room)
        # The last message may be a closing question, which the next call replaces.
        self._converted.pop()
        return [{**history[int(message.id)], "content": message.content} for message in edited]

    def tokens(self, messages):
        return sum(self._besides_text[message.id] + self.count(message.content) for message in messages)


class LangChainTrim(LangChain):
    """`trim_messages`: the newest messages that fit."""

    def edit(self, messages, room):
        options = {"max_tokens": room, "token_counter": self.tokens, "start_on": ["human", "ai"]}
        return self.timed(self.library.trim_messages, messages, **options)


class LangChainClear(LangChain):
    """`ClearToolUsesEdit`, which `ContextEditingMiddleware` applies: old tool results become a placeholder."""

    def edit(self, messages, room):
        from langchain.agents.middleware import ClearToolUsesEdit

        self.timed(ClearToolUsesEdit(trigger=room, keep=UNMASKED_RESULTS).apply, messages, count_tokens=self.tokens)
        return messages


class LiteLLM(Peer):
    """`litellm.compress`: messages that match the request least become stubs. Its retrieval tool is left out."""

    def rewrite(self, lead, history, room):
        import litellm

        limit = room + self.size(lead)
        options = {"compression_trigger": limit, "compression_target": limit * 9 // 10}
        messages = self.timed(litellm.compress, [dict(raw) for raw in lead + history], MODEL, **options)["messages"]
        return self.wire.parse({"messages": messages}).history


class Headroom(RunningPeer):
    """`headroom.compress` on each new tool result, with what was already sent frozen, and no downloaded model."""

    def extend(self, lead, view, new, room):
        # Importing LiteLLM gives tiktoken, which Headroom counts with, a vocabulary that needs no download.
        import litellm  # noqa: F401
        from headroom import CompressConfig, compress

        if all(raw["role"] != "tool" for raw in new):
            return view + new
        config = CompressConfig(
            compress_system_messages=False,
            frozen_message_count=len(lead + view),
            kompress_model="disabled",
            protect_recent=0,
        )
        messages = [dict(raw) for raw in lead + view + new]
        return self.timed(compress, messages, MODEL, config=config).messages[len(lead) :]


class PydanticAI(RunningPeer):
    """pydantic-ai-harness's `TieredCompaction` when the window is full: clear old results, then slide."""

    def __init__(self, wire, window):
        super().__init__(wire, window)
        self._notes = {}
        """The library's own notes, by their text, so that it knows them again."""

    def extend(self, lead, view, new, room):
        from pydantic_ai.models.test import TestModel
        from pydantic_ai_harness import compaction

        view = view + new
        if self.size(view) <= room:
            return view
        target = max(int(room * LOW_WATER), 1)
        clear = compaction.ClearToolResults(keep_pairs=UNMASKED_RESULTS, tokenizer=self.count)
        slide = compaction.SlidingWindowCompaction(keep_tokens=target, tokenizer=self.count)
        tiered = compaction.TieredCompaction([clear, slide], target_tokens=target, tokenizer=self.count)
        job = compaction.compact_now(tiered, list(self._to_library(view)), model=TestModel())
        return list(self._from_library(self.timed(asyncio.run, job)))

    def _to_library(self, view):
        from pydantic_ai import ModelRequest, ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart

        def part(raw):
            if raw["role"] == "tool":
                return ToolReturnPart(names.get(raw["tool_call_id"], "tool"), raw["content"], raw["tool_call_id"])
            return self._notes.get(raw["content"]) or UserPromptPart(raw["content"])

        names = {}
        for is_reply, run in groupby(view, lambda raw: raw["role"] == "assistant"):
            if not is_reply:
                # All that lies between two replies is one request. Given several, the library loses a reply.
                yield ModelRequest([part(raw) for raw in run])
                continue
            for raw in run:
                said = self.reader.hold(raw).message
                names |= {call.id: call.name for call in said.calls}
                calls = (ToolCallPart(call.name, call.arguments, call.id) for call in said.calls)
                yield ModelResponse([TextPart(said.text), *calls], metadata={"raw": raw})

    def _from_library(self, messages):
        for message in messages:
            if message.kind == "response":
                yield message.metadata["raw"]
                continue
            for part in message.parts:
                if part.part_kind == "tool-return":
                    yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.content}
                    continue
                if part.part_kind != "user-prompt":
                    self._notes[part.content] = part
                yield {"role": "user", "content": part.content}


PEERS = {
    "langchain-trim": (LangChainTrim, "langchain-core"),
    "langchain-clear": (LangChainClear, "langchain"),
    "litellm": (LiteLLM, "litellm"),
    "headroom": (Headroom, "headroom-ai"),
    "pydantic-ai": (PydanticAI, "pydantic-ai-harness"),
}
"""Each with the distribution that it comes from."""
