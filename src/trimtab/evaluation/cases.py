"""Cases: recorded conversations, with what their calls must be able to see."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from trimtab.errors import InputError
from trimtab.intake.files import NoConversationError, files_in, read_requests, write_text
from trimtab.jsonio import plain
from trimtab.messages import Json, Message
from trimtab.wire import detect, wire_named
from trimtab.wire.base import Wire

_TYPO_SIMILARITY = 0.86
"""High enough that no real field of a request, such as `max_tokens`, is taken for a mistyped label."""
_YEAR_10000 = 253_402_300_800
"""A later time is in milliseconds by mistake."""


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Texts = Annotated[tuple[Text, ...], _ONE_OR_MANY]


class _Labels(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Need(_Labels):
    text: Text
    subject: str = ""
    """The text counts only near this, as a phone number does near its owner's name."""


class Probe(_Labels):
    """A closing question. Each is asked by itself, after the whole conversation."""

    ask: Text
    needs: Annotated[
        tuple[Annotated[Need, BeforeValidator(lambda need: {"text": need} if isinstance(need, str) else need)], ...],
        _ONE_OR_MANY,
    ] = ()
    answer: Text | None = None
    """Text that a right reply contains."""


class Recorded(_Labels):
    """A call as a log has it, in the provider's tokens."""

    length: Annotated[int, Field(ge=1)]
    """How many of the case's messages it held."""
    id: str | None = None
    time: Annotated[float, Field(ge=0, lt=_YEAR_10000)] | None = None
    model: str = ""
    tokens: int = 0
    """All of its input, or 0 where that was not logged. `cached` and `written` are parts of it."""
    cached: int = 0
    written: int = 0
    written_for_an_hour: int = 0


class Labels(_Labels):
    """The fields of a case besides those of its request body."""

    id: str = ""
    wire: str | None = None
    budget: Annotated[int, Field(ge=1)] | None = None
    """The tokens of input that a call may take."""
    kinds: Texts = ()
    rules: Texts | None = None
    """The user's standing instructions, where they are known."""
    probes: tuple[Probe, ...] = ()
    must_see: Texts = ()
    must_not_see: Texts = ()
    """These two make a regression case. They are checked on the conversation's last call."""
    scored_from: Annotated[int, Field(ge=0)] = 0
    """Calls with fewer messages than this are made, but not measured."""
    recorded: tuple[Recorded, ...] = ()


class ModelCall(NamedTuple):
    body: Json
    """The request with the whole history up to here."""
    length: int
    """How many of the case's messages it holds."""
    probe: Probe | None = None
    time: float | None = None


@dataclass(frozen=True)
class Case:
    body: Json
    """A request body that holds the whole conversation."""
    labels: Labels

    @classmethod
    def of(cls, source: Mapping[str, Any] | list[Any], **labels: Any) -> Self:
        """From a list of messages or a request body. Labels may be fields of the body, or keywords."""
        data = plain({detect(source).history_key: source} if isinstance(source, list) else source)
        # Some data sets list what each call needed, under `needs`. That is worked out from the transcript here.
        body = {key: value for key, value in data.items() if key not in Labels.model_fields and key != "needs"}
        given = {key: value for key, value in (data | labels).items() if value is not None}
        try:
            case = cls(body, Labels.model_validate(given))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:3])
            raise InputError("; ".join(problems)) from None
        # A mistyped label would pass as a field of the request, and its check would silently never run.
        for key in body:
            if close := get_close_matches(key.lower(), Labels.model_fields, n=1, cutoff=_TYPO_SIMILARITY):
                raise InputError(f"it has the field {key!r}; did you mean {close[0]}")
        if case.wire.parse(body).remote:
            raise InputError("part of its history lives with the provider")
        if not case.cuts:
            raise NoConversationError("it has no message for a model to answer")
        return case

    @property
    def id(self) -> str:
        return self.labels.id

    @cached_property
    def wire(self) -> Wire:
        return wire_named(self.labels.wire) if self.labels.wire else detect(self.body)

    @cached_property
    def messages(self) -> list[Json]:
        return self.wire.messages_of(self.body)

    @cached_property
    def said(self) -> list[Message]:
        """The neutral reading of each message."""
        read = []
        for at, raw in enumerate(self.messages, 1):
            try:
                if not isinstance(raw, dict):
                    raise InputError(f"it is {type(raw).__name__}, not an object")
                read.append(self.wire.read(raw))
            except InputError as error:
                raise InputError(f"message {at}: {error}") from None
        return read

    @cached_property
    def cuts(self) -> list[int]:
        """The length of the history at each call: before each reply, and at the end unless that is a reply."""
        roles = [message.role for message in self.said]
        first = next((at for at, role in enumerate(roles) if role in ("user", "tool")), len(roles))
        roles.append("assistant")
        # Replies that a client's compaction carried over were made in an earlier conversation.
        first = max(first, min((call.length for call in self.labels.recorded), default=0) - 1)
        return [at for at in range(first + 1, len(roles)) if roles[at] == "assistant" != roles[at - 1]]

    def calls(self) -> Iterator[ModelCall]:
        """The recorded calls in order, and then the closing questions."""
        times = {call.length: call.time for call in self.labels.recorded}
        for length in self.cuts:
            yield ModelCall(self.wire.build(self.body, self.messages[:length]), length, time=times.get(length))
        for probe in self.labels.probes:
            asked = [*self.messages, self.wire.user_message(probe.ask)]
            yield ModelCall(self.wire.build(self.body, asked), len(self.messages), probe)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as one JSON object, which `read_cases` reads back."""
        labels = self.labels.model_dump(mode="json", exclude_defaults=True) | {"wire": self.wire.name}
        write_text(path, json.dumps(labels | self.body, ensure_ascii=False, indent=1) + "\n")


CaseSource = Case | str | os.PathLike[str]


def read_cases(*sources: CaseSource) -> list[Case]:
    """The cases in these files and folders. In a log of requests, one that the next extends is not a case."""
    return [case for source in sources for case in ([source] if isinstance(source, Case) else _read(Path(source)))]


def _read(path: Path) -> list[Case]:
    if not (folder := path.expanduser()).is_dir():
        return _read_file(path, path.name)
    cases = []
    for file in files_in(folder):
        # Clients keep indexes and settings among their logs.
        with suppress(NoConversationError):
            cases += _read_file(file, file.relative_to(folder).as_posix())
    if not cases:
        raise InputError(f"The folder {path} holds no transcript in a .json or .jsonl file.")
    return cases


def _read_file(path: Path, file_name: str) -> list[Case]:
    bodies = read_requests(path)
    cases = []
    for number, (body, following) in enumerate(zip(bodies, [*bodies[1:], {}], strict=True), 1):
        if _is_extended_by(body, following):
            continue
        name = file_name if len(bodies) == 1 else f"{file_name}:{number}"
        try:
            cases.append(Case.of(body, id=name if body.get("id") in (None, "") else body["id"]))
        except InputError as error:
            # A sub-agent may have been stopped before its first call.
            if not (isinstance(error, NoConversationError) and "recorded" in body and len(bodies) > 1):
                raise type(error)(f"Cannot use the case {name}: {error}.") from None
    return cases


def _is_extended_by(body: Json, following: Json) -> bool:
    if not (Labels.model_fields.keys() - {"wire"}).isdisjoint(body):
        return False
    short, long = (each.get("messages") or each.get("input") for each in (body, following))
    return isinstance(short, list) and isinstance(long, list) and len(short) < len(long) and long[: len(short)] == short
