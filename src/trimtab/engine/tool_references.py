"""A provider's own deferred loading: the finder's result refers to the tools, so the list and the cache stay."""

from collections.abc import Collection, Iterable

from trimtab.engine.branch import Branch
from trimtab.engine.tool_list import ToolList
from trimtab.routing.finder import FIND_TOOL, found_in
from trimtab.window.view import Entry


def referenced(entries: Iterable[Entry]) -> list[str]:
    return [name for entry in entries if entry.patch.references for name in entry.message.defines]


def with_references(
    branch: Branch,
    entries: list[Entry],
    tools: ToolList,
    room: int,
    fresh: int = 0,
    declared: Collection[str] | None = (),
) -> list[Entry]:
    """The entries from `fresh` on refer to what they found, and none refers to a tool that is gone or past `room`."""
    revised, loaded = list(entries), set[str]()
    for at, entry in enumerate(entries):
        found = entry.patch.references
        if at >= fresh and entry.seq is not None and entry.message.results:
            results = (source for source in branch.transcript[entry.seq].results if source.tool == FIND_TOOL)
            found = {s.part: [name for name in found_in(s.original) if name not in (declared or ())] for s in results}
        references = {}
        for part, names in found.items():
            names = [name for name in names if name in tools.catalogue]
            size = sum(tools.size(name, branch.editor.count) for name in names if name not in loaded)
            if names and size <= room:
                references[part], room = names, room - size
                loaded.update(names)
        if references != entry.patch.references:
            revised[at] = branch.editor.rewritten(entry, references=references)
    return revised
