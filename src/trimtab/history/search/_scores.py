"""How well each excerpt matches a query, by its own words and by those of the messages around it."""

from collections.abc import Container

from trimtab.history.search._words import Words
from trimtab.lazy import lazy
from trimtab.text.ranking import Query, summed

# People seldom restate their subject, so a term also counts for the messages around it: less for those before it than
# for those after, where the answer is, and half as much beyond a paragraph of text.
REACH, _BACKWARDS = 5, 0.6
_BEFORE, _AFTER = tuple(range(-1, -REACH - 1, -1)), tuple(range(1, REACH + 1))
_TALK = ("user", "assistant")
_FAINT = 0.1  # A weight too small to bring a message near the best.
# A term in this share of the excerpts, such as a speaker's name, is around every message. All get this much of its
# mean score, which saves most of a search's time.
_WIDESPREAD, _FEWEST_WIDESPREAD, _EVERYWHERE = 0.25, 50, 0.7
# A message's excerpts share its score, or long replies would crowd out what the user said. Past this, length is no
# further handicap.
_MOST_SHARES = 5


class Scores:
    """Of the excerpts before `end_seq`. What it keeps does not depend on the view, and so outlasts a compaction."""

    def __init__(self, words: Words, query: Query, end_seq: int) -> None:
        self.words, self.query, self.end_seq, self.end = words, query, end_seq, words.firsts[end_seq]

    @lazy
    def _by_term(self) -> list[dict[int, float]]:
        return list(self.words.ranker.term_scores(self.query, self.end))

    @lazy
    def by_own_words(self) -> list[int]:
        """The excerpts that hold any term, the best first."""
        return in_order(summed(self._by_term))

    def with_neighbours(self, skipped: Container[int]) -> dict[int, float]:
        """Each term counts once: as the excerpt has it, or as its neighbours do, unless they are `skipped`."""
        seqs, firsts, kinds = self.words.seqs, self.words.firsts, self.words.kinds
        nearby, beyond, everywhere = [], dict.fromkeys(self.by_own_words, 0.0), 0.0
        for scores in self._by_term:
            if len(scores) > max(self.end * _WIDESPREAD, _FEWEST_WIDESPREAD):
                floor, around = _EVERYWHERE * sum(scores.values()) / len(scores), {}
                everywhere += floor
            else:
                floor, around = 0.0, self._around(scores, skipped)
                nearby.append(around)
            for at, score in scores.items():
                if (more := score - around.get(seqs[at], floor)) > 0:
                    beyond[at] += more
        by_message = summed(nearby)
        # Only prose is found through its neighbours alone: a tool's text names its own subject.
        talk = [firsts[seq] for seq in by_message if kinds[seq] in _TALK and firsts[seq] < firsts[seq + 1]]
        ranked = dict.fromkeys(talk, 0.0) | beyond
        for at, score in ranked.items():
            seq = seqs[at]
            score += everywhere + by_message.get(seq, 0.0)
            ranked[at] = score if firsts[seq + 1] - firsts[seq] == 1 else score / self.shares(at)
        return ranked

    def shares(self, excerpt: int) -> int:
        """What its score was divided by, for the length of its message."""
        seq = self.words.seqs[excerpt]
        return min(self.words.firsts[seq + 1] - self.words.firsts[seq], _MOST_SHARES)

    def _around(self, scores: dict[int, float], skipped: Container[int]) -> dict[int, float]:
        """For each message, the best that one term scores in the messages around it."""
        seqs, fades, around = self.words.seqs, self.words.fades, dict[int, float]()
        own = {seqs[at]: scores[at] for at in sorted(scores, key=scores.__getitem__) if seqs[at] not in skipped}
        for end, weight, steps in ((-1, _BACKWARDS, _BEFORE), (self.end_seq, 1.0, _AFTER)):
            for seq, score in own.items():
                faded, faint = score * weight, score * _FAINT
                for step in steps:
                    if (other := seq + step) == end or (faded := faded * fades[other]) < faint:
                        break
                    if other not in around or faded > around[other]:
                        around[other] = faded
                    # From here on, that message's own score carries further.
                    if other in own and own[other] * weight >= faded:
                        break
        return around


def in_order(scores: dict[int, float]) -> list[int]:
    """The best first, and of equals the latest. Two sorts of plain numbers are faster than one of pairs."""
    return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)
