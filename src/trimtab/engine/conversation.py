"""One conversation between calls, and the result of a call, which leads to it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from trimtab.engine import agent_tools, lookup
from trimtab.engine.branch import Branch
from trimtab.engine.call import CallSpec
from trimtab.engine.call_io import CallIO
from trimtab.engine.fitted_request import FittedRequest
from trimtab.engine.fitter import ATTEMPTS, back_off
from trimtab.engine.lookup import Page, Recalled
from trimtab.engine.reference import Reference
from trimtab.engine.scoping import Scoped, hand_out
from trimtab.errors import InputError, NotFoundError
from trimtab.history.transcript import Transcript
from trimtab.jsonio import mend, plain
from trimtab.memory.long_term import Memory
from trimtab.memory.records import RECORD_ID
from trimtab.messages import Json
from trimtab.routing import finder
from trimtab.store.erasure import erase_conversation
from trimtab.store.log import ConflictError
from trimtab.text.redaction import safe_text
from trimtab.window.offers import progress
from trimtab.window.offers.documents import DOCUMENT_HANDLE, handles_of

T = TypeVar("T")

MAX_PIN_CHARS, MAX_PINS = 100_000, 1000
"""Pins are stored as one value and read by every call."""
_PAGE_SHARE, _LONGEST_PAGE = 0.15, 4000
"""A page comes back as a tool result, which must be small enough to be shown without being reduced."""
_BRANCHES_SEARCHED = 16
"""Each is read from the log, and a handle that an agent made up is looked for in all of them."""


@dataclass(frozen=True, slots=True)
class Task:
    goal: str
    done: tuple[str, ...] = ()
    next: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Summary:
    """A stretch that has left the view. Its handle expands to the originals."""

    handle: str
    text: str
    topics: tuple[str, ...]
    start: float
    end: float
    level: int
    by_model: bool


class Fitted(FittedRequest):
    """A request that is ready to send."""

    @property
    def conversation(self) -> "Conversation":
        return Conversation(self._reference())


class Conversation:
    def __init__(self, reference: Reference) -> None:
        self._reference, self._config = reference, reference.fitter.config
        self.id = reference.id
        self.tenant, self.user, self.session = (name or None for name in reference.owner)

    @property
    def pins(self) -> list[str]:
        return [pin["text"] for pin in self._state().get("pins", ())]

    def pin(self, text: str) -> None:
        """Keep this text in every request, word for word, until it is unpinned."""
        self._reference.require_own("pin")
        pin = {"text": self._text(text, "A pin"), "length": self._length()}

        def change(state: Json) -> Json:
            pins = state.get("pins", [])
            if len(pins) >= MAX_PINS:
                raise InputError(f"A conversation holds up to {MAX_PINS:,} pins.")
            return state if any(old["text"] == pin["text"] for old in pins) else {**state, "pins": [*pins, pin]}

        self._reference.update(change)

    def unpin(self, text: str) -> None:
        self._reference.require_own("unpin")
        text = self._text(text, "A pin")
        if text not in self.pins:
            raise NotFoundError(f"Nothing is pinned with the text {text[:80]!r}.")
        self._reference.update(lambda state: {**state, "pins": [p for p in state.get("pins", ()) if p["text"] != text]})

    @property
    def task(self) -> Task:
        """The task as it was set, or else as the conversation shows it."""
        if stored := self._state().get("task"):
            return Task(stored["goal"], tuple(stored["done"]), tuple(stored["next"]))
        with self._reference.borrowed() as branch:
            return Task(*progress.task(branch.archive))

    def set_task(self, goal: str | None, *, done: Sequence[str] = (), next: Sequence[str] = ()) -> None:
        """Show this state from the next call on. None goes back to the state that is derived."""
        self._reference.require_own("set a task")
        if goal is None:
            self._reference.update(lambda state: {**state, "task": {}})
            return
        steps = {
            name: [self._text(step, "A step") for step in ([given] if isinstance(given, str) else given)]
            for name, given in (("done", done), ("next", next))
        }
        goal = self._text(goal, "A goal")
        text = "\n".join([goal, *(f"{name}: {'; '.join(listed)}" for name, listed in steps.items() if listed)])
        task = {"goal": goal, **steps, "text": text, "length": self._length()}
        self._reference.update(lambda state: {**state, "task": task})

    @property
    def summaries(self) -> list[Summary]:
        with self._reference.borrowed() as branch:
            said = branch.transcript
            return [
                Summary(
                    said.range_handle(s.first, s.last),
                    " ".join(s.lines),
                    s.topics,
                    said[s.first].time,
                    said[s.last].time,
                    s.level,
                    s.by_model,
                )
                for s in branch.view.memo.segments
            ]

    def recall(self, query: str, limit: int = 8) -> list[Recalled]:
        """Search everything that was said on this branch, in view or not, and in the user's other conversations."""
        if not isinstance(query, str) or type(limit) is not int or not 0 < limit <= 1000:
            raise InputError("A query is a string, and its limit a whole number from 1 to 1,000.")
        own = self._own_matches(query, limit)
        earlier = lookup.search_earlier(self._memory(), mend(query[:10_000]), self.id) if self.user else []
        # Each gets half of the places, and whatever the other leaves free.
        own = own[: limit - min(len(earlier), limit // 2)] if earlier and limit > 1 else own
        return own + earlier[: max(limit - len(own), 0)]

    def _own_matches(self, query: str, limit: int = 5) -> list[Recalled]:
        config, query = self._config, mend(query[:10_000])
        with self._reference.borrowed() as branch:
            return lookup.search(branch.archive, config.count, query, limit, agent_tools.TOOL_NAMES, config.meaning([]))

    def _memory(self) -> Memory:
        return self._config.memory(self.tenant or "", self.user or "")

    def expand(self, handle: str, offset: int = 0, *, max_tokens: int | None = None) -> Page:
        """A page of the exact original. By default a page is small enough to be shown whole."""
        handle = str(handle).strip()
        if max_tokens is None:
            row = self._reference.row()
            number = self._reference.latest(row)
            last = self._config.log.manifests(row.id, [number]).get(number)
            room = last.trigger - last.zones["system"] if last else 0
            max_tokens = max(
                min(int(min(room, self._config.policy.caps.data or room) * _PAGE_SHARE), _LONGEST_PAGE), 16
            )
        return lookup.page_of(self.original(handle), handle, offset, max_tokens, self._config.count)

    def original(self, handle: str) -> str:
        """All the text behind a handle."""
        if self.user and RECORD_ID.fullmatch(handle):
            return self._memory().get(handle).text
        if handle.startswith(DOCUMENT_HANDLE):
            for manifest in self._reference.call().manifests():
                for block in (block for entry in reversed(manifest.entries) for block in entry.blocks):
                    if (block.kind, block.state) == ("document", "current") and handle in handles_of(block):
                        return block.text
        return self._resolve(lambda transcript: lookup.text_of(transcript, handle))

    def message(self, handle: str) -> Json:
        """The whole message that a handle is part of, as received, images included."""
        copy: Json = plain(self._resolve(lambda transcript: transcript[transcript.source(handle).seq].arrival.raw))
        return copy

    def dispatch(self, name: str, arguments: Any) -> str:
        """Run a call to one of `recall_tools()` or `trimtab_find_tools`. The arguments are a dict or its JSON."""
        has_memory = bool(self.user and self._config.policy.retrieval.memories)
        return agent_tools.dispatch(name, arguments, self._own_matches, self.expand, self._find_tools, has_memory)

    def _find_tools(self, query: str) -> str:
        with self._reference.borrowed() as branch:
            envelope = branch.envelope or branch.logged_envelope or self._reference.call().envelope()
            deferred = bool(branch.routed and branch.routed.deferred)
            return finder.answer(envelope.tools.catalogue, query[:10_000], self._config.meaning([]), deferred)

    def compact(self, *, preview: bool = False) -> Fitted:
        """Compact now; the next call extends the result. A preview changes nothing and calls no model."""
        if not preview:
            self._reference.require_own("compact")
        fitter, now = self._reference.fitter, self._config.clock()
        io = CallIO(self._config, now, None)
        for attempt in range(ATTEMPTS):
            call = self._reference.call()
            branch, envelope = Branch.load(self._config, call), call.envelope()
            request = call.wire.parse(envelope.assemble([], call.routed))
            spec = CallSpec(
                call.manifest.limits,
                call.manifest.model,
                request.max_tokens,
                demand="compact() was called",
                preview=preview,
            )
            try:
                return Fitted(fitter, call.wire, fitter.advance(branch, envelope, spec, now, io))
            except ConflictError:
                back_off(attempt)
        raise ConflictError

    def scope(self, name: str, **declared: Any) -> Scoped:
        """The slices that the policy declares under this name, or that are declared here. What it saw is logged."""
        return hand_out(self._reference, name, declared, self.pins, self._state().get("task", {}).get("text", ""))

    def update_own_state(self, name: str, change: Callable[[Json], Json]) -> None:
        """For a way in that keeps something beside the log. `change` runs again if another caller wrote first."""
        self._reference.update(lambda state: {**state, name: change(state.get(name, {}))}, create=False)

    def redacted(self, text: str) -> str:
        """The text as a way in may keep it."""
        return safe_text(text, self._config.redact)

    def forget(self, *, copies: bool = False) -> None:
        """Erase it everywhere: originals, calls, summaries, memories, and what other conversations were shown of it.

        Without a session, other conversations may hold the same messages. Then it refuses, unless `copies` says to
        erase those too.
        """
        if not copies:
            self._reference.require_own("forget it without copies=True")
        erased = erase_conversation(self._config.log.database, self.id, self._reference.owner, copies=copies)
        if self.session:
            self._reference.fitter.branches.release(self.id)
        else:
            self._reference.fitter.branches.release_idle(0)
        if not erased:
            raise NotFoundError("This conversation has made no call, or has been forgotten.")

    def _resolve(self, read: Callable[[Transcript], T]) -> T:
        """Read what a handle names. In a session, a side request's or a sub-agent's branch may have it."""
        try:
            with self._reference.borrowed() as branch:
                return read(branch.transcript)
        except NotFoundError:
            for reference in self._reference.others()[:_BRANCHES_SEARCHED]:
                with suppress(NotFoundError), reference.borrowed() as branch:
                    return read(branch.transcript)
            raise

    def _state(self) -> Json:
        row = self._config.log.conversation(self.id)
        if row and self._reference.is_ambiguous():
            length = self._reference.call().length
            return {"pins": [pin for pin in row.state.get("pins", ()) if pin["length"] <= length]}
        return row.state if row else {}

    def _length(self) -> int:
        """Without a session, the conversation of a call with a shorter history is not shown what is set now."""
        return 0 if self.session else self._reference.call().length

    def _text(self, text: str, what: str) -> str:
        if not isinstance(text, str) or not text.strip() or len(text) > MAX_PIN_CHARS:
            raise InputError(f"{what} is a text of 1 to {MAX_PIN_CHARS:,} characters.")
        return self.redacted(text)

    def __repr__(self) -> str:
        return f"Conversation(id={self.id!r}, session={self.session!r})"
