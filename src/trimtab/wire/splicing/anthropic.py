"""Anthropic replies made into one."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from trimtab.messages import Json
from trimtab.wire.base import field, listed
from trimtab.wire.content import GAP, without_noise
from trimtab.wire.splicing.base import Splice, folded


class AnthropicSplice(Splice):
    def __init__(self, request: Json, hidden: Collection[str]) -> None:
        super().__init__(request, hidden)
        self._shown = 0
        self._open_text: list[Json] = []
        """The event that stops the last text block. It waits, since the next reply's text may go on in that block."""
        self._message: Json = {}
        self._pieces: dict[int, list[Json]] = {}
        self._places: dict[int, int] = {}
        """For each block of this reply that is shown, its index for the client."""
        self._stop: Json = {}
        self._closing: list[Json] = []

    def passed(self, event: Json) -> list[Json]:
        match event.get("type"):
            case "message_start":
                self._message, self._pieces, self._places, self._closing = event["message"], {}, {}, []
                return [] if self.replies else [event]
            case "content_block_start":
                return self._opened(event, event["content_block"])
            case "content_block_delta":
                self._pieces[event["index"]].append(_piece(event["delta"]))
                return self._moved(event)
            case "content_block_stop" if self._pieces[event["index"]][0].get("type") == "text":
                self._open_text = self._moved(event)
                return []
            case "content_block_stop":
                return self._moved(event)
            case "message_delta" | "message_stop":
                self._stop = event if event["type"] == "message_delta" else self._stop
                self._closing.append(event)
                return []
        return [event]

    def _opened(self, event: Json, block: Json) -> list[Json]:
        self._pieces[event["index"]] = [block]
        if self._is_hidden(block):
            return []
        stopping, self._open_text = self._open_text, []
        if stopping and not self._places and block.get("type") == "text":
            self._places[event["index"]] = self._shown - 1
            delta = {"type": "text_delta", "text": GAP + block.get("text", "")}
            return [{"type": "content_block_delta", "index": self._shown - 1, "delta": delta}]
        self._places[event["index"]], self._shown = self._shown, self._shown + 1
        return [*stopping, *self._moved(event)]

    def _moved(self, event: Json) -> list[Json]:
        return [{**event, "index": self._places[event["index"]]}] if event["index"] in self._places else []

    def _is_hidden(self, block: Json) -> bool:
        return block.get("type") == "tool_use" and block.get("name") in self.hidden

    def streamed(self) -> Json | None:
        stop, self._stop = self._stop, {}
        if not stop:
            return None
        # Later figures are cumulative and replace earlier ones; a missing or zero one replaces nothing.
        usage = folded([self._message.get("usage") or {}, stop.get("usage") or {}])
        return {**self._message, **stop["delta"], "content": list(map(_block, self._pieces.values())), "usage": usage}

    def closing(self) -> list[Json]:
        whole = self.joined()
        return self._open_text + [
            {**event, "delta": {**event["delta"], "stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
            if event["type"] == "message_delta"
            else event
            for event in self._closing
        ]

    def messages(self, reply: Json) -> list[Json]:
        # The API refuses empty text, even its own.
        blocks = [block for block in listed(reply, "content") if block.get("type") != "text" or block["text"].strip()]
        return [{"role": "assistant", "content": list(map(without_noise, blocks))}] if blocks else []

    def together(self, answers: list[Json]) -> list[Json]:
        return [folded(answers)] if answers else []

    def joined(self) -> Json:
        content: list[Json] = []
        for reply in self.replies:
            blocks = [block for block in listed(reply, "content") if not self._is_hidden(block)]
            if content and blocks and content[-1].get("type") == blocks[0].get("type") == "text":
                content[-1] = folded([content[-1], {"text": GAP}, blocks.pop(0)])
            content += blocks
        last = self.replies[-1]
        is_over = last.get("stop_reason") == "tool_use" and all(block.get("type") != "tool_use" for block in content)
        stop = "end_turn" if is_over else last.get("stop_reason")
        return {**last, "content": content, "stop_reason": stop, "usage": self.usage()}

    def usage(self) -> Any:
        """As after a server's own tools: the sum, and each turn apart, since the last has the size of the context."""
        each = [reply["usage"] for reply in self.replies if reply.get("usage")]
        turns = [turn for usage in each for turn in listed(usage, "iterations") or [{**usage, "type": "message"}]]
        return {**super().usage(), "iterations": turns} if len(each) > 1 and self.sums_usage else super().usage()


def _piece(delta: Json) -> Json:
    if citation := field(delta, "citation"):
        return {"citations": [citation]}
    return {key: value for key, value in delta.items() if key != "type"}


def _block(pieces: list[Json]) -> Json:
    block = folded(pieces)
    with suppress(ValueError, RecursionError):  # There were no arguments, or the output limit cut them.
        block["input"] = json.loads(block.pop("partial_json", ""))
    return block
