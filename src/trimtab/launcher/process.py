"""Running the agent as if it had been started by itself."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_KILLED = 128


def run_to_its_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """It shares our terminal and gets our signals. Returns its exit status as a shell would."""
    with subprocess.Popen(command, env=environment) as child:

        def pass_on(number: int, frame: object) -> None:
            # The terminal has signalled the child already, and a second Ctrl-C would make it quit.
            if not (signal.Signals(number).name in _FROM_THE_KEYBOARD and _has_the_terminal()):
                child.send_signal(number)

        numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
        before = {number: signal.signal(number, pass_on) for number in numbers}
        status = child.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    return status if status >= 0 else _KILLED - status


def _has_the_terminal() -> bool:
    if os.name == "nt":
        return True
    for stream in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
