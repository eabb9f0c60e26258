"""What the user's earlier messages make of a later one: an announced text, or a line in a role."""

from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter

from trimtab.history.authors import voices
from trimtab.history.rules.bearing import Setting
from trimtab.history.rules.statements import Statement
from trimtab.history.transcript import Record, Source, Transcript

_LONGEST_PLAY = 60  # turns. A new process reads this far back for the start of a role.


def setting_of(source: Source, transcript: Transcript, by_turn: Mapping[int, list[Statement]]) -> Setting:
    """An answer that came through a tool counts as a message. A copy that was sent before does not."""
    setting: Setting = "plain"
    last = transcript[source.seq].turn
    for turn in range(max(last - _LONGEST_PLAY, 1), last + 1):
        if setting == "announced" and _is_only_a_paste(transcript[transcript.requests[turn - 1]]):
            setting = "plain"
        for spoken, said in groupby(by_turn.get(turn, ()), attrgetter("source")):
            if spoken is source:
                return setting
            if spoken.original != source.original:
                setting = next(said).reading.within(setting).message.next_setting
    return setting


def _is_only_a_paste(request: Record) -> bool:
    authors = {span.voice for source in request.sources for span in voices(source)}
    return "user" not in authors and bool(authors - {"harness"} or request.message.media_bytes)
