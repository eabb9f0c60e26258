"""A reference to a stored conversation, and the two ways to use it: borrow its branch, or change its state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from trimtab.engine.branch import Branch
from trimtab.engine.fitter import ATTEMPTS, Fitter, back_off
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.resume import new_row
from trimtab.errors import AmbiguousConversationError, NotFoundError
from trimtab.messages import Json
from trimtab.store.log import ConflictError, ConversationRow, Owner
from trimtab.store.relatives import SHORTEST_DIALOGUE, heads_of, is_shared


@dataclass(frozen=True, slots=True)
class Reference:
    fitter: Fitter
    id: str
    owner: Owner
    number: int = 0
    """The call that it came from, or 0 if it names the conversation as a whole."""
    opening: bool = False
    root: int = 0
    """The first call on that call's branch. In a session, it follows the branches that start there."""

    def row(self) -> ConversationRow:
        row = self.fitter.config.log.conversation(self.id)
        if row is None or not row.calls:
            raise NotFoundError("This conversation has made no call, or has been forgotten.")
        return row

    def is_ambiguous(self) -> bool:
        """Whether what came after this call may be someone else's."""
        if self.owner.session or not self.number:
            return False
        return self.opening or is_shared(self.fitter.config.log.database, self.id, self.number)

    def require_own(self, action: str) -> None:
        if self.is_ambiguous():
            raise AmbiguousConversationError(
                f"Cannot {action}: without a session, other conversations may begin with these same messages. "
                "Pass session= to fit, or use the conversation of a later call."
            )

    def latest(self, row: ConversationRow) -> int:
        """The number of the latest call that is certainly this conversation's, and is no side request."""
        if not self.owner.session:
            return self.number if self.is_ambiguous() else row.calls
        heads = heads_of(self.fitter.config.log.calls(self.id))
        if self.root in heads:
            return heads[self.root][0]
        return max(heads.values(), key=lambda head: (head[1] >= SHORTEST_DIALOGUE, head[0]), default=(0, 0))[0]

    def others(self) -> list["Reference"]:
        """For a session as a whole: its branches that start differently, the latest first."""
        if self.root or not self.owner.session:
            return []
        heads = heads_of(self.fitter.config.log.calls(self.id))
        return [replace(self, root=root) for root in sorted(heads, key=heads.__getitem__, reverse=True)]

    def call(self) -> LoggedCall:
        row = self.row()
        return LoggedCall(self.fitter.config.log, row, self.latest(row))

    @contextmanager
    def borrowed(self) -> Iterator[Branch]:
        branch = self._take()
        try:
            yield branch
        finally:
            self.fitter.branches.put(branch)

    def _take(self) -> Branch:
        row, config, cache, number = self.row(), self.fitter.config, self.fitter.branches, 0
        for branch in cache.take_each(self.id):
            if branch.row.version != row.version:
                continue
            is_mine = branch.root == self.root if self.root else len(branch.transcript) >= SHORTEST_DIALOGUE
            # The usual case needs no list of the session's calls.
            if self.owner.session and branch.number == row.calls and is_mine:
                return branch
            if branch.number == (number := number or self.latest(row)):
                return branch
            cache.put(branch)
        return Branch.load(config, LoggedCall(config.log, row, number or self.latest(row)))

    def update(self, change: Callable[[Json], Json], create: bool = True) -> None:
        """Replace the conversation's state with what `change` makes of it. A session need not have made a call yet."""
        config, branches = self.fitter.config, self.fitter.branches
        for attempt in range(ATTEMPTS):
            branch = None if attempt else next(branches.take_each(self.id), None)
            row = branch.row if branch else config.log.conversation(self.id)
            if row is None and not (create and self.owner.session):
                raise NotFoundError("This conversation has been forgotten.")
            row = row or new_row(self.owner, "", config.clock())
            try:
                state = change(row.state)
                # A write would make a call in progress start again, and its hooks with it.
                if branch or state is not row.state:
                    row = config.log.set_state(row, state, config.clock())
            except (ConflictError, NotFoundError):
                # What this process held may simply have been out of date.
                if attempt == ATTEMPTS - 1 or (
                    not branch and row.version == getattr(config.log.conversation(self.id), "version", 0)
                ):
                    raise
                back_off(attempt)
                continue
            if branch:
                branch.update_row(row)
                branches.put(branch)
            return
