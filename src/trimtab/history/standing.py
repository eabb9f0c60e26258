"""The harness's standing instructions that are in force: project files, the environment and loaded skills."""

from trimtab.history.authors import Voiced, voices
from trimtab.history.transcript import Reader, Record, Source, Transcript


class Standing(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._latest: dict[str, tuple[Source, Voiced]] = {}

    def in_force(self) -> list[tuple[Source, Voiced]]:
        """The newest copies, in the order in which they first came. System messages are not among them."""
        self._latest |= _instructions_in(self._transcript.records[self._read :])
        self._read = len(self._transcript)
        return list(self._latest.values())

    def _unread(self, records: list[Record]) -> bool:
        return not _instructions_in(records)


def _instructions_in(records: list[Record]) -> dict[str, tuple[Source, Voiced]]:
    return {
        span.key or source.original[span.start : span.end]: (source, span)
        for record in records
        for source in record.sources
        if source.kind in ("user", "result")
        for span in voices(source)
        if span.purpose == "standing"
    }
