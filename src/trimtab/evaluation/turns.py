"""Writing made-up turns in any wire format."""

from typing import Any

from trimtab.jsonio import as_text, compact
from trimtab.messages import Call, Json
from trimtab.wire.base import Wire


class Writer:
    def __init__(self, wire: Wire, prefix: str) -> None:
        self._wire, self._prefix, self._calls = wire, prefix, 0

    def turn(self, asked: str, *steps: tuple[str, Json, Any], answer: str) -> list[Json]:
        """The user's message, each tool call with its result, and the assistant's answer."""
        messages = [self._wire.user_message(asked)]
        for name, arguments, result in steps:
            self._calls += 1
            call = Call(f"{self._prefix}_{self._calls}", name, compact(arguments))
            asking = self._wire.asking(call)
            messages += [asking, *self._wire.answers([call], [asking], as_text(result))]
        return [*messages, self._wire.assistant_message(answer)]
