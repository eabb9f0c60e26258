"""A file's text as last known, pieced together from reads, search hits and edits."""

from collections import defaultdict
from difflib import SequenceMatcher
from operator import attrgetter

from trimtab.history.actions import Replacement, Touch
from trimtab.history.files.listings import Line, unmarked
from trimtab.history.transcript import Source
from trimtab.lazy import lazy_pattern

_WORD = lazy_pattern(r"\w")
_SEQ = attrgetter("source.seq")
_TELLING_CHARS = 8  # A shorter line, such as `else:`, could be anywhere in a file.
_MOST_PLACES = 100  # Text that could be in more places is not looked for; every line like it goes.
_LONGEST_ALIGNED = 200  # Aligning is quadratic. In a longer edit, every line between the first and last change goes.


class Text:
    """Each method that changes the text returns the lines that no longer hold."""

    def __init__(self) -> None:
        self.numbered: dict[int, Line] = {}
        self.loose: list[Line] = []
        """Lines whose place in the file is unknown."""

    def lines(self) -> list[Line]:
        """Each known line once: the numbered ones in order, then the others."""
        lines = [self.numbered[number] for number in sorted(self.numbered)]
        for number, line in self.numbered.items():
            line.number = number
        if not self.loose:
            return lines
        newest = {line.text.strip(): line.source for line in sorted(self.loose, key=_SEQ)}
        known, is_copy = {line.text.strip() for line in lines}, False
        for line in self.loose:
            # A short line, which could be anywhere, goes with the line before it.
            if len(text := line.text.strip()) >= _TELLING_CHARS:
                is_copy = text in known or newest[text] is not line.source
            if not is_copy:
                lines.append(line)
        return lines

    def take(self, source: Source) -> list[Line]:
        """Remove the lines that are known from this source."""
        taken = [line for line in self.loose if line.source is source]
        self.loose = [line for line in self.loose if line.source is not source]
        return taken + [self.numbered.pop(n) for n, line in list(self.numbered.items()) if line.source is source]

    def see(self, lines: list[Line], *, in_passing: bool = False) -> list[Line]:
        """Take in lines that were just shown. One that differs from what we knew shows that the file has changed.

        A line seen only in passing, as a search hit, stays with the listing that it is already known from.
        """
        gone = []
        for line in lines:
            if line.number is None:
                self.loose.append(line)
                continue
            known = self.numbered.get(line.number)
            if known and known.text.strip() != line.text.strip():
                gone.append(known)
            elif known and in_passing:
                line.copy, known.copy = known.copy, line
                continue
            else:
                line.copy = known
            self.numbered[line.number] = line
        return gone

    def touch(self, edit: Touch) -> list[Line]:
        last = edit.last if edit.last is not None else max(self.numbered, default=0)
        places = [n for n, line in self.numbered.items() if edit.first <= n <= last and edit.containing in line.text]
        gone = [self.numbered.pop(number) for number in places]
        if edit.containing:
            gone += self._drop([line for line in self.loose if edit.containing in line.text])
        elif edit.last is None or edit.first <= last:
            # Without the text of every line that went, any line of unknown place may be among them.
            texts, all_known = {line.text.strip() for line in gone}, len(gone) == last - edit.first + 1
            gone += self._drop([line for line in self.loose if not all_known or line.text.strip() in texts])
        if edit.shift is None:
            self._forget_numbers(min(places, default=0) if edit.containing else last)
        else:
            self._shift(last, edit.shift)
        return gone

    def replace(self, edit: Replacement, new: list[Line]) -> list[Line]:
        if not (self.numbered or self.loose or new):
            return []
        old = [line.rstrip("\r") for line in edit.old.split("\n")]
        places = self._places(old, edit.whole_lines)
        gone: list[Line] = []
        removed = {line.strip() for line in old if _WORD.search(line)} - {line.text.strip() for line in new}
        removed = {text for text in removed if len(text) >= _TELLING_CHARS} or removed
        # Only the first and last lines of the old text can be parts of longer lines.
        parts = removed & {old[0].strip(), old[-1].strip()}

        def is_removed(line: Line) -> bool:
            return line.text.strip() in removed or any(part in line.text for part in parts)

        # Most lines neither hold a part nor end in a removed line, and those two tests are quick.
        endings, first, last = tuple(removed), min(parts, default="\n"), max(parts, default="\n")
        suspects = [
            line
            for line in self.loose
            if first in line.text or last in line.text or line.text.rstrip().endswith(endings)
        ]
        gone += self._drop([line for line in suspects if is_removed(line) or unmarked(line.text).strip() in removed])
        if len(places) == 1 or (places and edit.everywhere):
            for start in reversed(places):
                gone += self._splice(start, old, new, edit)
            return gone
        numbers = [start + at for start in places for at in range(len(old))] or list(self.numbered)
        numbers = [n for n in dict.fromkeys(numbers) if n in self.numbered and is_removed(self.numbered[n])]
        gone += [self.numbered.pop(number) for number in numbers]
        if len(old) != len(new):
            self._forget_numbers(min(places, default=0))
        self.loose += new
        return gone

    def _places(self, old: list[str], whole_lines: bool) -> list[int]:
        """The line numbers at which this text may start: where all of it is known, or else a telling part."""
        bare, last = [line.strip() for line in old], len(old) - 1
        least = min(max(map(len, bare)) or 1, _TELLING_CHARS)
        positions = defaultdict(list)
        for at, text in enumerate(bare):
            if len(text) >= least:
                positions[text].append(at)
        ends = [(at, bare[at]) for at in {0, last} if len(bare[at]) >= least and not whole_lines]
        alike = [(n, text) for n, line in self.numbered.items() if (text := line.text.strip()) in positions]
        starts = {n - at for n, text in alike for at in positions[text][:2]}
        starts |= {n - at for at, text in ends for n, line in self.numbered.items() if text in line.text}

        if len(starts) > _MOST_PLACES:
            return []

        def agrees(at: int, text: str) -> bool:
            if whole_lines or 0 < at < last:
                return text.strip() == bare[at]
            if not last:
                return old[0] in text
            return text.rstrip().endswith(bare[0]) if at == 0 else text.lstrip().startswith(bare[last])

        whole: list[int] = []
        partial = []
        for start in sorted(start for start in starts if start > 0):
            known = ((at, line) for at in range(len(old)) if (line := self.numbered.get(start + at)))
            matched = []
            for at, line in known:
                if not agrees(at, line.text):
                    break
                matched.append(len(bare[at]))
            else:
                if len(matched) == len(old):
                    whole += [start] if not whole or start >= whole[-1] + len(old) else []
                elif sum(matched) >= _TELLING_CHARS:
                    partial.append(start)
        return whole or partial

    def _splice(self, start: int, old: list[str], new: list[Line], edit: Replacement) -> list[Line]:
        before = [self.numbered.pop(start + at, None) for at in range(len(old))]
        after = [Line(line.text, line.source, line.start, line.end) for line in new]
        if edit.whole_lines:
            after = after if edit.new else []
        elif len(old) == len(after) == 1 and before[0]:
            after[0].text = before[0].text.replace(old[0], after[0].text, -1 if edit.everywhere else 1)
        else:
            if before[0] and (at := before[0].text.rfind(old[0])) >= 0:
                after[0].text = before[0].text[:at] + after[0].text
            if before[-1] and old[-1] in before[-1].text:
                after[-1].text += before[-1].text[before[-1].text.find(old[-1]) + len(old[-1]) :]
        texts = [line.text if line else text for line, text in zip(before, old, strict=True)]
        for was, now in _unchanged(texts, [line.text for line in after]):
            if kept := before[was]:
                # The earlier source keeps the line, so that a listing stays in one piece.
                after[now].copy, kept.copy = kept.copy, after[now]
                after[now], before[was] = kept, None
        self._shift(start, len(after) - len(old))
        self.numbered.update(enumerate(after, start))
        return [line for line in before if line]

    def _shift(self, after: int, by: int) -> None:
        if by:
            self.numbered = {n + by if n > after else n: line for n, line in self.numbered.items()}

    def _forget_numbers(self, after: int) -> None:
        for number in sorted(number for number in self.numbered if number > after):
            self.loose.append(self.numbered.pop(number))
            self.loose[-1].number = None

    def _drop(self, gone: list[Line]) -> list[Line]:
        """Remove these loose lines."""
        if dropped := set(gone):
            self.loose = [line for line in self.loose if line not in dropped]
        return gone


def _unchanged(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The positions, before and after, of the lines that an edit leaves alone."""
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[-1 - at] != new[-1 - at]), most - head)
    pairs = [(at, at) for at in range(head)] + [(len(old) - 1 - at, len(new) - 1 - at) for at in range(tail)]
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if 1 < max(len(old), len(new)) <= _LONGEST_ALIGNED:
        blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        pairs += [(head + was + at, head + now + at) for was, now, size in blocks for at in range(size)]
    return pairs
