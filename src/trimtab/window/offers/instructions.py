"""The harness's standing instructions: project files, the environment and loaded skills. Whole, newest copy only."""

from trimtab.blocks import Offer
from trimtab.history.authors import Voiced, voices
from trimtab.history.transcript import Source, Transcript
from trimtab.window.offers.scene import Scene


def standing(transcript: Transcript) -> list[tuple[Source, Voiced]]:
    """Those in force, in the order in which they first came. System messages stay as messages, and are not here."""
    latest = {
        span.key or source.original[span.start : span.end]: (source, span)
        for record in transcript.records
        for source in record.sources
        if source.kind in ("user", "result")
        for span in voices(source)
        if span.purpose == "standing"
    }
    return list(latest.values())


def offers(scene: Scene, room: int) -> list[Offer]:
    """Where not all fit, the first to have come stay: a project's own file comes before any skill."""
    return [
        scene.quote("instruction", source, start, end, "", 1 / (1 + rank), source.original[start:end])
        for rank, (source, (start, end, *_)) in enumerate(standing(scene.transcript))
        if not (scene.shows(source, start, end) or source in scene.archive.freshness.fates)
    ]
