"""What kind of text a result is, judged from a sample of its lines."""

import re
from collections import Counter
from enum import Enum, auto

from trimtab.text.structure import Header, cell_count, header_of, is_markup

# Optional line numbers, as file viewers print them, then a definition or a heading.
OUTLINE = re.compile(
    r"(?: *+\d++[\t:|→])?[ \t]{0,8}+(?:#{1,6} \S|(?:(?:export|default|pub|async|abstract|static|final) ){0,3}"
    r"(?:def|class|function|func|fn|impl|trait|struct|enum|interface|module|public|private|protected) [\w(*<])"
)
_LOG_LINE = re.compile(r"\d\d:\d\d:\d\d|\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|PASSED|FAILED)\b")
_DIAGNOSTIC = re.compile(r"(?:^|\d\)?: )(?:fatal error|error|warning)(?: [A-Z]+\d+|\[\w+\])?: |\"(?:level|severity)\":")
# A key of YAML or of indented JSON, perhaps after a line number.
_KEYED_LINE = re.compile(r"""^ *+(?:\d++[\t→|] *+)?(?:- )?(?:"[^"]++"|[\w./-]++):(?: |\r?$)""")
_CODE_LINE = re.compile(r"[;{}]\s*$|^\s*(?:import|from|return|const|let|if|for) .*[=(.:]")
_HUNK = re.compile(r"^@@+ -\d", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_SAMPLE = 200


class Kind(Enum):
    DIFF = auto()
    LOG = auto()
    NESTED = auto()
    """XML, YAML or indented JSON."""
    SOURCE = auto()
    TABLE = auto()
    OTHER = auto()


def kind_of(lines: list[str]) -> Kind:
    opening = "\n".join(line[:200] for line in lines[:_SAMPLE])
    if _HUNK.search(opening) and "\n+++ " in opening:
        return Kind.DIFF
    if is_markup(opening):
        return Kind.NESTED
    # An odd step, so that a text that alternates two sorts of line shows both.
    sample = [uncoloured(line[:400]) for line in lines[:: len(lines) // _SAMPLE | 1] if line.strip()]
    if len(sample) < 3:
        return Kind.OTHER
    if table_header(lines):
        return Kind.TABLE
    is_indented = sum("  " in line[:12] for line in sample) > 0.3 * len(sample)
    if is_indented and (lines[0].strip().lstrip("\ufeff1\t→| ") in ("{", "[") or _share(_KEYED_LINE, sample) > 0.6):
        return Kind.NESTED
    if _share(_LOG_LINE, sample[::3]) > 0.3 or _share(_DIAGNOSTIC, sample) > 0.04:
        return Kind.LOG
    if sum(bool(OUTLINE.match(line)) for line in sample) > 0.02 * len(sample) or _share(_CODE_LINE, sample) > 0.15:
        return Kind.SOURCE
    shapes = Counter(re.sub(r"[\da-f]+", "", line) for line in sample)
    return Kind.LOG if sum(times for times in shapes.values() if times > 3) > 0.5 * len(sample) else Kind.OTHER


def table_header(lines: list[str]) -> Header | None:
    """The line that names the columns, if the whole text is a table."""
    if not (header := header_of(lines)):
        return None
    names, sample = lines[header.line].strip(), lines[:: len(lines) // _SAMPLE | 1]
    if _LOG_LINE.search(names) or names.startswith(("{", "[")) or names[:1].isdigit() or names.endswith("."):
        return None
    width = cell_count(names, header.delimiter)
    alike = sum(cell_count(line, header.delimiter) == width for line in sample)
    return header if alike > 0.6 * len(sample) and not (width == 2 and names.endswith((",", ";"))) else None


def uncoloured(line: str) -> str:
    return _COLOUR.sub("", line) if "\x1b" in line else line


def _share(pattern: re.Pattern[str], lines: list[str]) -> float:
    return sum(bool(pattern.search(line)) for line in lines) / len(lines)
