"""Hidden steps in LangChain. They travel in the metadata of the reply that they led to, so checkpoints keep them."""

from collections.abc import Iterable, Iterator
from functools import reduce

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, messages_from_dict, messages_to_dict
from langchain_core.messages.ai import add_usage

from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.engine.conversation import Fitted
from trimtab.integrations.bridge import Sent
from trimtab.integrations.langchain_messages import read, write
from trimtab.serving import MAX_STEPS, answer

_KEY = "trimtab_steps"
_CALL_LISTS = ("tool_calls", "invalid_tool_calls")


class Steps:
    """What the model has said and been told on the way to one reply."""

    def __init__(self) -> None:
        self.messages: list[BaseMessage] = []
        self._replies: list[AIMessage] = []

    def took(self, reply: AIMessage, fitted: Fitted) -> AIMessage | None:
        """Answer our calls. The result is the reply for the caller, or None if the model is to be called again."""
        calls = [call for name in _CALL_LISTS for call in getattr(reply, name)]
        ours = [call for call in calls if call["name"] in TOOL_NAMES]
        if not (ours or self.messages):
            return reply
        self._replies.append(reply)
        answers = [
            ToolMessage(answer(fitted, call["name"], call["args"], len(self._replies)), tool_call_id=call["id"])
            for call in ours
        ]
        if ours and len(ours) == len(calls) and len(self._replies) <= MAX_STEPS + 1:
            self.messages += [reply, *answers]
            return None
        kept = {"before": messages_to_dict(self.messages), "last": messages_to_dict([reply, *answers] if ours else [])}
        usages = [one.usage_metadata for one in self._replies if one.usage_metadata]
        changes = {
            "response_metadata": {**reply.response_metadata, _KEY: kept},
            "usage_metadata": reduce(add_usage, usages) if usages else None,
        }
        return (_without_our_calls(reply) if ours else reply).model_copy(update=changes)


def restored(messages: Iterable[BaseMessage]) -> Iterator[BaseMessage]:
    for message in messages:
        kept = message.response_metadata.get(_KEY)
        yield from messages_from_dict(kept["before"]) if kept else ()
        if not (kept and kept["last"]):
            yield message
            continue
        said, *answers = messages_from_dict(kept["last"])
        # The caller's own calls come from its copy, since a person may have edited them.
        calls = {
            name: [*(call for call in getattr(said, name) if call["name"] in TOOL_NAMES), *getattr(message, name)]
            for name in _CALL_LISTS
        }
        yield from (said.model_copy(update=calls), *answers)


def _without_our_calls(reply: AIMessage) -> AIMessage:
    items = read(reply).content
    assert isinstance(items, list)
    others = [item for item in items if item.block["type"] != "tool_use" or item.block["name"] not in TOOL_NAMES]
    shown = write(Sent(0, others), [reply])
    assert isinstance(shown, AIMessage)
    shown.additional_kwargs.pop("tool_calls", None)
    return shown
