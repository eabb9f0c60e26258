"""A session or a user is named within a tenant, and the proxy makes one of each API key. Say so where it matters."""

import shlex

from trimtab.context import Context
from trimtab.store.log import Owner

_LISTED = 10


def namesakes(context: Context, session: str | None, user: str | None, tenant: str | None) -> str:
    """The options that reach the same names under an owner whom the command left out, or nothing.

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
