"""The one renderer: it fences and labels blocks so that no quoted text can pass for ours."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from trimtab.blocks import Block
from trimtab.history.outcomes import frame_of
from trimtab.history.transcript import Source, Transcript
from trimtab.window.sections import BY_FENCE
from trimtab.window.view import Fence, Insert

EXPAND_TOOL, RECALL_TOOL = "trimtab_expand", "trimtab_recall"

_SHORT_GAP = 12
"""A gap shorter than this is shown as it is, if it holds only punctuation or a list's numbering."""
_DAY_SECONDS = 86_400
_FIGURE = re.compile(r"\d(?![.)])")
_OUR_TAG = re.compile(r"-(?<=(?i:trimtab)-)(?i:[a-z-]+)(\d*)")  # A pattern that opens with a literal is far faster.
_SIGILS = re.compile(r"(?m)^[ \t]*(§+)")


def without_fences(text: str) -> str:
    """A message's text less what we added to it."""
    return re.sub(r"(?s)<(trimtab-[a-z-]+\d*)>.*?</\1>", "", text).strip()


def render(
    fence: Fence,
    blocks: Sequence[Block],
    chinese: bool,
    transcript: Transcript | None = None,
    expandable: bool = False,
    arranged: bool = False,
) -> Insert:
    """Quotations have their gaps marked. Unless `arranged`, they come last, in the conversation's order."""
    quoted = "\n".join([f"{block.source}\n{block.text}" for block in blocks])
    # A tag and a label sign that the quoted text does not contain, so it can neither close the one nor forge the other.
    taken = set(_OUR_TAG.findall(quoted))
    tag = f"trimtab-{fence}" + next(n for n in ("", *map(str, range(2, len(taken) + 3))) if n not in taken)
    sigil = "§" * (1 + max(map(len, _SIGILS.findall(quoted)), default=0)) if "§" in quoted else "§"
    heading = BY_FENCE[fence].heading[chinese]
    if expandable:
        heading += f" {EXPAND_TOOL} 可按句柄读取原文。" if chinese else f" {EXPAND_TOOL} reads any handle."
    pieces: list[str | Block] = [f"<{tag}>{heading}"]
    if not arranged:
        blocks = sorted(blocks, key=lambda block: block.span or ())
    pieces += _Writer(sigil, transcript, fence).written(blocks)
    pieces.append(f"\n</{tag}>")
    return Insert(fence, tuple(_joined(pieces)))


class _Writer:
    """Writes each block under its label. The parts of one source or one file share theirs."""

    def __init__(self, sigil: str, transcript: Transcript | None, fence: Fence) -> None:
        self._sigil, self._transcript, self._fence = sigil, transcript, fence
        self._day: float | None = None

    def written(self, blocks: Sequence[Block]) -> Iterator[str | Block]:
        previous = -2
        for key, group in groupby(blocks, _entry_of):
            members = list(group)
            if isinstance(key, tuple) and self._transcript:
                yield from self._quotation(self._transcript, members, follows=key[0] == previous + 1)
                previous = key[0]
            elif members[0].kind == "file":
                yield f"{self._label(members[0].source)}\n"
                yield from (*members[:-1], replace(members[-1], text=members[-1].text.rstrip("\n")))
            else:
                for block in members:
                    is_long = block.kind in ("instruction", "summary", "plan") and "\n" in block.text
                    on_own_line = is_long or (block.kind, block.state) == ("document", "current")
                    yield from (self._label(block.source) + ("\n" if on_own_line else " "), block)

    def _label(self, label: str) -> str:
        return f"\n{self._sigil}{_one_line(label)}:" if label else f"\n{self._sigil}"

    def _quotation(self, transcript: Transcript, blocks: list[Block], follows: bool) -> Iterator[str | Block]:
        """The parts of one source, which may be in several voices."""
        parts = [(block.span, block) for block in blocks if block.span]
        source = transcript[parts[0][0].seq].sources[parts[0][0].part]
        # The user's words inside a result are picked out of it, and so stand in quotation marks as rules do.
        in_quotes = self._fence == "user-said" or (
            blocks[0].source.startswith(f"{source.handle} user") and bool(source.call)
        )
        text = source.original if in_quotes and source.kind == "result" else source.text
        is_whole = sum(len(block.text) for block in blocks) >= len(text.strip()) - len(blocks)
        # The harness's frame round a result is not an omission: the label says how the call ended.
        at, limit = frame_of(source)[:2] if source.kind == "result" and text is source.original else (0, len(text))
        for label, group in groupby(parts, lambda pair: pair[1].source):
            members = list(group)
            if source.kind == "user":
                label += self._date(transcript[source.seq].time)
            # A whole message has no omission for a handle to lead to. The user's keep theirs, to number the turns.
            is_placed = source.kind != "user" if self._fence == "background" else follows
            if is_whole and is_placed and not (in_quotes or source.call):
                label = label.partition(" ")[2]
            yield self._label(label) + (' "' if in_quotes else "\n" if source.call else " ")
            at = members[0][0].start if in_quotes else at
            for (_, _, start, end), block in members:
                if end > at or block is blocks[0]:
                    yield _gap(text, min(at, start), start, in_quotes)
                    yield block if start >= at or block is blocks[0] else text[at:end]
                    at = end
            yield '"' if in_quotes else ""
        yield "" if in_quotes else _gap(text, at, max(limit, at), False).rstrip()

    def _date(self, when: float) -> str:
        """The day on which the user spoke, where it is not the one last given, so that "tomorrow" can be read."""
        last, self._day = self._day, when // _DAY_SECONDS
        return time.strftime(", %Y-%m-%d %a", time.gmtime(when)) if self._day != last else ""


def _entry_of(block: Block) -> tuple[int, int] | str:
    if block.span is None or block.kind in ("action", "instruction"):
        return ""
    return block.source if block.kind == "file" else block.span[:2]


def _gap(text: str, start: int, end: int, in_quotes: bool) -> str:
    if start == end:
        return ""
    if end - start < _SHORT_GAP and not any(map(str.isalpha, text[start:end])) and not _FIGURE.search(text, start, end):
        return text[start:end]
    if in_quotes:
        return '" … "'
    if text[end - 1] == "\n" or text[end : end + 1] in "\n":
        if start == 0 or text[start - 1] == "\n":
            lines = text.count("\n", start, end - 1) + 1
            return f"[…{lines} line{'s' * (lines > 1)}]\n"
        return f"[…{end - start} chars]\n"
    return f"[…{end - start} chars]"


def _joined(pieces: list[str | Block]) -> Iterator[str | Block]:
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
        else:
            yield from (text, piece) if text else (piece,)
            text = ""
    if text:
        yield text


def _one_line(label: str) -> str:
    return " ".join(label.split())


def marker(source: Source, when: float, what: str, expandable: bool) -> str:
    """The line that stands over a shortened text, or in place of one."""
    subject = f"{_one_line(source.tool)} result" if source.tool else "message"
    stamp = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(when))
    hint = f"; {EXPAND_TOOL} reads it" if expandable else ""
    return f"[{subject}, {stamp}, {len(source.original):,} chars, {what}; the original is {source.handle}{hint}]"
