"""One user's sessions, on a clock that the test moves."""

from datetime import UTC, datetime

from tests.histories import text_of
from trimtab import Context

DAY = 86_400
MONDAY = datetime(2026, 3, 2, 9, tzinfo=UTC).timestamp()


def turns(*texts):
    return [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]


class Talk:
    def __init__(self, store=None, window=16_000, **settings):
        self.now, self.sessions = MONDAY, 0
        self.context = Context(window, store=store, user="ada", clock=lambda: self.now, **settings)
        self.memory = self.context.memory()

    def say(self, *texts, **owner):
        """What the model is sent, a minute later, and in a new session unless one is named."""
        self.now, self.sessions = self.now + 60, self.sessions + 1
        owner.setdefault("session", f"s{self.sessions}")
        self.fitted = self.context.fit(turns(*texts), **owner)
        return text_of(self.fitted.messages)

    def facts(self, history=False):
        return [record.text for record in self.memory.list(history) if record.kind == "fact"]
