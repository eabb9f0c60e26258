"""The names that the model is shown in place of files' paths."""

from collections import defaultdict
from collections.abc import Callable
from itertools import count
from pathlib import PurePosixPath, PureWindowsPath

from sqlalchemy import Connection, text


def free_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """Two files never share a name, or a newer version of one would replace the other in a conversation."""
    return next(free for n in count(1) if not is_taken(free := name if n == 1 else f"{name} ({n})"))


def name_files(connection: Connection) -> None:
    """For format 1, which knew a file only by its full path."""
    taken: dict[str, set[str]] = defaultdict(set)
    for key, shelf, source in connection.execute(
        text("SELECT id, shelf, source FROM trimtab_sources ORDER BY 3")
    ).all():
        path = PurePosixPath(source) if source.startswith("/") else PureWindowsPath(source)
        if path.is_absolute():
            name = free_name(path.name, taken[shelf].__contains__)
            taken[shelf].add(name)
            connection.execute(
                text("UPDATE trimtab_sources SET name = :name WHERE id = :id"), {"name": name, "id": key}
            )
