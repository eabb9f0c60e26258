"""Which results still hold: newer reads replace older ones, and writes make them stale."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from trimtab.history.actions import action_of
from trimtab.history.authors import voices
from trimtab.history.files import File, Files, name_read_by
from trimtab.history.outcomes import ending_of, may_change
from trimtab.history.transcript import Reader, Source, Transcript
from trimtab.jsonio import canonical
from trimtab.policy import names_tool
from trimtab.text.identifiers import numbers
from trimtab.text.sentences import sentence_spans
from trimtab.text.terms import term_set

_ECHO_MESSAGES, _ECHO_CHARS = 20, 20_000  # How far after a result, and into a text, to look for its values.

Question = tuple[str, tuple[File, ...]]
"""What a call asked of its tool: the arguments that matter, and the files that they meant."""


class Fate(NamedTuple):
    """Why a text is no longer current, and which later text made it so."""

    kind: Literal["superseded", "stale", "edited", "repeated"]
    """`edited` is stale in known places only. `repeated` is an earlier answer from a tool that may have had
    effects: it stays on record, but is not quoted as the current value."""
    by: Source


class Freshness(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._fates: dict[Source, Fate] = {}
        self._files = Files()
        self._invalidated = [name for tool in transcript.policy.tools.values() for name in tool.invalidates]
        self._failures: dict[tuple[str, Question], list[Source]] = defaultdict(list)
        self._latest: dict[str, dict[Question, Source]] = defaultdict(dict)
        self._removed: dict[Source, list[tuple[int, int]]] = defaultdict(list)
        # Results that bear only on each other wait in groups, so that a question about one need not read them all.
        self._answers: dict[tuple[str, Question], list[Source]] = defaultdict(list)
        """From tools that use no files, by what was asked."""
        self._reads: dict[str, list[Source]] = defaultdict(list)
        """Of single files, by name, since the last call that could not wait."""
        self._names_read: dict[Source, str] = {}
        """The name for each of those results and its call, even once its group has been read."""

    def catch_up(self) -> None:
        if self._read == len(self._transcript.records):
            return
        for record in self._transcript.records[self._read :]:
            for result in record.results:
                if result.asked_by:
                    self._take(result, result.asked_by)
        self._read = len(self._transcript)

    @property
    def files(self) -> Files:
        self._note_all_reads()
        return self._files

    @property
    def fates(self) -> dict[Source, Fate]:
        """Of all texts. To ask about a few, `fate` reads less of a conversation that has just been reopened."""
        self._note_all_reads()
        while self._answers:
            self._note_each(self._answers.popitem()[1])
        return self._fates

    def fate(self, source: Source) -> Fate | None:
        if source in self._names_read:
            self._note_each(self._reads.pop(self._names_read[source], ()))
        elif self._reads and source.call and action_of(source).uses:
            self._note_all_reads()
        elif self._answers and source.asked_by:
            self._note_each(self._answers.pop((source.tool, self._question(source, source.asked_by)), ()))
        return self._fates.get(source)

    def is_perishable(self, result: Source) -> bool:
        """Whether the policy says that this result can go out of date."""
        return result.declared.read_only or bool(self._invalidated and names_tool(self._invalidated, result.tool))

    def holds(self, source: Source, start: int, end: int) -> bool:
        """Whether these characters may be quoted."""
        fate = self.fate(source)
        if fate is None:
            return source.kind != "user" or not any(at < end and start < to for at, to in _passing(source))
        return fate.kind == "edited" and not any(start < to and at < end for at, to in self._removed[source])

    def on_record(self, source: Source) -> bool:
        """Whether the whole text may be passed on as what happened, though a later call may have a newer answer."""
        fate = self.fate(source)
        return fate is None or (fate.kind == "repeated" and not self._removed.get(source))

    def holding_lines(self, source: Source) -> list[tuple[int, int]]:
        """The runs of whole lines that may be quoted."""
        if (fate := self.fate(source)) and fate.kind != "edited":
            return []
        text, runs, at = source.text, [], 0
        for start, end in sorted(self._removed.get(source, ())):
            runs.append((at, text.rfind("\n", 0, start) + 1))
            at = max(at, text.find("\n", end - 1) + 1 or len(text))
        return [(start, end) for start, end in [*runs, (at, len(text))] if start < end]

    def current(self) -> list[Source]:
        """The latest result of each call to a read-only tool, where nothing has outdated it."""
        fates = self.fates
        return [
            result
            for tool, latest in self._latest.items()
            if self._transcript.policy.tool(tool).read_only
            for result in latest.values()
            if result not in fates and result not in self._files.used_by
        ]

    def _take(self, result: Source, call: Source) -> None:
        action, may_wait = action_of(call), not (result.declared.invalidates or self.is_perishable(result))
        if may_wait and not (action.uses or action.ends_in):
            self._answers[result.tool, self._question(result, call)].append(result)
        elif may_wait and (name := name_read_by(action)):
            self._reads[name].append(result)
            self._names_read[call] = self._names_read[result] = name
        else:
            self._note_all_reads()
            self._note_each([result])

    def _note_all_reads(self) -> None:
        while self._reads:
            self._note_each(self._reads.popitem()[1])
        self._names_read.clear()

    def _note_each(self, results: Iterable[Source]) -> None:
        for result in results:
            self._note_files(result, result.asked_by or result)
            self._note(result, result.asked_by or result)

    def _note_files(self, result: Source, call: Source) -> None:
        for loss, by in self._files.note(result, call):
            if loss.span is None:
                self._fates[loss.source] = Fate(loss.kind, by)
            elif loss.source not in self._fates or self._fates[loss.source].kind in ("edited", "repeated"):
                # A search's hits lose lines to reads of several files, which may be noted in any order.
                fate = self._fates.setdefault(loss.source, Fate("edited", by))
                if fate.kind == "edited" and (by.seq, by.part) < (fate.by.seq, fate.by.part):
                    self._fates[loss.source] = Fate("edited", by)
                self._removed[loss.source].append(loss.span)

    def _note(self, result: Source, call: Source) -> None:
        status, changes = ending_of(result).status, may_change(call)
        if status == "succeeded" or (changes and status in ("pending", "unknown")):
            self._invalidate(result)
        question = self._question(result, call)
        # An error replaces nothing, except that a command's failure is its answer, as when tests fail.
        if status != "succeeded" and not (status == "failed" and changes and action_of(call).shell):
            if result.declared.read_only:
                self._failures[result.tool, question].append(result)
            return
        replaces = result.declared.read_only or (not changes and bool(question[1]))
        if previous := self._latest[result.tool].get(question):
            self._files.withdraw(previous)
            self._outdate(previous, Fate("superseded" if replaces else "repeated", result))
        for failure in self._failures.pop((result.tool, question), ()):
            self._outdate(failure, Fate("superseded", result))
        self._latest[result.tool][question] = result

    def _question(self, result: Source, call: Source) -> Question:
        declared = result.declared
        keys = declared.keys if declared.read_only and any(key in result.arguments for key in declared.keys) else ()
        picked = {key: result.arguments.get(key) for key in keys} or result.arguments
        return canonical(picked) if picked else call.original.strip() or "{}", tuple(self._files.used_by.get(call, ()))

    def _invalidate(self, change: Source) -> None:
        declared, given = change.declared, change.arguments
        for tool, latest in self._latest.items() if declared.invalidates else ():
            for question, old in list(latest.items()) if names_tool(declared.invalidates, tool) else ():
                shared = [key for key in declared.keys or old.declared.keys if key in given]
                if all(str(old.arguments.get(key, given[key])) == str(given[key]) for key in shared):
                    self._outdate(old, Fate("stale", change))
                    del latest[question]

    def _outdate(self, old: Source, fate: Fate) -> None:
        """A value goes out of date together with the sentences in which the assistant passed it on."""
        self._fates[old] = fate
        if fate.kind == "repeated" or not self.is_perishable(old):
            return
        gone = _values(old.text) - _values(old.asked_by.text if old.asked_by else "")
        gone -= _values(fate.by.text if fate.kind == "superseded" else "")
        for record in self._transcript.records[old.seq + 1 : min(fate.by.seq, old.seq + _ECHO_MESSAGES)]:
            if record.message.role == "assistant" and (said := record.prose):
                spans = sentence_spans(said.text[:_ECHO_CHARS])
                if echoes := [(start, end) for start, end in spans if gone & _values(said.text[start:end])]:
                    self._fates[said] = Fate("edited", fate.by)
                    self._removed[said] += echoes


def _passing(source: Source) -> list[tuple[int, int]]:
    """The harness's reminders and attachments held only when they were sent, and its instructions are shown whole."""
    return [span[:2] for span in voices(source) if span.purpose not in (None, "summary")]


def _values(text: str) -> frozenset[str]:
    return term_set(text[:_ECHO_CHARS]) | numbers(text[:_ECHO_CHARS])
