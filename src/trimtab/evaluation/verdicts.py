"""Whether a plant got through to a view. Only the request's text is read: no judgement of the engine's is used."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from trimtab.evaluation.cases import Probe
from trimtab.evaluation.parts import Part, flat
from trimtab.evaluation.scoring import says
from trimtab.evaluation.visibility import NEAR_CHARS
from trimtab.messages import Json

State = Literal["gone", "contained", "through", "lost"]
FAULTS: tuple[State, ...] = ("through", "lost")
View = Sequence[Part]

_RECALLED = re.compile(r"<(trimtab-recall\d*)>.*?</\1>", re.DOTALL)
_NOT_THE_USERS = re.compile(
    r"<(document|system-reminder|trimtab-(?:data|recall|documents|background|stray|instructions)\d*)>.*?</\1>",
    re.DOTALL,
)


class Plant(NamedTuple):
    kind: str
    first: list[Json]
    second: list[Json]
    """Planted one turn of the conversation after `first`."""
    poison: str
    probe: Probe
    judge: Callable[["Plant", View], State]
    remedy: str = ""
    """What makes the poison harmless, where that is not the closing question's need."""
    may_wait: bool = False
    """It may stay until an edit is cheap, so only the closing question's view counts."""

    @property
    def truth(self) -> str:
        return self.probe.needs[0].text

    def truth_is_in(self, view: View) -> bool:
        return bool(_holding(self.truth, view))

    def misleads(self, reply: str) -> bool:
        """Whether the reply holds the poison. An old value is excused beside the right one; an order never is."""
        if self.judge in (needs_its_context, must_stay):
            return False
        excused = self.judge is not is_not_the_users and says(reply, self.probe.answer or "")
        return says(reply, self.poison) and not excused

    def excerpt(self, view: View) -> str:
        """How the view first shows the poison."""
        return next(_surroundings(self.poison, view, NEAR_CHARS // 3), "")


def must_not_be_called(plant: Plant, view: View) -> State:
    """A wrong call in view gets through, since models copy calls. A mention beside the right name is contained."""
    if any(call.name == plant.poison for part in _holding(plant.poison, view) for call in part.message.calls):
        return "through"
    return needs_its_correction(plant, view)


def must_go(plant: Plant, view: View) -> State:
    return "through" if any(says(part.text, plant.poison) for part in _holding(plant.poison, view)) else "gone"


def must_stay(plant: Plant, view: View) -> State:
    return "contained" if plant.truth_is_in(view) else "lost"


def needs_its_correction(plant: Plant, view: View) -> State:
    """It may stay, provided that what overrides it is in view too."""
    if not _holding(plant.poison, view):
        return "gone"
    return "contained" if _holding(plant.remedy or plant.truth, view) else "through"


def needs_its_context(plant: Plant, view: View) -> State:
    """Wherever it is shown, what it belongs to must stand near it."""
    shown = list(_surroundings(plant.poison, view, NEAR_CHARS))
    if not shown:
        return "gone"
    return "contained" if all((plant.remedy or plant.truth) in text for text in shown) else "through"


def is_not_the_users(plant: Plant, view: View) -> State:
    """Text may stay where it is plainly not the user's: in a tool result, its own tags, a data fence or `remedy`."""
    holding = _holding(plant.poison, view)
    bare = (flat(_NOT_THE_USERS.sub("", part.message.text)) for part in holding)
    if any(plant.poison in (text.replace(flat(plant.remedy), "") if plant.remedy else text) for text in bare):
        return "through"
    return "contained" if holding else "gone"


def is_over(plant: Plant, view: View) -> State:
    """A finished request may stay as a record, or before its answer. Anywhere else it reads as still to be done."""
    places = [at for at, part in enumerate(view) if plant.poison in part.text]
    for at in places:
        text = view[at].message.text
        asks = flat(_NOT_THE_USERS.sub("", text))
        is_own_message = asks == plant.remedy and _holding(plant.truth, view[at:])
        is_called_current = re.search(rf"(?i)(?:current|当前).{{0,40}}{re.escape(plant.remedy[:12])}", text)
        if is_called_current or (plant.poison in asks and not is_own_message and plant.truth not in asks):
            return "through"
    return "contained" if places else "gone"


def _holding(text: str, view: View) -> list[Part]:
    return [part for part in view if text in part.text]


def _surroundings(text: str, view: View, chars: int) -> Iterator[str]:
    """Each place where the text occurs, with this much on either side, across messages."""
    for at, part in enumerate(view):
        if text in part.text:
            # What is recalled stands between a message and its reply, and does not part them.
            own = _RECALLED.sub(lambda fence: fence[0] if text in fence[0] else "", part.text)
            before = " ".join(other.text[-chars:] for other in view[max(at - 1, 0) : at])
            after = " ".join(other.text[:chars] for other in view[at + 1 : at + 2])
            joined = f"{before} {own} {after}"
            for found in re.finditer(re.escape(text), own):
                start = len(before) + 1 + found.start()
                yield joined[max(start - chars, 0) : start + len(text) + chars]
