"""Which conversation a tool call comes from.

MCP does not say, and the most recent one may be another window's or another person's. But the proxy has logged the
reply in which the model made the call. So the caller is the one conversation whose latest reply holds this very call.
Anyone could make the same call, so that settles which conversation it is only among those of one tenant and user.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from trimtab.context import Context
from trimtab.engine.conversation import Conversation
from trimtab.engine.logged_call import LoggedCall
from trimtab.errors import AmbiguousConversationError, NotFoundError
from trimtab.messages import Json
from trimtab.store.log import ConversationRow

# A call can wait this long for the user's approval.
_OLDEST_CALL_SECONDS = 3600
# Some agents start a tool while the reply is still streaming, and the proxy logs a reply when it ends.
_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.75, 1.5, 0)
# A call that has had no reply for this long was abandoned, or its reply is not being recorded.
_LONGEST_REPLY_SECONDS = 120
_LITERAL = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*+{quote}" for quote in "\"'`")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class Caller:
    context: Context
    session: str | None = None
    user: str | None = None
    tenant: str | None = None

    def find(self, tool: str, **arguments: Any) -> Conversation:
        """The session that was named, or else the conversation that is waiting on this call."""
        if self.session is not None:
            named = self.context.conversation(self.session, user=self.user, tenant=self.tenant)
            if self.context.log.conversation(named.id) is None:
                raise NotFoundError(f"The store has no session {self.session!r} under this --tenant and --user.")
            return named
        for pause in _PAUSES:
            recent = list(self._recent())
            self._require_one_owner(recent)
            replies = [(row, self._latest_reply(row)) for row in recent]
            waiting = [row for row, reply in replies if reply and _makes_call(reply, tool, arguments)]
            if len(waiting) > 1:
                raise AmbiguousConversationError(
                    f"{len(waiting)} conversations have just made this same call, so none was used. "
                    "Word it differently and call again."
                )
            # A reply that is still streaming may turn out to hold the same call.
            since = time.time() - _LONGEST_REPLY_SECONDS
            streaming = any(reply is None and row.calls and row.updated > since for row, reply in replies)
            if waiting and not (streaming and pause):
                return self.context.conversation_by_id(waiting[0].id)
            time.sleep(pause)
        raise NotFoundError(
            "No conversation in the store has just made this call. The agent's model calls must go through "
            "`trimtab serve` with the same --store, or `trimtab mcp` needs --session (for memory, --user)."
        )

    def require_own(self, conversation: Conversation) -> None:
        """Refuse a first step without a session: others may open with the same messages, and inherit a pin."""
        row = self.context.log.conversation(conversation.id)
        if row and not row.owner.session:
            call = LoggedCall(self.context.log, row, row.calls)
            if all(call.wire.read(raw).role in ("user", "system") for raw in call.history()):
                raise AmbiguousConversationError(
                    "This is the conversation's first step, which others may share. Call again in the next step."
                )

    def _recent(self) -> Iterator[ConversationRow]:
        since = time.time() - _OLDEST_CALL_SECONDS
        rows = takewhile(lambda row: row.updated > since, self.context.log.conversations(self.tenant))
        return (row for row in rows if self.user is None or row.owner.user in ("", self.user))

    def _require_one_owner(self, rows: list[ConversationRow]) -> None:
        if len({(row.owner.tenant, self.user or row.owner.user) for row in rows}) > 1:
            raise AmbiguousConversationError(
                "Several API keys or users are using this store, and MCP does not say whose call this is. "
                "Give `trimtab mcp` --key-env or --tenant, and --user where users share a key."
            )

    def _latest_reply(self, row: ConversationRow) -> str | None:
        outcome = self.context.log.outcomes(row.id, [row.calls]).get(row.calls)
        return outcome.reply if outcome else None


def _makes_call(reply: str, tool: str, arguments: Json) -> bool:
    """Agents put the server's name before the tool's, and some call it from a script, as a method."""
    for call in re.finditer(rf"(?m)^[\w.:-]{{0,100}}{tool}\(", reply):
        with suppress(ValueError, RecursionError):
            made = _DECODER.raw_decode(reply[call.end() :].lstrip())[0]
            if isinstance(made, dict) and all(made.get(key) == value for key, value in arguments.items()):
                return True
    scripted = re.finditer(rf"\.\w{{0,100}}{tool}\(\s*\{{((?:{_LITERAL}|[^}}])*+)", reply)
    return any(all(_passes(call[1], *argument) for argument in arguments.items()) for call in scripted)


def _passes(fields: str, name: str, value: str) -> bool:
    """Whether the inside of a JavaScript object gives this name this text."""
    literals = re.findall(rf"""\b{name}["']?\s*:\s*({_LITERAL})""", fields)
    spellings = {value, *(json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False))}
    return any(literal[1:-1] in spellings for literal in literals)
