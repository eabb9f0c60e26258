"""Every error that Trimtab raises on purpose."""

import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

TOOL_SCHEMAS = "tool schemas"
"""The name of that part in a `BudgetError`."""


class TrimtabError(Exception):
    """The root of all Trimtab errors."""


class InputError(TrimtabError, ValueError):
    """A message, file or argument is malformed or past a stated limit."""


class ConfigError(TrimtabError, ValueError):
    """A setting or policy is wrong."""


class UnknownModelError(ConfigError):
    """The window of a model is not known."""


class BudgetError(TrimtabError):
    """The part of a request that may not be cut is too big by itself."""

    def __init__(self, limit: int, parts: Mapping[str, int], what: str = "the input limit") -> None:
        self.limit, self.parts, self.what = limit, dict(parts), what
        sizes = ", ".join(f"{name} {size:,}" for name, size in parts.items() if size)
        advice = "Shorten one of these, or allow more room."
        if parts.get(TOOL_SCHEMAS, 0) > min(limit, sum(parts.values())) / 2:
            advice += " With tools_on_demand = true in the policy, only the tools that a request needs are declared."
        super().__init__(
            f"What cannot be cut takes {sum(parts.values()):,} tokens, but {what} is {limit:,}: {sizes}. {advice}"
        )

    def __reduce__(self) -> tuple[type["BudgetError"], tuple[int, dict[str, int], str]]:
        return BudgetError, (self.limit, self.parts, self.what)


class NotFoundError(TrimtabError, LookupError):
    """No such conversation, call, handle, pin or memory."""


class AmbiguousConversationError(TrimtabError):
    """Without a session, this history may belong to more than one conversation."""


class StoreError(TrimtabError):
    """The database failed or cannot be opened."""


class ModelError(TrimtabError):
    """A call to a configured model failed, or its reply is unusable."""


class MissingExtraError(TrimtabError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into an error that names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. To add the extra trimtab[{extra}], run: {_install_command(extra)}"
        ) from error


def _install_command(extra: str) -> str:
    """It names the extra's own packages, since the name "trimtab" in a registry may be someone else's."""
    from importlib.metadata import distributions

    marker = re.compile(rf"(?:;| and) extra == ['\"]{extra}['\"]$")
    listed = (line for found in distributions(name="trimtab") for line in found.requires or ())
    wanted = dict.fromkeys(marker.sub("", line) for line in listed if marker.search(line)) or [f".[{extra}]"]
    return " ".join([shlex.quote(sys.executable), "-m pip install", *(f'"{line}"' for line in wanted)])
