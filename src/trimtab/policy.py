"""Every setting that decides what a call sees."""

import os
import tomllib
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from trimtab.errors import ConfigError


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it takes a whole number, not true or false")
    return value


Count = Annotated[int, Field(ge=1), BeforeValidator(_not_a_switch)]
CountOrZero = Annotated[int, Field(ge=0), BeforeValidator(_not_a_switch)]
Seconds = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]


def _valid_jmespath(expression: str) -> str:
    import jmespath

    jmespath.compile(expression)
    return expression


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ConfigError("Bad policy: " + "; ".join(_problems(error, ()))) from error


class Caps(_Settings):
    """Hard limits in tokens. A zone without one borrows whatever room is free."""

    system: Count | None = None
    state: Count | None = None
    data: Count | None = None
    history: Count | None = None


class ToolPolicy(_Settings):
    """How the results of one tool live."""

    reduce: bool = True
    """False: never shortened or reformatted while in view."""
    fields: Annotated[str, AfterValidator(_valid_jmespath)] | None = None
    """A JMESPath expression that picks what to show of a JSON result."""
    expires_after: Count | None = None
    """Steps until a result that is not in use shrinks to one line."""
    read_only: bool = False
    """A newer result replaces an older one with the same arguments."""
    keys: tuple[str, ...] = ()
    """The arguments that say what was read or changed; by default all of them."""
    invalidates: tuple[str, ...] = ()
    """Tools whose earlier results go stale when this one succeeds."""
    fails_when: Annotated[str, AfterValidator(_valid_jmespath)] | None = None
    """A JMESPath expression that is true of a JSON result that reports a failure."""
    fails_with: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """Words that occur in a result only when it reports a failure."""
    always_declared: bool = False
    """Neither skills nor `tools_on_demand` hide it."""
    confidence: str | None = None
    """A label shown with each result, such as "unverified"."""


class Lifetimes(_Settings):
    recent_turns: Count = 4
    """Turns that stay raw through a compaction, where they fit."""
    tool_result_steps: Count = 8
    """Steps until a result that is not in use expires, at the next compaction."""
    fold_errors: bool = True
    keep_files: bool = False
    """Keep the files in use whole through a compaction, and not only those that had to be read again."""
    hide_unrelated: bool = False
    """Compact as soon as a new task starts, instead of demoting the old one at the next compaction."""


class Summaries(_Settings):
    every_turns: Count | None = None
    """Also compact after this many user turns."""
    deadline: Seconds = 20
    min_interval: Seconds = 60
    reduce_tool_output: bool = False
    """Have the summariser describe each result that is too big to show."""
    extract_facts: bool = False
    """Have the summariser find facts in the user's words, beside the built-in patterns."""


class Retrieval(_Settings):
    chunks: CountOrZero = 4
    """Chunks fetched from the built-in knowledge base for each user turn."""
    memories: CountOrZero = 6
    """Facts and episodes fetched for each user turn, where a user is given."""


class Skill(_Settings):
    """A prompt, tools and knowledge that load only when the user's intent matches."""

    prompt: str = ""
    tools: tuple[str, ...] = ()
    knowledge: tuple[str, ...] = ()
    """Knowledge-base collections."""
    keywords: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    default: bool = False


class Scope(_Settings):
    """The slices that a tool or sub-agent may see."""

    include: tuple[
        Literal["system", "pins", "goal", "rules", "request", "progress", "summaries", "documents"], ...
    ] = ()
    tools: tuple[str, ...] = ()
    """Tools whose current results it sees."""
    turns: CountOrZero = 0
    """Recent turns of dialogue that it sees."""


class Prices(_Settings):
    """Multiples of the price of ordinary input."""

    cache_read: Fraction = 0.1
    cache_write: Annotated[float, Field(ge=1)] = 1.25

    def cost(self, tokens: float, cached: float) -> float:
        """Of a request whose new tokens are written to the cache, in tokens at the price of ordinary input."""
        return cached * self.cache_read + (tokens - cached) * self.cache_write

    def summary_cost(self, tokens: int, cached: int) -> float:
        """A request for a summary writes nothing to the cache."""
        return tokens - cached * (1 - self.cache_read)


class Policy(_Settings):
    """The whole life cycle. `Policy.load` reads a preset's name, a TOML file or a dict."""

    name: str = "default"
    temperature: float | None = None
    """A suggestion for the caller. Trimtab never sets it on a request."""
    capture_rules: bool = True
    auto_recall: bool = True
    dense_json: bool = True
    tools_on_demand: bool = False
    """Declare only the tools that are needed, and one with which the model finds the rest."""
    deferred_loading: bool = True
    """Load what the model finds in the provider's own way, where it has one, which keeps the cache."""
    keep_after_compaction: Annotated[float, Field(ge=0.2, le=0.8)] = 0.6
    """The share of the free room that a compaction leaves filled."""
    keep_at_most: Count | None = None
    """Caps that share, in tokens. In a large window, the rest of it is seldom needed and is paid for on every call."""
    max_request_bytes: Count = 30_000_000
    caps: Caps = Field(default_factory=Caps)
    lifetimes: Lifetimes = Field(default_factory=Lifetimes)
    summaries: Summaries = Field(default_factory=Summaries)
    retrieval: Retrieval = Field(default_factory=Retrieval)
    prices: Prices = Field(default_factory=Prices)
    tools: dict[str, ToolPolicy] = Field(default_factory=dict)
    skills: dict[str, Skill] = Field(default_factory=dict)
    scopes: dict[str, Scope] = Field(default_factory=dict)

    def __init__(self, /, **settings: Any) -> None:
        preset = settings.pop("preset", "default")
        if not isinstance(preset, str) or preset not in PRESETS:
            raise ConfigError(f"Unknown preset {preset!r}. Use one of: {', '.join(PRESETS)}.")
        super().__init__(**_merged({"name": preset, **PRESETS[preset]}, settings))

    @classmethod
    def load(cls, source: "PolicySource") -> Self:
        if isinstance(source, cls):
            return source
        if source is None or isinstance(source, dict):
            return cls(**source or {})
        if not isinstance(source, str | os.PathLike):
            raise ConfigError(f"A policy is a preset's name, a TOML file, a dict or a Policy, not {source!r}.")
        if source in PRESETS:
            return cls(preset=source)
        path = Path(source).expanduser()
        try:
            return cls(**{"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8-sig"))})
        except FileNotFoundError:
            raise ConfigError(f"{source} is neither a file nor a preset ({', '.join(PRESETS)}).") from None
        except (OSError, ValueError, RecursionError) as error:
            raise ConfigError(f"Cannot use the policy in {source}: {error}") from None

    def tool(self, name: str) -> ToolPolicy:
        """The settings under a tool's own name, or else under the longest glob that matches it."""
        if name in self.tools or not self.tools:
            return self.tools.get(name, UNDECLARED)
        globs = [glob for glob in self.tools if fnmatchcase(name, glob)]
        return self.tools[max(globs, key=len)] if globs else UNDECLARED

    def unmatched(self, tools: Collection[str]) -> list[str]:
        """The tool names and globs in this policy that match none of these tools."""
        named = [*self.tools, *(name for tool in self.tools.values() for name in tool.invalidates)]
        named += [name for skill in self.skills.values() for name in skill.tools]
        named += [name for scope in self.scopes.values() for name in scope.tools]
        return [name for name in dict.fromkeys(named) if not any(names_tool([name], tool) for tool in tools)]


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name or "[" in name


def names_tool(patterns: Iterable[str], tool: str) -> bool:
    """Whether any of these names or globs is this tool's."""
    return any(pattern == tool or fnmatchcase(tool, pattern) for pattern in patterns)


PolicySource = Policy | str | os.PathLike[str] | dict[str, Any] | None
UNDECLARED = ToolPolicy()

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "chat": {
        "temperature": 0.7,
        "keep_after_compaction": 0.35,
        "keep_at_most": 12_000,
        "lifetimes": {"recent_turns": 6, "tool_result_steps": 4},
    },
    "coding": {
        "temperature": 0.2,
        "dense_json": False,
        "keep_after_compaction": 0.55,
        "keep_at_most": 32_000,
        "lifetimes": {"tool_result_steps": 6, "keep_files": True},
    },
    "rag": {"temperature": 0.1, "lifetimes": {"tool_result_steps": 4}, "retrieval": {"chunks": 8}},
    "analysis": {
        "temperature": 0.3,
        "keep_after_compaction": 0.4,
        "keep_at_most": 16_000,
        "lifetimes": {"tool_result_steps": 4},
    },
    "audit": {
        "temperature": 0.0,
        "dense_json": False,
        "lifetimes": {"fold_errors": False, "recent_turns": 8, "tool_result_steps": 1000},
    },
    "local": {
        "temperature": 0.2,
        "keep_after_compaction": 0.4,
        "lifetimes": {"recent_turns": 2, "tool_result_steps": 5, "keep_files": True},
        "retrieval": {"chunks": 2, "memories": 3},
    },
}


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: _merged(base[key], value if isinstance(value, dict) else value.model_dump(exclude_unset=True))
        for key, value in changes.items()
        if isinstance(value, dict | _Settings) and isinstance(base.get(key), dict)
    }
    return {**base, **changes, **nested}


def _problems(error: ValidationError, table: tuple[int | str, ...]) -> Iterator[str]:
    for found in error.errors():
        path = (*table, *found["loc"])
        place, nested = ".".join(map(str, path)), getattr(found.get("ctx", {}).get("error"), "__cause__", None)
        if isinstance(nested, ValidationError):
            yield from _problems(nested, path)
        elif found["type"] == "extra_forbidden":
            yield f"unknown key {place}{_hint(str(path[-1]))}"
        else:
            yield f"{place}: {found['msg'].replace('a valid tuple', 'a list')}"


def _hint(key: str) -> str:
    known = sorted({name for model in _Settings.__subclasses__() for name in model.model_fields})
    if key in known:
        return " (it belongs in another table)"
    return "".join(f" (did you mean {close}?)" for close in get_close_matches(key, known, n=1))
