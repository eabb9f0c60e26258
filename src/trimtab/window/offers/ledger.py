"""The ledger: archived turns in order, each with its request, its actions and their outcomes, and its conclusion.

Every part has a worth by its kind, which falls with its age. The note takes the worthiest, so old turns thin out
first, and failures, refusals and unknown outcomes go last. Of what a model's summary covers, only the calls that
act on the world remain, and the turns that are anchored.
"""

import time
from collections.abc import Iterator
from functools import partial
from itertools import filterfalse

from trimtab.blocks import Block, Offer, Span
from trimtab.history.outcomes import may_change
from trimtab.history.plans import only_announces
from trimtab.history.transcript import Record, Source
from trimtab.history.turns import Turn, is_the_harnesses, turn_holding, unanswered
from trimtab.jsonio import encode
from trimtab.text.passages import clip
from trimtab.text.terms import term_set
from trimtab.window.offers.actions import Actions
from trimtab.window.offers.said import paragraphs, request_parts, sentence
from trimtab.window.offers.scene import LABEL_TOKENS, Scene
from trimtab.window.sections import LEDGER

_EXCHANGE = 2.0
"""A request's lead with its reply's. The other worths, here and in `actions`, are set against this."""
_SMALL_TALK, _WITH_EFFECTS, _ANCHORED = 0.15, 1.4, 3.0
_REST_OF_REQUEST, _REST_OF_REPLY, _REMARK, _ANNOUNCEMENT = 1.8, 1.9, 1.1, 0.2
_WITHOUT_CALLS = 0.6
"""For the rest of a reply that follows no call. One that follows calls sums up what they found."""
_LEAST_WORTH = 0.45
"""Below this, the room is better left to the working set, or empty."""
_CONSIDERED = 1.5
"""Turns are read whole, going back, until their exchanges alone would fill the room this many times over."""
_SAME_SUBJECT, _TURNS_TO_RETRACT = 0.4, 2
_REFERENTS = 8
_FEWEST_READS_COUNTED = 3
_POINTER_CHARS, _SENDER_CHARS = 200, 60
_TELLING_BYTES = 120
"""A remark shorter than this seldom holds a finding."""
_SENTENCES_CONSIDERED = 1000
_TYPICAL_TOKENS = 40
"""A longer sentence counts as this long, since it may not fit and must not keep others from being offered."""
_LEAST_DOUBT, _DOUBT_WEIGHT, _DOUBT_POWER = 0.01, 2.5, 0.25
"""A sentence that may be a rule, though it is not taken for one, keeps a place by its odds whatever its age."""


def offers(scene: Scene, room: int) -> list[Offer]:
    transcript, starts = scene.transcript, scene.archive.rules.task_starts
    # These keep their place however old they are: what opened the work, is still open, or what a rule points at.
    anchors = [*starts[:1], *starts[-1:], *(request.seq for request in unanswered(transcript))]
    anchors += [block.span.seq for block in scene.taken if block.kind == "referent" and block.span][:_REFERENTS]
    anchored = {transcript[seq].turn for seq in anchors}
    made: list[Offer] = []
    later: dict[int, _Exchange] = {}
    size, actions, end = 0, Actions(scene, room * _CONSIDERED), len(transcript)
    # A turn that follows an anchored one may take back what that concluded.
    wanted = {number + after for number in anchored for after in range(_TURNS_TO_RETRACT + 1)}
    openings = [transcript.requests[n - 1] if n else 0 for n in wanted if n <= len(transcript.requests)]
    while end:
        is_recent = size <= room * _CONSIDERED and not scene.is_summarised(end - 1)
        seq = end - 1 if is_recent else max([actions.last_wanted_before(end), *(at for at in openings if at < end)])
        if seq < 0:
            break
        turn = turn_holding(transcript, seq)
        number, end = turn.records[0].turn, turn.records[0].seq
        if not (is_recent or number in wanted) or turn.records[-1].seq < scene.archive.hidden_before:
            made += actions.offers(turn, [], is_far=True)
            continue
        following = [later[at] for at in range(number + 1, number + _TURNS_TO_RETRACT + 1) if at in later]
        later[number] = exchange = _Exchange(scene, turn, number in anchored, following)
        made += (*exchange.offers(actions.worth_reading(turn)), *actions.offers(turn, exchange.needed, is_far=False))
        size += sum(offer.tokens + LABEL_TOKENS for offer in exchange.core)
    return [offer for offer in dict.fromkeys([*made, *_possible_rules(scene, room)]) if offer.score >= _LEAST_WORTH]


def _possible_rules(scene: Scene, room: int) -> Iterator[Offer]:
    """The best for their size, as the selector will rank them, until they alone would more than fill the room."""
    said = scene.archive.rules.all[-_SENTENCES_CONSIDERED:] if scene.draft.policy.capture_rules else []
    doubtful = [s for s in {statement.text: statement for statement in said}.values() if s.worth > _LEAST_DOUBT]
    doubtful.sort(key=lambda s: len(s.text) ** LEDGER.thrift / s.worth**_DOUBT_POWER)
    left = room * _CONSIDERED
    for statement in doubtful:
        # One that is offered with its turn costs nothing more to weigh.
        if (left < 0 and statement not in scene.sentences) or statement.is_small_talk or statement.one_off:
            continue
        if not scene.shows(statement.source, statement.start, statement.end):
            offer = sentence(scene, statement)
            needs = [sentence(scene, s) for s in statement.needs if not scene.shows(s.source, s.start, s.end)]
            left -= min(offer.tokens, _TYPICAL_TOKENS)
            if (worth := _DOUBT_WEIGHT * statement.worth**_DOUBT_POWER) > offer.score:
                offer.score, offer.needs = worth, needs
                yield offer


class _Exchange:
    """What was said in one turn. Its core, the leads of the request and the reply, stays or leaves together."""

    def __init__(self, scene: Scene, turn: Turn, is_anchored: bool, later: list["_Exchange"]) -> None:
        self._scene, self._turn, self._is_anchored = scene, turn, is_anchored and bool(turn.request)
        request, reply = turn.request, turn.reply
        self._said = scene.archive.rules.said_in(request.seq) if request else []
        asked, self._asked_besides = request_parts(scene, request) if request else ([], [])
        answered = paragraphs(scene, reply, "assistant") if reply else []
        self._answered_besides = answered[1:]
        is_archived = any(record.seq not in scene.in_view for record in turn.records)
        if not asked and request and is_archived:
            asked = _pointer(scene, request)
        self.core = asked + answered[:1]
        self._subject = reply.derived(_subject) if reply else frozenset()
        corrections = [
            sentence(scene, other)
            for statement in self._said
            + (scene.archive.rules.outdated_in(reply.text, turn.records[0].turn) if reply else [])
            for other in statement.needs
            if not scene.shows(other.source, other.start, other.end)
        ]
        revisions = [
            offer for exchange in later if exchange.may_revise(self, exchange is later[0]) for offer in exchange.core
        ]
        self.needed = [*self.core, *corrections, *revisions]
        """What any part of this turn must be read with."""

    def may_revise(self, earlier: "_Exchange", is_next: bool) -> bool:
        """Whether this turn may take back what an earlier one concluded."""
        if is_next and any(statement.is_correction for statement in self._said):
            return True
        shared = len(self._subject & earlier._subject)
        return shared > 1 and shared >= _SAME_SUBJECT * min(len(self._subject), len(earlier._subject))

    def offers(self, records: list[Record]) -> Iterator[Offer]:
        """`records` are those of the turn whose remarks may be worth a place."""
        scene, turn = self._scene, self._turn
        fresh = scene.freshness(turn.records[-1].seq)
        worth = _EXCHANGE * fresh
        is_greeting = not turn.request or scene.archive.rules.is_small_talk(turn.request.seq)
        if is_greeting and len(turn.records) <= 2:
            worth, fresh = worth * _SMALL_TALK, fresh * _SMALL_TALK**0.5
        elif any(may_change(call) for record in turn.records for call in record.results):
            worth *= _WITH_EFFECTS
        asked = _ANCHORED if self._is_anchored else _REST_OF_REQUEST * fresh
        yield from self._scored(self.core[:1], max(worth, _ANCHORED * self._is_anchored), absolute=True)
        yield from self._scored(self._asked_besides, asked)
        if not scene.is_summarised(turn.records[-1].seq):
            reports = any(record.results for record in turn.records)
            rest = _REST_OF_REPLY * fresh**0.7 * (1 if reports else _WITHOUT_CALLS)
            yield from self._scored(self._answered_besides, rest)
        for record in records:
            said = record.prose
            if said and said.text and said not in (turn.request, turn.reply) and record.seq not in scene.whole:
                yield from self._remarks(said)

    def _remarks(self, said: Source) -> Iterator[Offer]:
        """What was said between calls."""
        scene = self._scene
        if said.kind == "user":
            lead, rest = request_parts(scene, said)
            yield from self._scored(lead + rest, _REST_OF_REQUEST * scene.freshness(said.seq))
        elif sender := scene.transcript[said.seq].message.sender:
            parts = paragraphs(scene, said, f"from the agent {clip(sender, _SENDER_CHARS)}")
            yield from self._scored(parts, _REST_OF_REPLY * scene.freshness(said.seq))
        elif said.kind == "assistant" and said not in scene.archive.lessons.by_source:
            worth = _ANNOUNCEMENT if said.derived(only_announces) else _REMARK
            worth *= min(len(encode(said.text[:_TELLING_BYTES])) / _TELLING_BYTES, 1) ** 0.5
            worth *= scene.freshness(said.seq) ** 1.5
            if worth >= _LEAST_WORTH and not scene.is_summarised(said.seq):
                yield from self._scored(paragraphs(scene, said, "assistant"), worth)

    def _scored(self, parts: list[Offer], worth: float, absolute: bool = False) -> Iterator[Offer]:
        for part in parts:
            part.score = worth if absolute else part.score * worth
            part.needs = [*part.needs, *(offer for offer in self.needed if offer is not part)]
            yield part


def _subject(reply: Source) -> frozenset[str]:
    return term_set(reply.text[:400])


def _pointer(scene: Scene, request: Source) -> list[Offer]:
    """A line in the place of a request whose words stand elsewhere."""
    if request.seq in scene.in_view:
        return [
            _line(
                scene,
                request,
                f"[in full after this note; the steps below came after it] {clip(request.own_words, _POINTER_CHARS)}",
            )
        ]
    is_elsewhere = any(b.kind == "rule" and b.span and b.span.seq == request.seq for b in scene.taken)
    return [_line(scene, request, "[quoted above]")] if is_elsewhere else []


def _line(scene: Scene, request: Source, text: str) -> Offer:
    block = partial(Block, "action", text, f"{request.handle} user", span=Span(request.seq, request.part, 0, 0))
    return Offer(block, scene.count(text) + LABEL_TOKENS, 1.0)


def in_order(scene: Scene, blocks: list[Block], horizon: int) -> list[Block]:
    """The range that is archived, any summary, and then the lines, with a count of what lies between them."""
    transcript = scene.transcript
    laid = [block for block in blocks if not block.span]
    if horizon:
        start, end = (time.strftime("%Y-%m-%d %H:%M", time.gmtime(transcript[seq].time)) for seq in (0, horizon - 1))
        times = start if start == end else f"{start} to {end[11:] if start[:10] == end[:10] else end}"
        laid.insert(0, Block("progress", f"{horizon} messages, {times} UTC", transcript.range_handle(0, horizon - 1)))
    lines = sorted(((b.span, b) for b in blocks if b.span), key=lambda pair: (*pair[0][:3], -pair[0].end))
    # A harness's opening messages are no turn.
    previous = next((seq for seq in transcript.requests if not is_the_harnesses(transcript[seq])), 0) - 1
    for span, block in lines:
        if span.seq - previous > 1 and (between := _between(scene, previous + 1, span.seq)):
            laid.append(Block("progress", f"[{between}]"))
        laid.append(block)
        previous = span.seq
    return laid


def _between(scene: Scene, first: int, end: int) -> str:
    transcript = scene.transcript
    turns = transcript[end - 1].turn - transcript[first].turn + (transcript[first].message.role == "user")
    if turns:
        return _counted(turns, "turn")
    archive, shown = scene.archive, scene.in_view.__contains__
    reads = [*filterfalse(shown, archive.calls.reads.seqs(first, end))]
    # A file's edits share a line, wherever they fall in the turn.
    changes, edits, folded = archive.calls.changes, archive.files.used_by, archive.lessons.by_source
    placed = zip(changes.seqs(first, end), changes.sources(first, end), strict=True)
    others = [seq for seq, call in placed if not (shown(seq) or call in edits or call in folded)]
    if not others and len(reads) < _FEWEST_READS_COUNTED:
        return ""
    kinds = sorted([(reads, "read"), (others, "other call")], key=lambda kind: kind[0][:1])
    return ", ".join(_counted(len(seqs), noun) for seqs, noun in kinds if seqs)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count > 1)}"
