"""Which conversation a tool call comes from.

MCP does not say, and the most recent one may be another window's or another person's. But the proxy has logged the
reply in which the model made the call. So the caller is the one conversation whose latest reply holds this very call.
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
            waiting = [row for row in self._recent() if self._waits_on(row, tool, arguments)]
            if len(waiting) > 1:
                raise AmbiguousConversationError(
                    f"{len(waiting)} conversations have just made this same call, so none was used. "
                    "Word it differently and call again."
                )
            if waiting:
                return self.context.conversation_by_id(waiting[0].id)
            time.sleep(pause)
        raise NotFoundError(
            "No conversation in the store has just made this call. The agent's model calls must go through "
            "`trimtab serve` with the same --store, or `trimtab mcp` needs --session (for memory, --user)."
        )

    def require_own(self, conversation: Conversation) -> None:
        """Without a session, others may open with the same messages, and would inherit what is set now."""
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

    def _waits_on(self, row: ConversationRow, tool: str, arguments: Json) -> bool:
        outcome = self.context.log.outcomes(row.id, [row.calls]).get(row.calls)
        reply = outcome.reply if outcome else ""
        # Agents put the server's name before the tool's.
        for call in re.finditer(rf"(?m)^[\w.:-]{{0,100}}{tool}\(", reply):
            with suppress(ValueError, RecursionError):
                made = _DECODER.raw_decode(reply[call.end() :].lstrip())[0]
                if isinstance(made, dict) and all(made.get(key) == value for key, value in arguments.items()):
                    return True
        return False
