"""The whole texts behind a handle."""

import re
from dataclasses import dataclass

from trimtab.debug.shown import label
from trimtab.debug.version import Version
from trimtab.errors import InputError, NotFoundError
from trimtab.history.transcript import Source

_NAME = re.compile(r"m(\d{1,9})(?:\.(\d{1,4}))?(-\d{3})?")


@dataclass(frozen=True, slots=True)
class Original:
    """A message's prose, one result or one call, as it arrived."""

    seq: int
    part: int
    origin: str
    arrived: int
    text: str


def originals(version: Version, handle: str) -> list[Original]:
    """One text for a handle, and all those from the first message to the last for a range.

    A handle's last three digits may be left out, so a block's id serves too.
    """
    first, is_range, last = handle.strip().partition("..")
    sources = [_source(version, first)]
    if is_range:
        records = version.transcript.records[sources[0].seq : _source(version, last).seq + 1]
        sources = [source for record in records for source in record.sources]
    return [
        Original(s.seq, s.part, label(s.seq, s.kind, s.tool), version.arrival_of(s.seq), s.original) for s in sources
    ]


def _source(version: Version, name: str) -> Source:
    if not (found := _NAME.fullmatch(name)):
        raise InputError(f"A handle looks like m12-345 or m12.1-345, not {name[:40]!r}.")
    seq, part, records = int(found[1]), int(found[2] or 0), version.transcript.records
    exists = seq < len(records) and part < len(records[seq].sources)
    if not exists or not version.handle_of(seq, part).endswith(found[3] or ""):
        raise NotFoundError(f"Up to call {version.number}, no message of this conversation has the handle {name}.")
    return records[seq].sources[part]
