"""A scripted agent loop that checks every request it is given."""

import json
from itertools import count

import pytest

from tests.validators import check_chat

in_both_languages = pytest.mark.parametrize("zh", [False, True], ids=["en", "zh"])
with_and_without_session = pytest.mark.parametrize("session", ["s", None], ids=["session", "no-session"])

_PLACES = ["harbour", "orchard", "glacier", "museum", "canyon", "lighthouse", "vineyard", "monastery", "island"]
_PLACES_ZH = ["港口", "果园", "冰川", "博物馆", "峡谷", "灯塔", "葡萄园", "寺院", "海岛"]


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {}}}}


def text_of(fitted):
    """Everything that the model reads, calls included."""
    parts = []
    for message in fitted.messages:
        calls = (call["function"] for call in message.get("tool_calls", ()))
        parts += [message.get("content") or "", *(f"{call['name']}({call['arguments']})" for call in calls)]
    return "\n".join(parts)


class Dialogue:
    def __init__(self, context, session="s", *, zh=False, tools=None, system="You are a careful assistant.", **owner):
        self.context, self.zh, self.tools, self.owner = context, zh, tools, {"session": session, **owner}
        self.messages = [{"role": "system", "content": system}]
        self.decisions, self._ids = [], count()

    def fit(self, **options):
        self.fitted = self.context.fit(self.messages, self.tools, **self.owner, **options)
        check_chat(self.fitted.request)
        self.decisions += self.fitted.report.decisions
        return self.fitted

    def user(self, english, chinese=None, **options):
        self.messages.append({"role": "user", "content": chinese if self.zh and chinese else english})
        return self.fit(**options)

    def answer(self, english="Done.", chinese=None):
        self.messages.append({"role": "assistant", "content": chinese if self.zh and chinese else english})

    def call(self, name, arguments, result, thought=None, **options):
        return self.calls([(name, arguments, result)], thought, **options)

    def calls(self, made, thought=None, **options):
        ids = [f"call_{next(self._ids)}" for _ in made]
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, (name, arguments, _) in zip(ids, made, strict=True)
        ]
        self.messages.append({"role": "assistant", "content": thought, "tool_calls": calls})
        for id, (_, _, result) in zip(ids, made, strict=True):
            content = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
            self.messages.append({"role": "tool", "tool_call_id": id, "content": content})
        return self.fit(**options)

    def chat(self, turns):
        """Turns of about 100 tokens on nothing that matters. The last one is answered."""
        for _ in range(turns):
            at = next(self._ids) % len(_PLACES)
            place, place_zh = _PLACES[at], _PLACES_ZH[at]
            self.user(f"What is the {place} like in autumn?", f"秋天的{place_zh}是什么样的？")
            self.answer(
                f"The {place} is quiet and mild then. " + "Visitors walk slowly and the light is low. " * 8,
                f"那时的{place_zh}安静又温和。" + "游客慢慢地走，光线很低。" * 8,
            )

    def compact(self):
        self.fitted = self.conversation.compact()
        check_chat(self.fitted.request)
        self.decisions += self.fitted.report.decisions
        return self.fitted

    def decided(self, action):
        return [decision for decision in self.decisions if decision.action == action]

    @property
    def conversation(self):
        return self.fitted.conversation

    @property
    def text(self):
        return text_of(self.fitted)

    @property
    def called(self):
        return [call["function"]["name"] for message in self.fitted.messages for call in message.get("tool_calls", ())]
