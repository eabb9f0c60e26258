"""Finding the archived passages that match a step or a question."""

from collections.abc import Callable, Container
from heapq import nlargest

from trimtab.intake.terms import term_set
from trimtab.memory.archive import Archive
from trimtab.memory.index import Passage

HITS = 16
IN_VIEW = 0.6
USER_WEIGHT = 1.4
NEIGHBOUR = 0.3
RUN_MESSAGES = 4
RUN_CHARS = 220
RUN_DECAY = 0.93


def matches(
    archive: Archive,
    query: str,
    before_seq: int,
    in_view: Container[str],
    eligible: Callable[[Passage], bool],
    hits: int = HITS,
) -> list[tuple[float, list[Passage]]]:
    """Runs of passages with their scores, best first. A score of 1 is worth one term that occurs only once.

    A match in a short message runs on into the next few, since in brisk dialogue the answer follows the name.
    """
    index = archive.index
    rarities = index.rarities(term_set(query), before_seq)
    if not rarities:
        return []
    weights = {term: rarity * (IN_VIEW if term in in_view else 1) for term, rarity in rarities.items()}
    scores = index.search(weights)
    best = [p for p in nlargest(hits * 4, scores, key=scores.__getitem__) if p.source.seq < before_seq]
    by_message: dict[int, float] = {}
    for passage in best:
        by_message.setdefault(passage.source.seq, scores[passage])
    runs = []
    for passage in best:
        if not eligible(passage):
            continue
        seq = passage.source.seq
        context = max(by_message.get(seq + step, 0.0) for step in (-2, -1, 1, 2))
        score = scores[passage] * (USER_WEIGHT if passage.source.kind == "user" else 1) + NEIGHBOUR * context
        run = _run(archive, passage, before_seq, eligible)
        if len(run) > 1:
            extra = term_set(" ".join(p.text for p in run[1:])) - term_set(passage.text)
            score += sum(weight for term, weight in weights.items() if term in extra)
        runs.append((score / index.top_rarity, run))
        if len(runs) == hits:
            break
    return sorted(runs, key=lambda run: -run[0])


def _run(archive: Archive, hit: Passage, before_seq: int, eligible: Callable[[Passage], bool]) -> list[Passage]:
    run, chars, seq = [hit], hit.end - hit.start, hit.source.seq
    if hit.source.kind not in ("user", "assistant") or len(hit.source.original) > RUN_CHARS:
        return run
    for passage in archive.index.passages[hit.number + 1 : hit.number + 4 * RUN_MESSAGES]:
        chars += passage.end - passage.start
        if chars > RUN_CHARS or passage.source.seq > min(seq + RUN_MESSAGES, before_seq - 1) or not eligible(passage):
            break
        run.append(passage)
    return run
