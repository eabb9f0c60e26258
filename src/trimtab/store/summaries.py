"""Summaries that are written between calls: who may write one, and what came of it."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, exists, or_, select, update

from trimtab.store.database import Database
from trimtab.store.log import hold
from trimtab.store.schema import calls, summaries


class SummaryRow(NamedTuple):
    conversation: str
    cycle: str
    """The hash of the history at the last compaction. Each cycle gets one summary."""
    last: int
    """It covers the messages from the first to this one, whose hash is `tip`."""
    tip: str
    started: float
    text: str | None = None
    """None while it is being written, and empty if nothing of use came back."""
    warning: str = ""
    tokens: int = 0
    cached_tokens: int = 0
    reported: int = 0


def since(database: Database, conversation: str, position: int) -> list[SummaryRow]:
    """Those that reach this position, and those that no call has reported."""
    wanted = or_(summaries.c.last >= position, summaries.c.reported == 0)
    with database.read() as connection:
        rows = connection.execute(select(summaries).where(summaries.c.conversation == conversation, wanted))
        return list(map(SummaryRow._make, rows))


def claim(database: Database, row: SummaryRow, abandoned_before: float) -> bool:
    """Whether this caller is the one to write it. An old claim that never finished is taken over."""
    is_logged = exists().where(calls.c.conversation == row.conversation, calls.c.tip == row.tip)
    abandoned = and_(summaries.c.text.is_(None), summaries.c.started < abandoned_before)
    take = database.insert(summaries).values(row._asdict())
    take = take.on_conflict_do_update(index_elements=["conversation", "cycle"], set_=row._asdict(), where=abandoned)
    with database.write() as connection:
        hold(connection, row.conversation)
        return bool(connection.scalar(select(is_logged)) and connection.scalar(take.returning(summaries.c.cycle)))


def finish(database: Database, row: SummaryRow) -> None:
    """Nothing is stored if the claim has since been erased or taken over."""
    with database.write() as connection:
        connection.execute(update(summaries).where(_is(row)).values(row._asdict()))


def mark_reported(database: Database, row: SummaryRow) -> bool:
    """True for one caller only, so that its tokens are counted once."""
    with database.write() as connection:
        change = update(summaries).where(_is(row), summaries.c.reported == 0).values(reported=1)
        return bool(connection.execute(change).rowcount)


def _is(row: SummaryRow) -> ColumnElement[bool]:
    return and_(*(summaries.c[name] == getattr(row, name) for name in ("conversation", "cycle", "tip", "started")))
