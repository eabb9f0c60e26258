"""One call, as the model saw it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

from trimtab.debug.shown import (
    EDITS,
    Decided,
    Shown,
    addition_id,
    decisions_in,
    message_blocks,
    number_repeats,
    prompt_blocks,
    scale_to,
)
from trimtab.debug.timeline import CallSummary, Timeline
from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.engine.incoming import chain_of, seed_of
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.receiving import Receiver
from trimtab.history.transcript import Transcript, handle_of
from trimtab.intake.counting import load_tokenizer
from trimtab.jsonio import DIGEST_CHARS, mend
from trimtab.messages import Json, Message
from trimtab.policy import Policy
from trimtab.store.codec import to_stored
from trimtab.store.manifest import LoggedOutcome
from trimtab.window.editor import Editor
from trimtab.window.view import UNEDITED, Entry, Routed


class LaterEdit(NamedTuple):
    """What a later call did to a block."""

    call: int
    action: str
    reason: str


class Version:
    """A numbered call. All of it is read from the log: no policy runs."""

    def __init__(self, timeline: Timeline, number: int) -> None:
        self.timeline, self.number, self.conversation = timeline, number, timeline.row.id
        self.logged = LoggedCall(timeline.log, timeline.row, number, timeline.calls)
        self.wire, self.manifest = self.logged.wire, self.logged.manifest
        self.branch = [call.number for call in self.logged.ancestry]
        self.observed = self.manifest.observed
        self._lengths = list(accumulate(len(call.added) for call in self.logged.ancestry))
        self._links: dict[int, str] = {}

    @property
    def summary(self) -> CallSummary:
        return self.timeline.summaries([self.number])[0]

    @property
    def tokens(self) -> int:
        """The size of the request that was sent."""
        return sum(block.tokens for block in self.blocks) if self.observed else self.manifest.tokens

    @property
    def policy(self) -> Json:
        """The settings that made it."""
        return self.logged.policy()

    @property
    def outcome(self) -> Json:
        """What `record` logged of the reply."""
        return to_stored(self.logged.outcome() or LoggedOutcome())

    @property
    def decisions(self) -> list[Json]:
        return [to_stored(decision) for decision in self.manifest.decisions]

    def request(self) -> Json:
        """The body that was sent. For an observed call that is the caller's own."""
        return self.original() if self.observed else self.logged.request()

    def original(self) -> Json:
        """The body as the caller gave it, with the whole history."""
        return self.logged.envelope().assemble(self.history(), Routed())

    def history(self) -> list[Json]:
        """Each message as the caller last spelt it: cache markers move between calls."""
        digests = dict(enumerate(body for body, _ in self.logged.digests()))
        for number in self.branch:
            manifest = self.timeline.manifests[number]
            digests |= {entry.seq: entry.body for entry in manifest.entries if entry.seq is not None}
            digests |= {message.seq: message.body for message in manifest.respelled}
        bodies = self.timeline.log.bodies(self.timeline.row.family, digests.values())
        return [bodies[digest] for digest in digests.values()]

    def arrival_of(self, seq: int) -> int:
        return self.branch[bisect_right(self._lengths, seq)]

    def handle_of(self, seq: int, part: int) -> str:
        """The handle by which the model and `Conversation.expand` know a text."""
        if seq not in self._links:
            # Each call logs its history's hash, so only the messages that arrived with this one are hashed again.
            at, ancestry = bisect_right(self._lengths, seq), self.logged.ancestry
            start = ancestry[at - 1].tip if at else seed_of(self.timeline.row.owner, self.wire.name)
            places, reader = range(self._lengths[at - 1] if at else 0, self._lengths[at]), Receiver(self.wire, None)
            identities = [
                added[DIGEST_CHARS:] or reader.receive(self.transcript[place].arrival.raw, place)[0].identity
                for place, added in zip(places, ancestry[at].added, strict=True)
            ]
            self._links.update(zip(places, chain_of(start, identities), strict=True))
        return handle_of(seq, part, self._links[seq])

    @cached_property
    def editor(self) -> Editor:
        count = load_tokenizer(None)
        return Editor(self.wire, cache(lambda text: count(mend(text))))

    @cached_property
    def transcript(self) -> Transcript:
        """The whole history of its branch."""
        return self.transcribe((raw, self.wire.read(raw)) for raw in self.history())

    def transcribe(self, messages: Iterable[tuple[Json, Message]]) -> Transcript:
        policy = Policy(dense_json=False, tools=self.policy.get("tools", {}))
        return Transcript.of(policy, self.wire.itemised, messages)

    @cached_property
    def entries(self) -> list[Entry]:
        return self._entries(self.editor)

    def _entries(self, editor: Editor) -> list[Entry]:
        if not self.observed:
            return self.logged.view(editor).entries
        built = (editor.build(r.seq, r.step, "", r.arrival.raw, UNEDITED, (), ()) for r in self.transcript.records)
        return [entry for entry in built if entry]

    @cached_property
    def uncounted_blocks(self) -> list[Shown]:
        """For readers that need no sizes, which are most of the cost of `blocks`."""
        return self._laid_out(Editor(self.wire, len))

    @cached_property
    def blocks(self) -> list[Shown]:
        """The request in reading order. Within each zone their tokens add up to the logged size."""
        blocks = self._laid_out(self.editor)
        for block in blocks:
            block.tokens += self.editor.count(block.before + block.text + block.after) or 1
        if not self.observed:
            scale_to(blocks, self.manifest.zones)
        return blocks

    def _laid_out(self, editor: Editor) -> list[Shown]:
        entries = self.entries if editor is self.editor else self._entries(editor)
        prompt = self.logged.envelope().assemble([], Routed() if self.observed else self.manifest.routed)
        blocks = [*prompt_blocks(editor, prompt, entries), *message_blocks(editor, entries)]
        number_repeats(blocks)
        edited = [block.seq or 0 for block in blocks if block.state == "edited"]
        since = bisect_right(self._lengths, min(edited)) if edited else len(self.branch)
        decisions = defaultdict(list)
        for seq, found in self._decisions(self.branch[since:]):
            decisions[seq].append(found)
        for block in blocks:
            block.hidden = bool(self.manifest.served and block.seq is not None and block.tool in TOOL_NAMES)
            if block.seq is not None:
                block.arrived = self.arrival_of(block.seq)
                edits = [d for d in decisions[block.seq] if d.action in EDITS and d.part in (None, block.part)]
                if edits and block.state == "edited":
                    block.state, block.reason = edits[-1].action, f"at call {edits[-1].call}: {edits[-1].reason}"
        return blocks

    def zone_text(self, zone: str) -> str:
        """The exact text of one zone, fences and labels included."""
        texts = (
            f"{'' if block.fence and block.before[:1] != '<' else chr(10) * 2}{block.before}{block.text}{block.after}"
            for block in self.blocks
            if block.zone == zone
        )
        return "".join(texts).removeprefix("\n\n")

    def _decisions(self, numbers: Iterable[int]) -> Iterator[tuple[int, Decided]]:
        """Each edit or removal that these calls made, with the position of its message."""
        for number in numbers:
            for found in decisions_in(number, self.timeline.manifests[number]):
                yield from ((seq, found) for seq in found.seqs)

    def fates(self, path: list[int] | None = None) -> dict[str, LaterEdit]:
        """The first thing that a later call did to each block, by id. `path` defaults to the newest branch."""
        later = [] if self.observed else self.timeline.after(self.number) if path is None else path
        waiting = defaultdict(list)
        for block in self.blocks:
            if block.seq is not None and not block.fence:
                waiting[block.seq].append(block)
        fates: dict[str, LaterEdit] = {}
        for seq, found in self._decisions(takewhile(lambda _: waiting, later)):
            for block in waiting.pop(seq, ()):
                if found.part in (None, block.part):
                    fates[block.id] = LaterEdit(found.call, found.action, found.reason)
                else:
                    waiting[seq].append(block)
        standing = {block.id for block in self.blocks if block.fence}
        for delta in self.timeline.deltas(later, self.logged.entries):
            if not standing:
                break
            was, now = (
                {addition_id(block.kind, block.text) for entry in entries for block in entry.blocks}
                for entries in (delta.removed, delta.manifest.entries if delta.removed else ())
            )
            for gone in standing & (was - now):
                fates[gone] = LaterEdit(delta.number, "removed", delta.manifest.reason or "it was replaced")
                standing.remove(gone)
        return fates

    def __repr__(self) -> str:
        return f"Version(conversation={self.conversation!r}, number={self.number})"
