"""The verdict on a call, with the words that it rests on."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from trimtab.text.passages import clip

Status: TypeAlias = Literal["succeeded", "failed", "refused", "pending", "unknown"]
EVIDENCE_CHARS = 200


class Ending(NamedTuple):
    status: Status
    """`refused` is by the user, the harness or a permission. `unknown`, as after a timeout, may have happened."""
    evidence: str = ""
    """The result's own words on how it ended, on one line, with " … " between separate quotations."""
    ran: bool = True
    """False where the harness did not even start a command."""

    @property
    def went_wrong(self) -> bool:
        """Whether the result is an error in place of an answer."""
        return self.status in ("failed", "refused", "unknown")


def quoted(parts: Iterable[str], joint: str = " … ") -> str:
    """Quotations as evidence. Short ones stay whole, and the others share what room is left."""
    unique = [part for part in dict.fromkeys(part.strip() for part in parts) if part]
    room, shown = EVIDENCE_CHARS - len(joint) * (len(unique) - 1), {}
    for done, part in enumerate(sorted(unique, key=len)):
        shown[part] = clip(part, room // (len(unique) - done))
        room -= len(shown[part])
    return joint.join(shown[part] for part in unique)
