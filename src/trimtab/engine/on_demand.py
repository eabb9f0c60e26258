"""Choosing the few tools that a call declares. Any change forfeits the cache, so they change seldom and in batches."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from trimtab.engine.tool_list import ToolList
from trimtab.history.transcript import Record
from trimtab.intake.counting import Count
from trimtab.routing.catalogue import Hit
from trimtab.routing.finder import FIND_TOOL, found_in
from trimtab.text.meaning import Meaning
from trimtab.window.view import Entry

BATCH = 20
"""The tools declared for a request. A list no longer than this is not worth a search."""
_LEADERS = 5  # Of a batch. They take room before the tools that earlier steps called.
_MOST = 64  # Models choose worse among many, and some providers take only 128.


@dataclass(frozen=True, slots=True)
class Chooser:
    tools: ToolList
    count: Count
    room: int
    """The tokens for tools besides those that are `kept`."""
    kept: Collection[str]
    unoffered: Collection[str]
    """Tools that no request brings in, though the model may find or call them."""
    meaning: Meaning | None
    guesses: bool = True
    """Whether a request brings in the tools that match it."""

    def all_fit(self) -> bool:
        names = self.tools.catalogue
        return len(names) <= BATCH and self._size(names) <= self.room

    def choose(self, declared: Sequence[str] | None, new: Sequence[Record], shown: Sequence[Entry]) -> list[str]:
        """The most wanted first. They are those `declared` already, unless one that is needed now is not among them."""
        held, needed = self._optional(declared or ()), self._optional(_used(new))
        said = next((r.prose for r in reversed(new) if r.message.role == "user" and r.prose), None)
        words = (said.own_words or said.text) if said and self.guesses else ""
        is_new_subject = words and (declared is None or self._needs_another(words, held))
        batch = [hit.name for hit in self._matches(words, BATCH)] if is_new_subject else []
        if not batch and set(needed) <= set(held) and (len(held) < 2 or self._size(held) <= self.room):
            return held
        in_use = (call.name for entry in reversed(shown) for call in entry.message.calls)
        latest, earlier = self._optional(_used(new[-1:] if batch else new)), [*needed, *in_use]
        first = self._optional([*latest, *batch[:_LEADERS]])
        # Work tends to stay with one server, and each of its tools that came singly would forfeit the cache again.
        fellows = self.tools.catalogue.fellows(first[0]) if first and declared is not None else []
        all_come = len(fellows) <= _MOST - _LEADERS and self._size(fellows) <= self.room / 2
        offered = [name for name in fellows if all_come and name not in self.unoffered]
        return self._within_room(self._optional([*first, *needed, *offered, *earlier, *batch, *held]))

    def _needs_another(self, words: str, held: Sequence[str]) -> bool:
        """Where a later turn matches only faintly, the model's own search costs less than a wrong guess."""
        return any(hit.is_strong and hit.name not in (*held, *self.kept) for hit in self._matches(words, 1, rough=True))

    def _matches(self, words: str, limit: int, rough: bool = False) -> list[Hit]:
        hits = self.tools.catalogue.search(words, limit + len(self.unoffered), self.meaning, rough=rough)
        return [hit for hit in hits if hit.name not in self.unoffered][:limit]

    def _optional(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name in self.tools.catalogue and name not in self.kept]

    def _size(self, names: Iterable[str]) -> int:
        return sum(self.tools.size(name, self.count) for name in names)

    def _within_room(self, wanted: list[str]) -> list[str]:
        """The first comes whatever its size, or a large tool could never be used."""
        chosen, left = wanted[:1], self.room - self._size(wanted[:1])
        for name in wanted[1:]:
            if len(chosen) < _MOST and (size := self._size([name])) <= left:
                chosen.append(name)
                left -= size
        return chosen


def _used(records: Sequence[Record]) -> Iterator[str]:
    """The tools that were called or found, the latest first."""
    for record in reversed(records):
        yield from (call.name for call in record.message.calls)
        yield from (name for result in record.results if result.tool == FIND_TOOL for name in found_in(result.original))
