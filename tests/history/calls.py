"""An archive of nothing but tool calls."""

import json

from trimtab import Policy
from trimtab.history.archive import Archive
from trimtab.history.transcript import Arrival, Transcript
from trimtab.messages import Call, Message, Result


class Calls:
    def __init__(self, **policy):
        self.archive = Archive(Transcript(Policy(**policy), itemised=False))
        self._add(Message("user", "Begin."))

    def _add(self, message):
        self.archive.transcript.append(Arrival({}, "", "", message), "0" * 32, 0.0)

    def call(self, name, arguments, result="", flagged=False):
        """Returns the result's source."""
        arguments, result = (
            v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in (arguments, result)
        )
        self._add(Message("assistant", calls=(Call("1", name, arguments),)))
        self._add(Message("tool", results=(Result("1", result, flagged),)))
        return self.archive.transcript[-1].results[0]

    def shell(self, command, result=""):
        return self.call("bash", {"command": command}, result)

    def current_text(self, source):
        return "".join(source.text[start:end] for start, end in self.archive.freshness.holding_lines(source))

    def lines(self, name):
        (file,) = (file for file in self.archive.files if file.name == name and not file.deleted)
        return [(line.number, line.text) for line in file.lines()]
