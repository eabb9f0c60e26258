"""Keeping the steps that a client never saw, and putting them back into the histories that it sends later.

A reply is known by its words and the ids of its calls, which survive however a client rebuilds it. In a session, the
message before it must match too. Without one, all that came before must, since callers are told apart by nothing else.
Steps may also repeat a system prompt or a document. So a request that was not given the same gets them only if it is
the first to go on from a history that was sent once.
"""

import marshal
from bisect import bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from trimtab.engine.fitted_request import Exposure
from trimtab.engine.incoming import Incoming, chain_of
from trimtab.engine.receiving import Receiver
from trimtab.errors import InputError
from trimtab.jsonio import compact, digest, plain
from trimtab.messages import Json, Message, Patch, Request
from trimtab.store import hidden_steps
from trimtab.store.database import Database
from trimtab.store.hidden_steps import Steps
from trimtab.store.log import Owner
from trimtab.store.relatives import was_repeated
from trimtab.wire.splicing.base import with_markers_of

_OPENING_MESSAGES = 5
"""One more than the longest head that a client keeps when it drops old messages, so these show that it has."""
_MOST_SCOPES = 2000


class _Reply(NamedTuple):
    """What stands at one place of a history."""

    length: int
    """In messages. It is 0 where no reply begins."""
    key: str
    follows: str


class _Read(NamedTuple):
    """The work done on a scope's last history. It holds no text, so there is nothing in it to forget."""

    replies: dict[int, _Reply]
    spelling: str
    link: tuple[int, str]


_last_read: dict[str, _Read] = {}


class ClientHistory:
    """The history of one request, as the client sent it."""

    def __init__(self, database: Database, owner: Owner, receiver: Receiver, request: Request) -> None:
        self.unsign: Callable[[Json], Json | None] = lambda raw: receiver.wire.patch(raw, Patch(drop_reasoning=True))
        """Takes the reasoning out of a step. A way in that keeps its steps in a form of its own replaces it."""
        self._database, self._receiver, self._request = database, receiver, request
        self._messages = messages = request.history
        self._incoming = Incoming(owner, Receiver(receiver.wire, None), messages, 0)
        self._session, self._links = owner.session, [(0, self._incoming.seed)]

    def restored(self) -> list[Any]:
        """The messages with each reply that had hidden steps replaced by what the model really said and was told."""
        restored: list[Any] = []
        done = 0
        for at, end, kept in self.replies_with_steps():
            restored += [*self._messages[done:at], *self.whole(kept, self._messages[at:end])]
            done = end
        return restored + self._messages[done:] if done else self._messages

    def replies_with_steps(self) -> Iterator[tuple[int, int, Json]]:
        """Where each begins and ends, and what `whole` needs for it."""
        done = 0
        for at, (steps, end) in sorted(self._found().items()):
            if at >= done:
                yield at, (done := end), steps.kept

    def keep(self, conversation: str, shown: list[Json], steps: list[Json], last: list[Json], risk: Exposure) -> None:
        """The client got `shown` for `steps`, which `safe` made, and then `last`."""
        wire, place = self._receiver.wire, len(self._messages)
        kept = {"steps": steps, "last": self._receiver.redacted(last)}
        if risk.tip:
            kept |= {"tip": risk.tip, "prompt": "" if risk.holds_private else self._prompt}
        if kept["last"] != last:
            kept["identities"] = list(map(self._receiver.identity, last))
        found = Steps(self._key(place, map(wire.read, shown)), place, self._incoming.identity(place - 1), kept)
        hidden_steps.add(self._database, conversation, self._scope, self._opening(place), found)

    def link(self, conversation: str, shown: str, real: str, answers: list[Json]) -> None:
        """The client knows a reply that the provider keeps by another id, or has not seen all of its calls."""
        found = Steps(digest(self._incoming.seed + shown), 0, "", {"id": real, "answers": self.safe(answers)})
        hidden_steps.add(self._database, conversation, "", "", found)

    def linked(self, shown: str) -> tuple[str, list[Json]]:
        """The id to go on from, and the answers that the provider still waits for."""
        found = hidden_steps.behind(self._database, [digest(self._incoming.seed + shown)])
        return (found[0].kept["id"], found[0].kept["answers"]) if found else (shown, [])

    def safe(self, messages: list[Json]) -> list[Json]:
        """A step as it may be stored. The model must get it like that from the start, or the cache would not hold."""
        redacted = self._receiver.redacted(messages)
        return [one for old, new in zip(messages, redacted, strict=True) if (one := self._unsigned(new, new == old))]

    def _unsigned(self, message: Json, is_exact: bool) -> Json | None:
        return message if is_exact else self.unsign(message)

    def _found(self) -> dict[int, tuple[Steps, int]]:
        length = len(self._messages)
        # Any number of conversations may share a short opening, so its places are tried and not listed.
        early = range(0) if self._session else range(1, min(length, _OPENING_MESSAGES))
        known = hidden_steps.places(self._database, self._scope) if self._session or length > _OPENING_MESSAGES else []
        fixed = {*early, *(place for opening, place in known if place < length and opening == self._opening(place))}
        # A client that drops its old messages moves the rest forward.
        moved = bool(self._session) and any(opening != self._opening(place) for opening, place in known)
        read = self._replies(range(length) if moved else sorted(fixed))
        replies = {at: reply for at, reply in read.items() if reply.length}
        places: defaultdict[str, list[int]] = defaultdict(list)
        for at, reply in replies.items():
            places[reply.key].append(at)
        found, first = {}, min(replies, default=0)
        for steps in sorted(hidden_steps.behind(self._database, places) if places else (), key=lambda one: one.place):
            for at in reversed(places[steps.reply]):
                follows = at and replies[at].follows == steps.follows
                has_moved = moved and at < steps.place and at not in found
                if (follows and at == steps.place) or (has_moved and (follows or at == first)):
                    if self._may_have(steps, end := at + replies[at].length):
                        found[at] = steps, end
                    break
        return found

    def _replies(self, places: Sequence[int]) -> dict[int, _Reply]:
        """To see that a history is spelt as it was takes far less time than to read it again."""
        last, known = _last_read.get(self._scope) if places else None, {}
        if last and last.spelling == self._spelling(last.replies):
            known = last.replies
            insort(self._links, last.link)
        replies = {at: known.get(at) or self._reply(at) for at in places}
        if replies.keys() - known.keys():
            if len(_last_read) >= _MOST_SCOPES:
                _last_read.clear()
            link = self._links[bisect_right(self._links, places[-1], key=itemgetter(0)) - 1]
            _last_read[self._scope] = _Read(replies, self._spelling(replies), self._links[0] if self._session else link)
        return replies

    def _spelling(self, replies: dict[int, _Reply]) -> str:
        """A digest of all the messages on which the reading of these depends."""
        spans = [(max(at - 1, 0), at + reply.length + 1) for at, reply in replies.items()]
        spans = spans if self._session else [(0, max(end for _, end in spans))]
        messages = [self._messages[start:end] for start, end in spans]
        try:
            return digest(marshal.dumps(messages, 2))  # Later versions also write which objects are shared.
        except ValueError:
            return digest(compact(plain(messages)))

    def _reply(self, at: int) -> _Reply:
        if not (said := self._reply_at(at)):
            return _Reply(0, "", "")
        return _Reply(len(said), self._key(at, said), self._incoming.identity(at - 1) if at else "")

    def _may_have(self, steps: Steps, after: int) -> bool:
        if "tip" not in steps.kept or steps.kept["prompt"] == self._prompt:
            return True
        if after == len(self._messages) or was_repeated(self._database, steps.kept["tip"]):
            return False
        heir = self._incoming.identity(after)
        return steps.heir == heir if steps.heir else hidden_steps.inherit(self._database, steps, heir)

    @cached_property
    def _prompt(self) -> str:
        wire, request = self._receiver.wire, self._request
        tools = list(map(wire.tool_name, request.tools or ()))
        return digest(compact(plain([request.lead, wire.prompt_texts(request.body), tools])))

    def _reply_at(self, at: int) -> list[Message]:
        """The reply that begins here, which some formats spread over several messages."""
        wire = self._receiver.wire
        if at and wire.itemised and self._read(at - 1).role == "assistant":
            return []
        following = map(self._read, range(at, len(self._messages) if wire.itemised else at + 1))
        return list(takewhile(lambda message: message.role == "assistant", following))

    def _read(self, at: int) -> Message:
        return self._receiver.wire.read(self._raw(at))

    def _raw(self, at: int) -> Json:
        if not isinstance(raw := plain(self._messages[at]), dict):
            raise InputError(f"Message {at} is not a dict or an SDK object.")
        return raw

    def _key(self, place: int, reply: Iterable[Message]) -> str:
        said = list(reply)
        words = "".join(word for message in said for word in message.text.split())
        calls = [call.id for message in said for call in message.calls]
        return digest(compact([self._scope if self._session else self._link(place), words, calls]))

    @cached_property
    def _scope(self) -> str:
        return digest(self._incoming.seed + ("" if self._session else self._opening(_OPENING_MESSAGES)))

    def _link(self, length: int) -> str:
        """The hash of this many messages. Most histories have no steps, so it reads no further than it is asked."""
        start, link = self._links[bisect_right(self._links, length, key=itemgetter(0)) - 1]
        if start < length:
            link = chain_of(link, [self._receiver.identity(self._raw(at)) for at in range(start, length)])[-1]
            insort(self._links, (length, link))
        return link

    def _opening(self, place: int) -> str:
        return self._link(min(place, _OPENING_MESSAGES, len(self._messages)))

    def whole(self, kept: Json, shown: list[Any]) -> list[Json]:
        """The messages that stand for a reply, given the client's copy of it."""
        last, shown = kept["last"], plain(shown)
        if "identities" in kept:
            # The client's copy has what redaction took out of the last reply.
            originals: defaultdict[str, deque[str]] = defaultdict(deque)
            _pair(self._receiver.redacted(shown), shown, originals)
            mended = zip(_unredacted(last, originals), kept["identities"], strict=True)
            last = [one for raw, was in mended if (one := self._unsigned(raw, self._receiver.identity(raw) == was))]
        whole = [*kept["steps"], *last]
        return [*whole[:-1], with_markers_of(shown, whole[-1])]


def _pair(redacted: Any, original: Any, originals: defaultdict[str, deque[Any]]) -> None:
    """Note what each redacted text stood for, in order."""
    if isinstance(original, dict | list):
        values = (held.values() if isinstance(held, dict) else held for held in (redacted, original))
        for safe, whole in zip(*values, strict=True):
            _pair(safe, whole, originals)
    elif redacted != original:
        originals[redacted].append(original)


def _unredacted(value: Any, originals: defaultdict[str, deque[Any]]) -> Any:
    """From the end, since the client's copy begins with what the earlier replies said."""
    if isinstance(value, list):
        return [_unredacted(item, originals) for item in reversed(value)][::-1]
    if isinstance(value, dict):
        return dict(zip(value, _unredacted(list(value.values()), originals), strict=True))
    return originals[value].pop() if originals.get(value) else value
