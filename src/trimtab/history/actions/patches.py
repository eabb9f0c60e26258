"""Patches: the `*** Begin Patch` form, unified diffs, and search-and-replace blocks."""

from trimtab.history.actions.model import FileUse, Replacement
from trimtab.lazy import lazy_pattern

_FILE = lazy_pattern(
    r"(?m)^\*\*\* (?P<verb>Add|Update|Delete) File: (?P<path>[^\r\n]+)\r?\n(?:\*\*\* Move to: (?P<to>[^\r\n]+)\r?\n)?"
    r"|^--- (?:a/)?(?P<old>[^\t\r\n]+)[^\n]*+\n\+\+\+ (?:b/)?(?P<new>[^\t\r\n]+)[^\n]*+\n"
)
_HUNK_BREAK = lazy_pattern(r"(?m)^(?:[^-+ \r\n\\].*)(?:\n|\Z)")
_BLOCK = lazy_pattern(r"(?m)^(?:<{5,9}|-{5,9}) SEARCH\n")
_BLOCK_PARTS = lazy_pattern(r"(?m)^(?:={5,9}|(?:>{5,9}|\+{5,9}) REPLACE)$\n?")
_NO_FILE = "/dev/null"


def patched_files(text: str) -> list[FileUse]:
    """What a patch that names its files does to each."""
    headers, uses = list(_FILE.finditer(text)), []
    for header, end in zip(headers, [*(header.start() for header in headers[1:]), len(text)], strict=False):
        body = text[header.end() : end]
        if header["verb"] == "Delete" or header["new"] == _NO_FILE:
            uses.append(FileUse("delete", header["path"] or header["old"]))
        elif header["verb"] == "Add" or header["old"] == _NO_FILE:
            uses.append(FileUse("write", header["path"] or header["new"], text=added_text(body)))
        else:
            uses.append(FileUse("edit", header["path"] or header["new"], edits=hunks(body)))
        if header["to"]:
            uses.append(FileUse("move", header["path"], to=header["to"]))
    return uses


def added_text(body: str) -> str:
    return "\n".join(line[1:] for line in body.split("\n") if line.startswith("+"))


def hunks(body: str) -> tuple[Replacement, ...]:
    """The changes in a patch to one file."""
    if blocks := _BLOCK.split(body)[1:]:
        parts = (_BLOCK_PARTS.split(block) for block in blocks)
        return tuple(Replacement(part[0], part[1]) for part in parts if len(part) > 2)
    found = []
    for hunk in _HUNK_BREAK.split(body):
        lines = hunk.rstrip("\r\n").split("\n")
        old, new = ("\n".join(line[1:] for line in lines if not line.startswith((other, "\\"))) for other in "+-")
        if old != new:
            found.append(Replacement(old, new, whole_lines=True))
    return tuple(found)
