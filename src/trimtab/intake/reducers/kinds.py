"""What kind of text a result is, judged from a sample of its lines."""

import re
from collections import Counter
from enum import Enum, auto

# Optional line numbers, as file viewers print them, then a definition or a heading.
OUTLINE = re.compile(
    r"(?: *+\d++[\t:|→])?[ \t]{0,8}+(?:#{1,6} \S|(?:(?:export|default|pub|async|abstract|static|final) ){0,3}"
    r"(?:def|class|function|func|fn|impl|trait|struct|enum|interface|module|public|private|protected) [\w(*<])"
)
_LOG_LINE = re.compile(r"\d\d:\d\d:\d\d|\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|PASSED|FAILED)\b")
_CODE_LINE = re.compile(r"[;{}]\s*$|^\s*(?:import|from|return|const|let|if|for) .*[=(.:]")
_HUNK = re.compile(r"^@@+ -\d", re.MULTILINE)
_QUOTED_CELL = re.compile(r'"[^"]*"')
_SAMPLE = 200


class Kind(Enum):
    DIFF = auto()
    LOG = auto()
    SOURCE = auto()
    TABLE = auto()
    OTHER = auto()


def kind_of(lines: list[str]) -> Kind:
    opening = "\n".join(line[:200] for line in lines[:_SAMPLE])
    if _HUNK.search(opening) and "\n+++ " in opening:
        return Kind.DIFF
    # An odd step, so that a text that alternates two sorts of line shows both.
    sample = [line[:400] for line in lines[:: len(lines) // _SAMPLE | 1] if line.strip()]
    if len(sample) < 3:
        return Kind.OTHER
    if delimiter_of(sample):
        return Kind.TABLE
    if _share(_LOG_LINE, sample) > 0.3:
        return Kind.LOG
    if sum(bool(OUTLINE.match(line)) for line in sample) > 0.02 * len(sample) or _share(_CODE_LINE, sample) > 0.15:
        return Kind.SOURCE
    shapes = Counter(re.sub(r"[\da-f]+", "", line) for line in sample)
    return Kind.LOG if sum(times for times in shapes.values() if times > 3) > 0.5 * len(sample) else Kind.OTHER


def delimiter_of(lines: list[str]) -> str | None:
    """The separator of a table whose first line names its columns."""
    header = lines[0].strip()
    if _LOG_LINE.search(header) or header.startswith(("{", "[")) or header[:1].isdigit() or header.endswith((".", ";")):
        return None
    lines = [_QUOTED_CELL.sub("", line) for line in lines]
    for delimiter in ",\t;|":
        width = lines[0].count(delimiter)
        if width and sum(line.count(delimiter) == width for line in lines) > 0.6 * len(lines):
            return delimiter
    return None


def _share(pattern: re.Pattern[str], lines: list[str]) -> float:
    return sum(bool(pattern.search(line)) for line in lines) / len(lines)
