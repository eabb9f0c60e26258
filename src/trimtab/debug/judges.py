"""Ways to tell whether a request still shows a misbehaviour."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.errors import ConfigError
from trimtab.evaluation.runner import REPLY_TOKENS, TIMEOUT_SECONDS
from trimtab.jsonio import compact, mend
from trimtab.llm.endpoint import Endpoint
from trimtab.messages import Json
from trimtab.wire import wire_named
from trimtab.wire.outcome import read_outcome


@dataclass(frozen=True)
class CommandJudge:
    """Runs a program, without a shell, with the request on its standard input.

    As with grep, the status 0 means that the misbehaviour is there, 1 that it is not, and any other that it failed.
    """

    command: Sequence[str]
    timeout: float = TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command:
            raise ConfigError('A judge\'s command is a list of arguments, such as ["python", "judge.py"].')

    def __call__(self, request: Json) -> bool:
        data, name = mend(compact(request)).encode() + b"\n", self.command[0]
        try:
            done = subprocess.run(self.command, input=data, capture_output=True, timeout=self.timeout, check=False)
        except subprocess.TimeoutExpired:
            raise ConfigError(f"The judge {name} did not finish within {self.timeout:g} s.") from None
        except OSError as error:
            raise ConfigError(f"Cannot run the judge {name}: {error.strerror}.") from None
        # Python exits with 1 when it crashes, which would pass for good behaviour.
        if done.returncode not in (0, 1) or (done.returncode and b"Traceback (most recent call last)" in done.stderr):
            said = done.stderr.decode(errors="replace").strip()[-500:]
            raise ConfigError(f"The judge {name} failed with the status {done.returncode}. {said}".strip())
        return done.returncode == 0


class ModelJudge:
    """Sends the request to a model, up to `repeat` times. It misbehaves if any reply matches the pattern.

    A reply is read as its text and then each tool call as `name(arguments)`. No tool is run.
    """

    def __init__(self, endpoint: Endpoint, pattern: str, *, repeat: int = 1, wire: str = "chat") -> None:
        try:
            self._pattern = re.compile(pattern)
        except re.error as error:
            raise ConfigError(f"The pattern {pattern!r} is not a regular expression: {error}.") from None
        self._endpoint, self._repeat, self._wire = endpoint, repeat, wire_named(wire)

    def __call__(self, request: Json) -> bool:
        return any(self._pattern.search(self.reply(request)) for _ in range(self._repeat))

    def reply(self, request: Json) -> str:
        if (spoken := self._endpoint.wire_for(self._wire.name)).needs_max_tokens:
            request = {spoken.max_tokens_keys[0]: REPLY_TOKENS, **request}
        return read_outcome(self._endpoint.ask(request, self._wire.name, TIMEOUT_SECONDS)).reply
