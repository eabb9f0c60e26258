"""The parts of an action."""

from typing import Literal, NamedTuple


class Replacement(NamedTuple):
    """An edit that gives both the old text and the new."""

    old: str
    new: str
    everywhere: bool = False
    whole_lines: bool = False
    """As in a patch. Otherwise the text may start and end inside a line."""


class Touch(NamedTuple):
    """An edit of which only the place is known: the lines in this range that contain this text."""

    first: int = 1
    last: int | None = None
    containing: str = ""
    shift: int | None = 0
    """How far the lines after it move, if that is known."""


class FileUse(NamedTuple):
    verb: Literal["read", "search", "write", "edit", "delete", "move", "run", "revert"]
    """A `write` may change any line. To `run` is to run a script; to `revert`, to drop all uncommitted changes."""
    path: str
    """With any working directory that the call gives. It may be a folder or a glob."""
    place: str = ""
    """The host, container, repository or tool server. Empty for the agent's own machine."""
    whole: bool = False
    """A read asks for the whole file."""
    first_line: int | None = None
    """Where a read starts."""
    text: str | None = None
    """What a write puts in the file, or an edit adds at an unknown place."""
    edits: tuple[Replacement | Touch, ...] = ()
    to: str = ""
    """Where a move puts it."""
    folder: str = ""
    """The working directory, from which a search prints its paths."""


class Action(NamedTuple):
    uses: tuple[FileUse, ...] = ()
    only_looks: bool = False
    """It is certain to change nothing."""
    shell: bool = False
    """It runs commands or code, so its result is what they printed."""
    parts: int = 1
    """How many commands it runs. With several, a failure does not mean that nothing happened."""
    mixed: bool = False
    """Several commands print, so no line of the result is known to come from a given file."""
    hides_status: bool = False
    """Its exit code is that of a filter, such as `tail`, and not of the program that did the work."""
    ends_in: str = ""
    """The folder that its last `cd` leads to."""

    @property
    def is_on_workspace(self) -> bool:
        """Whether it uses the agent's shell or files, and not a service."""
        return self.shell or bool(self.uses)

    @property
    def is_on_files(self) -> bool:
        """Whether all that it does is read or change files."""
        return bool(self.uses) and not self.mixed and all(use.verb not in ("search", "run") for use in self.uses)

    @property
    def prints_files(self) -> bool:
        """Whether its result is the text of files, which may say anything."""
        return self.only_looks and any(use.verb in ("read", "search") for use in self.uses)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def plain_key(key: str) -> str:
    """The same for `filePath`, `file_path` and `file-path`."""
    return key.lower().replace("_", "").replace("-", "")
