"""Automatic recall: what the archive has to add to a new step. For most steps it is nothing."""

from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import islice, repeat
from operator import contains

from trimtab.blocks import Offer
from trimtab.history.outcomes import frame_of
from trimtab.history.search.index import Passage, passages_of
from trimtab.history.search.matching import Match, Search
from trimtab.history.search.mentions import mentions
from trimtab.history.transcript import Source, Transcript
from trimtab.history.turns import result_of
from trimtab.text.identifiers import names
from trimtab.window.draft import Draft
from trimtab.window.offers.files import passages
from trimtab.window.offers.labels import LABEL_CHARS
from trimtab.window.offers.quoting import Quoter, with_needs
from trimtab.window.offers.scene import Scene
from trimtab.window.render import RECALL_TOOL
from trimtab.window.selector import fitted_insert
from trimtab.window.sight import Sight

# Shares of the room for data. Recalled text is paid for in full, so only a question is worth much of it.
_QUESTION_SHARE, _MOST_FOR_A_QUESTION = 0.47, 2000
_PASSING_SHARE, _LEAST_IN_PASSING = 0.01, 200
_MAKE_DO = 0.5  # Where this much of a question's share is free, the rest is not worth a compaction.
_NEAR_BEST = 0.3  # Matches below this share of the best score seldom hold the answer.
_MOST_WEIGHED = 100  # More matches than any room holds. It bounds the cost where most are repeats or in view.
_EDITED_FILES = 20  # The latest ones. It bounds the cost of a question after a change to a whole tree.
_TELLING_CHARS = 12  # A shorter result, such as "ok", may stand in the view as that of another call.
_SEARCHED_CHARS = 100_000  # Bounds the cost of checking that the step does not hold a passage already.


def recall(draft: Draft, room: int) -> None:
    transcript, entries, host = draft.transcript, draft.entries, draft.last_host() or 0
    newest, at = transcript[-1 if (seq := entries[host].seq) is None else seq], host + 1
    while at and entries[at - 1].step == newest.step:
        at -= 1
    if not draft.memo.horizon and not any(entry.patch.results or entry.patch.text for entry in entries[:at]):
        return
    sight = draft.situation.sight.look_at(entries[:at], draft.archive)
    if not (end := min(max(draft.memo.horizon, sight.shortened_until), newest.step)):
        return
    step = [source for record in transcript.records[newest.step : newest.seq + 1] for source in record.sources]
    if any(source.tool.endswith(RECALL_TOOL) for source in step):
        return
    # A call made of words rather than identifiers, such as a search, asks something just as the user does.
    words = " ".join(s.text if s.kind == "call" and not s.names else s.own_words for s in step).strip()
    by_user = newest.message.role == "user"
    # Embedding the query takes longer than all the rest of a tool's step, whose words come from the view anyway.
    meaning = draft.situation.meaning if by_user else None
    if words and (words, newest.step) not in draft.searches:
        draft.searches[words, newest.step] = Search(draft.archive, words, newest.step, meaning)
    worded = draft.searches[words, newest.step].strong_matches(sight.whole) if words else None
    may_name = any(source.kind == "result" or source.names for source in step)
    named = mentions(draft.archive, step, end, sight.names) if may_name else []
    if not (worded or named):
        return

    # What stood beside an identifier is as wanted as the identifier, where the user names it.
    share = max(draft.data_room * _PASSING_SHARE, _LEAST_IN_PASSING) * (2 if named and by_user else 1)
    codes = {n for source in step for n in source.names if any(map(str.isdigit, n)) and any(map(str.isalpha, n))}
    if worded and by_user and _asks(words, names_new_code=bool(codes and not named and codes.isdisjoint(sight.names))):
        share = max(room_for_a_question(draft), share)
    room, maker = min(room, int(share)), _Offers(draft, sight, step)
    offers = [
        *maker.near_the_best(_without_lookalikes(transcript, worded or (), codes, named), room),
        *filter(None, (maker.offer(run, score) for score, run in named)),
    ]
    if by_user:
        offers += _edited_lines(draft, sight, step, max((offer.score for offer in offers), default=1.0) * 2)
    if offers and (insert := fitted_insert(draft, "recall", offers, room)):
        draft.attach(insert, host)
        spans = (block.span for block in insert.blocks if block.span)
        for source in dict.fromkeys(transcript[span.seq].sources[span.part] for span in spans):
            draft.decide("recalled", "it matches the newest step and adds to the view", source)


def _edited_lines(draft: Draft, sight: Sight, step: list[Source], score: float) -> Iterator[Offer]:
    """What the user names, as it now stands in a changed file. No single message need show that any more."""
    asked = {name for source in step for name in names(source.own_words)}
    changed = [file for file in draft.archive.files if file.changed] if asked else []
    if not changed:
        return
    scene = Scene(draft, draft.entries)
    for file in nlargest(_EDITED_FILES, changed, key=lambda file: file.last_use):
        holding = (p for p in passages(draft.archive, file, scene.whole) if any(name in p.text for name in asked))
        parts = ((p, part.unit) for p in holding for part in p.parts if asked.intersection(part.names))
        for passage, unit in islice((pair for pair in parts if pair[0].origin(pair[1]).kind == "call"), 1):
            if not sight.shows(passage.line_at(unit.start).source, passage.text[unit.start : unit.end]):
                yield passage.offer(scene, file, unit.start, unit.end, score)


def _asks(words: str, names_new_code: bool) -> bool:
    """It has a question mark, or is one sentence, as a request for something is. Each sentence is a line.

    A request about a code that has not come up before is a new errand, and matches only others of its kind.
    """
    return "?" in words or "？" in words or not ("\n" in words or names_new_code)


def room_for_a_question(draft: Draft) -> float:
    share = min(draft.data_room * _QUESTION_SHARE, _MOST_FOR_A_QUESTION)
    return min(share, draft.free) if draft.free >= share * _MAKE_DO else share


def _without_lookalikes(
    transcript: Transcript, matches: Iterable[Match], codes: set[str], named: list[Match]
) -> Iterator[Match]:
    """Where the step names a code such as SH-7013, only the turns that have it: the others are about other codes."""
    turns = {transcript[passage.source.seq].turn for _, (passage,) in named if codes.intersection(passage.names)}
    return (match for match in matches if not turns or transcript[match.run[0].source.seq].turn in turns)


class _Offers:
    """Turns matches into offers of what is current and not yet in view."""

    def __init__(self, draft: Draft, sight: Sight, step: list[Source]) -> None:
        def shown(passage: Passage) -> bool:
            source, text = passage.source, passage.text
            if sight.quotes(source, passage.start, passage.end):
                return True
            if source.kind == "result" and len(text) < _TELLING_CHARS:
                return source.seq in sight.whole or (source.seq, source.part) in sight.quoted
            return sight.shows(source, text) or any(map(contains, fresh, repeat(text.strip())))

        self._transcript, fresh = draft.transcript, [source.text[:_SEARCHED_CHARS] for source in step]
        self._quoter = Quoter(draft.archive, draft.count, shown)

    def near_the_best(self, matches: Iterable[Match], room: int) -> list[Offer]:
        """Enough to fill the room. The best match sets the bar for the rest, even if it is in view already."""
        holds, offers = self._quoter.holds, list[Offer]()
        best: Match | None = None
        seen: set[tuple[str, ...]] = set()
        for score, run in islice(matches, _MOST_WEIGHED):
            if room <= 0 or (best and score < best.score * _NEAR_BEST):
                break
            parts = run
            if not all(map(holds, run)):
                parts = [part for excerpt in run for part in ([excerpt] if holds(excerpt) else _passages_in(excerpt))]
            best = best or (Match(score, parts) if any(map(holds, parts)) else None)
            # A short reply such as "Yes." means something else each time, as may any result of another call.
            said = tuple([part.text for part in parts])
            is_repeat = said in seen and len("".join(said)) >= _TELLING_CHARS and not run[0].source.call
            seen.add(said)
            if not is_repeat and (offer := self.offer(parts, score)):
                room -= offer.tokens
                offers.append(offer)
        if best and offers and offers[0].score < best.score:
            # The note has it, but the messages around it make no sense without it.
            offers += [self._quoter.passage(p, best.score) for p in filter(holds, best.run) if not p.source.call]
        return offers

    def offer(self, run: list[Passage], score: float) -> Offer | None:
        """A run that adds to the view comes whole or not at all, so that no answer is parted from its question."""
        parts = [part for passage in filter(self._quoter.holds, run) for part in self._with_result(passage)]
        if not any(map(self._quoter.may_quote, parts)):
            return None
        offer = self._quoter.passage(parts[0], score)
        if offer.needs or parts[1:]:
            offer.needs = with_needs([offer, *map(self._quoter.passage, parts[1:])])[1:]
        return offer

    def _with_result(self, passage: Passage) -> list[Passage]:
        """A call comes with the start of its result, or not at all. A result has its call as its label."""
        if passage.source.kind != "call":
            return [passage]
        if (result := result_of(self._transcript, passage.source)) is None:
            return []
        framed = frame_of(result).start if result.text is result.original else 0
        opening = list(islice((part for part in passages_of(result) if part.end > framed), 1))
        if not all(map(self._quoter.holds, opening)):
            return []
        is_label = opening and len(passage.source.text) <= LABEL_CHARS
        return [*([] if is_label else [passage]), *filter(self._quoter.may_quote, opening)]


def _passages_in(excerpt: Passage) -> list[Passage]:
    return [passage for passage in passages_of(excerpt.source) if excerpt.start <= passage.start < excerpt.end]
