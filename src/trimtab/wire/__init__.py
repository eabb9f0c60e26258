"""Provider formats: reading their messages, and patching only what changed."""

from trimtab.errors import InputError
from trimtab.wire.base import Wire
from trimtab.wire.chat import Chat

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Chat(),)}


def wire_named(name: str) -> Wire:
    if name not in WIRES:
        raise InputError(f"Unknown wire format {name!r}. Use one of: {', '.join(WIRES)}.")
    return WIRES[name]
