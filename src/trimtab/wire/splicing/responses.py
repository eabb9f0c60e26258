"""OpenAI Responses replies made into one."""

from collections.abc import Collection
from itertools import count

from trimtab.messages import Json
from trimtab.wire.base import listed
from trimtab.wire.content import without_noise
from trimtab.wire.replies.responses import ResponsesReply
from trimtab.wire.splicing.base import Splice

_REASONING_CONTENT = {"encrypted_content", "content"}


class ResponsesSplice(Splice):
    previous_key = "previous_response_id"

    def __init__(self, request: Json, hidden: Collection[str]) -> None:
        super().__init__(request, hidden)
        self._numbers, self._shown = count(), count()
        self._places: dict[int, int | None] = {}
        """For each item of this reply, its index for the client, or None if it is hidden."""
        self._items: list[Json] = []
        self._last: Json = {}
        self._closing: Json = {}
        self._announced: Json = {}
        """The id with which the client's stream began. The SDK insists that it ends with the same."""

    @staticmethod
    def can_serve(request: Json) -> bool:
        return not request.get("background")

    def passed(self, event: Json) -> list[Json]:
        if event.get("type") in ("response.completed", "response.incomplete"):
            self._last = event
            return []
        if ResponsesReply.is_preamble(event):
            if self.replies:
                return []
            self._announced = {"id": event["response"]["id"]}
        if event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        if (at := event.get("output_index")) is not None:
            if at not in self._places:
                self._places[at] = None if self._is_hidden(event.get("item") or {}) else next(self._shown)
            return [] if self._places[at] is None else [self._numbered({**event, "output_index": self._places[at]})]
        if self._is_hidden(event.get("item") or {}):
            return []
        return [self._numbered({**event, "response": self._own(event["response"])} if "response" in event else event)]

    def _numbered(self, event: Json) -> Json:
        number = next(self._numbers)
        return {**event, "sequence_number": number} if "sequence_number" in event else event

    def _is_hidden(self, item: Json) -> bool:
        return item.get("type") == "function_call" and item.get("name") in self.hidden

    def _own(self, response: Json) -> Json:
        """A response repeats the request's tools, and here only the client's."""
        shown = {"output": [item for item in listed(response, "output") if not self._is_hidden(item)]}
        return (
            response
            | self._announced
            | shown
            | ({"tools": self.request.get("tools") or []} if "tools" in response else {})
        )

    def streamed(self) -> Json | None:
        if not self._last:
            return None
        # Some servers leave the last event's output empty.
        reply: Json = {**self._last["response"], "output": self._last["response"].get("output") or self._items}
        self._closing, self._last, self._items, self._places = self._last, {}, [], {}
        return reply

    def closing(self) -> list[Json]:
        return [self._numbered({**self._closing, "response": self.joined()})]

    def messages(self, reply: Json) -> list[Json]:
        items = [without_noise(self._sendable(item)) for item in listed(reply, "output")]
        if self.request.get("store") is False:
            # The provider has not kept them, so reasoning that brings only its id would be looked up in vain.
            items = [item for item in items if item.get("type") != "reasoning" or item.keys() & _REASONING_CONTENT]
        return items

    def joined(self) -> Json:
        output = [item for reply in self.replies for item in listed(reply, "output")]
        return self._own({**self.replies[-1], "output": output, "usage": self.usage()})

    def stored_ids(self) -> tuple[str, str] | None:
        last: str = self.replies[-1].get("id") or ""
        return (self._announced.get("id", last), last) if last and self.request.get("store") is not False else None

    def failure(self, error: Json) -> Json:
        # The API's own event has the fields at the top, but the SDK raises only for an `error` object.
        return {**error, "type": "error", "error": error, "sequence_number": next(self._numbers)}
