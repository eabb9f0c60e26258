"""The neutral reading of a provider's request. Policy code sees nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from trimtab.values import value_class

Json: TypeAlias = dict[str, Any]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]


@value_class()
class Call:
    """A tool call that the client must answer."""

    id: str
    name: str
    arguments: str
    by_code: bool = False
    """The model's own program made it. That program parses the result, and the model never reads it."""
    is_async: bool = False
    """Its result may come any number of turns later."""
    signed: bool = False
    """It carries the signature for all the calls of its message."""


@value_class()
class Result:
    """The answer to a tool call."""

    call_id: str
    text: str
    failed: bool = False
    """The provider's own error flag, where it has one."""
    editable: bool = True
    """False for a result whose shape has no place for replacement text."""


@value_class()
class Message:
    """One message or item. Any that holds results has the role `tool`, even if it holds prose too."""

    role: Role
    text: str = ""
    """The prose: all text blocks, joined by newlines."""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    fixed: tuple[str, ...] = ()
    """Other text that the model reads and that is never edited: names, reasoning, unknown blocks."""
    opaque_tokens: int = 0
    """An allowance for what cannot be tokenised: images, audio, files and encrypted content."""
    media_bytes: int = 0
    """The encoded size of images, audio and files, at least 1 for each; `Patch.media_marker` removes them."""
    images: int = 0
    has_large_image: bool = False
    """One of its images is over the size that Anthropic allows in a request with many."""
    bound_reasoning: bool = False
    """It holds reasoning whose signature covers everything before it."""
    glued: bool = False
    """It is invalid without the step before it."""
    anchored: bool = False
    """It must stay, unedited and ahead of anything we add: a provider's own compaction block."""
    defines: tuple[str, ...] = ()
    """The tools that it makes available, as a tool search's result does."""
    transient: bool = False
    """A system message that the provider stops showing once a user message follows it."""
    aside: bool = False
    """A change of settings, which may stand between a call and its result."""
    sender: str = ""
    """The other agent that wrote it."""
    brief: bool = False
    """Its sender started this agent, so it is the task. It may be encrypted, and then no note can quote it."""


@value_class()
class Patch:
    """Changes to one message. What is not named stays as the caller wrote it."""

    text: str | None = None
    """Replaces the prose."""
    results: Mapping[int, str | None] = field(default_factory=dict)
    """New text for results, by index; None removes the result."""
    dropped_calls: tuple[str, ...] = ()
    drop_reasoning: bool = False
    """Remove bound reasoning."""
    media_marker: str | None = None
    """Replaces each image, audio clip and file."""
    prefix: str = ""
    """Goes before the prose of a user message."""
    suffix: str = ""
    """Goes after the last thing in a user or tool message."""
    unread: bool = False
    """It precedes a provider's compaction block, so it is sent but not counted."""
    for_code: tuple[str, ...] = ()
    """The ids of calls whose results go to a program. These are neither edited nor counted."""
    references: Mapping[int, list[str]] = field(default_factory=dict)
    """For results by index, the deferred tools to load in place of their text."""


@value_class()
class Request:
    """A request body, taken apart. Every value is still the caller's own object."""

    body: Mapping[str, Any]
    history: list[Any]
    """The messages after the leading system prompt."""
    lead: list[Any]
    """The system and developer messages that open the message list."""
    tools: list[Any] | None
    max_tokens: int | None
    model: str | None
    remote: bool = False
    """Part of the history lives with the provider, so the request must pass through."""


@dataclass(frozen=True, slots=True)
class Overflow:
    """A provider's refusal of a request that was too big."""

    limit: int | None = None
    input_tokens: int | None = None
    of_bytes: bool = False
    """The body was too many bytes, not too many tokens."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What came back from a call."""

    input_tokens: int | None = None
    """The whole input, cached tokens included once."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    reply: str = ""
    """The reply's text, then each tool call as `name(arguments)`."""
    truncated: bool = False
    """The reply stopped at a length limit."""
    overflow: Overflow | None = None
    error: str | None = None
    """The status and type of a failure; never its text, which may quote a credential."""
    latency_ms: float | None = None
    has_calls: bool = field(default=False, compare=False)
