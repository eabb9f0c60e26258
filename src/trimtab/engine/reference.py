"""A reference to a stored conversation, and the two ways to use it: borrow its branch, or change its state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from trimtab.engine.branch import Branch
from trimtab.engine.fitter import ATTEMPTS, Fitter, back_off
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.resume import new_row
from trimtab.errors import AmbiguousConversationError, NotFoundError
from trimtab.messages import Json
from trimtab.store.log import ConflictError, ConversationRow, Owner


@dataclass(frozen=True, slots=True)
class Reference:
    fitter: Fitter
    id: str
    owner: Owner
    number: int = 0
    """Without a session: the call that it came from."""
    opening: bool = False

    def row(self) -> ConversationRow:
        row = self.fitter.setup.log.conversation(self.id)
        if row is None or not row.calls:
            raise NotFoundError("This conversation has made no call, or has been forgotten.")
        return row

    def is_ambiguous(self) -> bool:
        """Whether what came after this call may be someone else's."""
        log = self.fitter.setup.log
        return not self.owner.session and bool(self.number) and (self.opening or log.is_shared(self.id, self.number))

    def require_own(self, action: str) -> None:
        if self.is_ambiguous():
            raise AmbiguousConversationError(
                f"Cannot {action}: without a session, other conversations may begin with these same messages. "
                "Pass session= to fit, or use the conversation of a later call."
            )

    def call(self) -> LoggedCall:
        """The latest call that is certainly this conversation's."""
        row = self.row()
        return LoggedCall(self.fitter.setup.log, row, self.number if self.is_ambiguous() else row.calls)

    def take(self) -> Branch:
        row, branches = self.row(), self.fitter.branches
        if self.is_ambiguous():
            return branches.load(self.call())
        branch = branches.take(self.id)
        if branch and branch.row.version == row.version and branch.number == row.calls:
            return branch
        return branches.load(LoggedCall(self.fitter.setup.log, row, row.calls))

    @contextmanager
    def borrowed(self) -> Iterator[Branch]:
        branch = self.take()
        try:
            yield branch
        finally:
            if branch.number == branch.row.calls:
                self.fitter.branches.put(branch)

    def update(self, change: Callable[[Json], Json], create: bool = True) -> None:
        """Replace the conversation's state with what `change` makes of it. A session need not have made a call yet."""
        setup, branches = self.fitter.setup, self.fitter.branches
        for attempt in range(ATTEMPTS):
            branch = None if attempt else branches.take(self.id)
            row = branch.row if branch else setup.log.conversation(self.id)
            if row is None and not (create and self.owner.session):
                raise NotFoundError("This conversation has been forgotten.")
            row = row or new_row(self.owner, "", setup.clock())
            try:
                state = change(row.state)
                # A write would make a call in progress start again, and its hooks with it.
                if branch or state is not row.state:
                    row = setup.log.set_state(row, state, setup.clock())
            except (ConflictError, NotFoundError):
                # What this process held may simply have been out of date.
                if attempt == ATTEMPTS - 1 or (
                    not branch and row.version == getattr(setup.log.conversation(self.id), "version", 0)
                ):
                    raise
                back_off(attempt)
                continue
            if branch:
                branch.row = row
                branches.put(branch)
            return
