"""The history that the server keeps for a chat client. It is all in the store, so any worker can serve it."""

from dataclasses import dataclass

from trimtab.context import Context
from trimtab.engine.conversation import Conversation
from trimtab.engine.logged_call import LoggedCall
from trimtab.messages import Json
from trimtab.server.responses import HttpError


@dataclass(frozen=True, slots=True)
class Dialogue:
    """A chat's messages: the logged history of its last answered call, and that answer from its state."""

    conversation: Conversation
    call: int
    messages: list[Json]
    system: str | None
    model: str | None

    @classmethod
    def load(cls, context: Context, conversation: Conversation) -> "Dialogue":
        row = context.log.conversation(conversation.id)
        if row is None or not (head := row.state.get("chat")):
            return cls(conversation, 0, [], None, None)
        answered = LoggedCall(context.log, row, head["call"])
        messages = [*answered.history(), {"role": "assistant", "content": head["reply"]}]
        later = context.log.manifests(row.id, range(answered.number + 1, row.calls + 1))
        # `trimtab rollback` logs an unsent call with an earlier history. That goes on from its reply, if it had one.
        if unsent := [number for number, manifest in later.items() if manifest.unsent]:
            earlier = LoggedCall(context.log, row, max(unsent)).history()
            messages = messages[: len(earlier) + 1] if messages[: len(earlier)] == earlier else earlier[:-1]
        return cls(conversation, answered.number, messages, head["system"], head["model"])

    def extend(self, call: int, reply: str, system: str | None, model: str | None) -> None:
        """Make this call and its reply the next turn, unless another turn got there first."""
        reply, system = self.conversation.redacted(reply), system and self.conversation.redacted(system)

        def change(head: Json) -> Json:
            if head.get("call", 0) != self.call:
                raise HttpError(409, "Another message to this session was answered first. Send this one again.")
            return {"call": call, "reply": reply, "system": system, "model": model}

        self.conversation.update_own_state("chat", change)
