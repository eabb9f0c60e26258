"""The history of one request, with each message read at most once."""

from itertools import accumulate
from typing import Any

from trimtab.engine.receiving import Received, Receiver
from trimtab.jsonio import DIGEST_CHARS, compact, digest
from trimtab.store.log import Owner

LOOKED_PAST = 200
"""How many new messages may follow a known ending. With more, only a history that is sent whole is recognised."""
_HALF = DIGEST_CHARS // 2


class Incoming:
    def __init__(self, owner: Owner, receiver: Receiver, messages: list[Any], offset: int) -> None:
        """`offset` is how many system messages stood before these in the caller's list."""
        self.owner, self.receiver, self.messages, self._offset = owner, receiver, messages, offset
        self.seed = seed_of(owner, receiver.wire.name)
        self.identities: dict[str, str] = {}
        """Those that the log has, by body digest. Working one out takes as long as all the rest of reading."""
        self._read: dict[int, Received] = {}

    def __len__(self) -> int:
        return len(self.messages)

    def read(self, at: int) -> Received:
        if at not in self._read:
            self._read[at] = self.receiver.receive(self.messages[at], self._offset + at, self.identities)
        return self._read[at]

    def identity(self, at: int) -> str:
        return self.read(at).arrival.identity

    def is_reply(self, at: int) -> bool:
        return at < len(self) and self.read(at).arrival.message.role == "assistant"

    def recent_lengths(self) -> range:
        """The lengths that the previous request's history may have within this one, the longest first."""
        return range(len(self), max(len(self) - LOOKED_PAST, 0), -1)


def seed_of(owner: Owner, wire: str) -> str:
    """Where hash chains start. It holds the owner and the format, so no chain matches across them."""
    return digest(compact([owner, wire]))


def next_link(link: str, identity: str) -> str:
    return digest(link + identity)


def chain_of(seed: str, identities: list[str]) -> list[str]:
    return list(accumulate(identities, next_link, initial=seed))[1:]


def ending_digest(seed: str, before_last: str, last: str) -> str:
    """By this a call is found when a request lacks the start of its history."""
    return ending_prefix(seed, last) + digest(seed + before_last + last)[:_HALF]


def ending_prefix(seed: str, last: str) -> str:
    """The part of an ending that depends on the last message alone."""
    return digest(seed + last)[:_HALF]
