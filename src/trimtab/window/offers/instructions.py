"""The harness's standing instructions: project files, the environment and loaded skills. Whole, newest copy only."""

from trimtab.blocks import Offer
from trimtab.window.offers.scene import Scene


def offers(scene: Scene, room: int) -> list[Offer]:
    """Where not all fit, the first to have come stay: a project's own file comes before any skill."""
    return [
        scene.quote("instruction", source, start, end, "", 1 / (1 + rank), source.original[start:end])
        for rank, (source, (start, end, *_)) in enumerate(scene.archive.standing.in_force())
        if not (scene.shows(source, start, end) or source in scene.archive.freshness.fates)
    ]
