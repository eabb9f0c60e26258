"""Recall and expand as tools that an agent can call."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from trimtab.blocks import Block
from trimtab.engine.lookup import Page, Recalled
from trimtab.errors import InputError, NotFoundError
from trimtab.history.transcript import Record
from trimtab.jsonio import mend, parse_or_none, plain
from trimtab.messages import Json
from trimtab.routing.finder import FIND_TOOL
from trimtab.window.render import EXPAND_TOOL, RECALL_TOOL, render
from trimtab.wire import wire_named

TOOL_NAMES = (RECALL_TOOL, EXPAND_TOOL, FIND_TOOL)
# A result is part of this conversation for good. What comes from another must be erased with it, so the next call adds
# that as a memory.
_FROM_MEMORY = "Any matches in the user's other conversations are shown from memory."
_DEFINITIONS: dict[str, tuple[str, Json]] = {
    RECALL_TOOL: (
        "Search earlier parts of this conversation that are no longer in view. Returns passages with their handles.",
        {"query": {"type": "string", "description": "Words or an exact identifier to look for."}},
    ),
    EXPAND_TOOL: (
        "Read the exact original behind a handle, a page at a time.",
        {
            "handle": {"type": "string", "description": "A handle exactly as it is shown."},
            "offset": {"type": "integer", "description": "The character to start at; 0 by default."},
        },
    ),
}


def recall_tools(wire: str = "chat") -> list[Json]:
    """The two tool definitions, in a provider's format. Run their calls with `Conversation.dispatch`."""
    return [
        wire_named(wire).tool_definition(
            name,
            description,
            {"type": "object", "properties": plain(fields), "required": list(fields)[:1]},
        )
        for name, (description, fields) in _DEFINITIONS.items()
    ]


def dispatch(
    name: str,
    arguments: Any,
    recall: Callable[[str], list[Recalled]],
    expand: Callable[[str, int], Page],
    find: Callable[[str], str],
    has_memory: bool,
) -> str:
    """A mistake by the model comes back as text for it to read; an unknown name is the program's, and is raised."""
    if name not in TOOL_NAMES:
        raise NotFoundError(f"{name!r} is not one of Trimtab's tools: {', '.join(TOOL_NAMES)}.")
    given = parse_or_none(arguments) if isinstance(arguments, str) else arguments
    needed = "handle" if name == EXPAND_TOOL else "query"
    if not isinstance(given, dict) or not isinstance(given.get(needed), str):
        return f"Error: invalid arguments. {name} needs a string named {needed}."
    try:
        if name == FIND_TOOL:
            return find(mend(given[needed]))
        if name == RECALL_TOOL:
            blocks = [Block("recall", hit.text, _label(hit)) for hit in recall(given[needed])]
            found = render("recall", blocks, chinese=False).text if blocks else ""
            if has_memory:
                return f"{found or 'Nothing in this conversation matches.'}\n{_FROM_MEMORY}"
            return found or "Nothing earlier matches."
        offset = given.get("offset") or 0
        # Small models often quote their numbers.
        page = expand(given[needed], int(offset) if re.fullmatch(r"\d{1,12}", str(offset)) else offset)
    except (NotFoundError, InputError) as error:
        return f"Error: {error}"
    return page_text(page)


def recall_queries(records: Iterable[Record]) -> str:
    """What the calls of the recall tool that these messages answer were looking for."""
    asked = (s.arguments.get("query") for record in records for s in record.results if s.tool.endswith(RECALL_TOOL))
    return mend(" ".join(query for query in asked if isinstance(query, str))[:10_000])


def page_text(page: Page) -> str:
    onward = "the end" if page.next_offset is None else f"next offset {page.next_offset}"
    return f"[{page.handle}, chars {page.offset}-{page.offset + len(page.text)} of {page.total}; {onward}]\n{page.text}"


def _label(hit: Recalled) -> str:
    remarks = ["(stale)"] * hit.stale + ["(with pasted text that is not their words)"] * hit.pasted
    return " ".join(filter(None, (hit.handle, hit.tool, hit.role, *remarks)))
