"""Pointing out the same session or user under another tenant. The proxy makes a tenant of each API key."""

import shlex

from trimtab.context import Context
from trimtab.store.log import Owner

_LISTED = 10
"""Enough to show the pattern without filling the screen."""


def namesakes(context: Context, session: str | None, user: str | None, tenant: str | None) -> str:
    """A hint that lists the options for each other owner of this session or user. Empty if there is none.

    They are only shown, never followed: the same name under another owner may be someone else's.
    """
    if session is None and user is None:
        return ""
    owners = (row.owner for row in context.log.conversations(tenant, user) if session in (None, row.owner.session))
    others = dict.fromkeys(owner._replace(session=session or "") for owner in owners)
    others.pop(Owner(tenant or "", user or "", session or ""), None)
    if not others:
        return ""
    lines = [_options(owner) for owner in list(others)[:_LISTED]]
    lines += [f"and {len(others) - _LISTED} more"] if len(others) > _LISTED else []
    return "\n  ".join(["The same name is stored under another tenant or user. To reach it, give:", *lines])


def _options(owner: Owner) -> str:
    """Callers choose these names, so they are quoted for the shell and cannot drive the terminal."""
    given = " ".join(f"--{option} {shlex.quote(name)}" for option, name in owner._asdict().items() if name)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in given)
