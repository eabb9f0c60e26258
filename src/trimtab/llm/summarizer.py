"""Summaries, descriptions and facts from the user's own cheap model, within its window and a deadline."""

import asyncio
import inspect
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

from trimtab.errors import ConfigError, ModelError
from trimtab.jsonio import mend
from trimtab.llm import prompts
from trimtab.llm.endpoint import DEFAULT_WINDOW, Endpoint
from trimtab.llm.replies import JunkReplyError, answer_in, trimmed
from trimtab.llm.running import run_each, seconds_until, wait_for
from trimtab.text.secrets import MASK, mask_secrets
from trimtab.text.terms import is_chinese

T = TypeVar("T")
SummarizerSource: TypeAlias = Callable[[str], str | Awaitable[str]] | Endpoint

MIN_WINDOW = 1024
MAX_CHUNKS = 128
"""A longer span is refused before any call."""
MAX_CALLS = 400
"""For one job, merges and retries included."""
_THINKING_TOKENS = 1024
_FACT_TOKENS = 512
_FRAME_TOKENS = 16
# The model's own tokenizer may count a quarter more than ours.
_SAFE_SHARE = 0.8
_LANGUAGE_SAMPLE_CHARS = 20_000
_FACT = re.compile(r"(?:[-*•]|\d{1,3}[.)] )?(?P<name>[^:：]{1,80})[:：](?P<value>.{1,300})")
_WRAPPING = " \t*`\"'“”"


class Summarizer:
    """Every method blocks, for at most `deadline` seconds, and raises ModelError where it has no good answer."""

    def __init__(self, source: SummarizerSource, count: Callable[[str], int]) -> None:
        if not (isinstance(source, Endpoint) or callable(source)):
            raise ConfigError(
                f'A summarizer is "same", an Endpoint or a function of a prompt, not this {type(source).__name__}.'
            )
        self.source, self.count = source, count
        self.spent: list[int] = []
        """The tokens of each prompt and reply."""
        self.window: int = getattr(source, "window", DEFAULT_WINDOW)
        if type(self.window) is not int or self.window < MIN_WINDOW:
            raise ConfigError(f"A summarizer's window must be at least {MIN_WINDOW:,} tokens, not {self.window!r}.")

    def summarize(
        self,
        passages: Sequence[str],
        *,
        goal: str,
        max_tokens: int,
        deadline: float,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> str:
        """A handover of the work so far; "" for an empty span."""
        job = self._job("\n".join(passages), goal, max_tokens, deadline, loop)
        return job.condense(prompts.SUMMARIZE, prompts.MERGE)

    def describe_result(
        self, text: str, *, query: str, max_tokens: int, deadline: float, loop: asyncio.AbstractEventLoop | None = None
    ) -> str:
        """What a tool's output says about the query."""
        return self._job(text, query, max_tokens, deadline, loop).condense(prompts.DESCRIBE, prompts.DESCRIBE)

    def extract_facts(
        self, text: str, *, deadline: float, loop: asyncio.AbstractEventLoop | None = None
    ) -> list[tuple[str, str]]:
        """Names with values that occur verbatim in the text, in order."""
        job = self._job(text, "", _FACT_TOKENS, deadline, loop)
        ask = partial(job.ask, prompts.EXTRACT, job.part_tokens, _facts)
        return list(dict.fromkeys(fact for facts in run_each(ask, job.chunks([job.text]), job.end) for fact in facts))

    def _job(
        self, text: str, goal: str, max_tokens: int, deadline: float, loop: asyncio.AbstractEventLoop | None
    ) -> "_Job":
        end = time.monotonic() + deadline
        text, goal = (mask_secrets(mend(part)).strip() for part in (text, goal))
        goal = next(_pieces(goal, self.window // 16, self.count), ("", 0))[0]
        # The goal is in the user's own words, while the text may be mostly code or tool output.
        chinese = is_chinese(goal) or is_chinese(text[:_LANGUAGE_SAMPLE_CHARS])
        output = min(2 * max_tokens + _THINKING_TOKENS, self.window // 3)
        tasks = prompts.SUMMARIZE, prompts.MERGE, prompts.DESCRIBE, prompts.EXTRACT
        frame = max(self.count(prompts.render(task, ".", goal, max_tokens, chinese)) for task in tasks)
        room = int((self.window - output) * _SAFE_SHARE) - frame - _FRAME_TOKENS
        return _Job(self, text, goal, chinese, max_tokens, output, room, end, loop, iter(range(MAX_CALLS)))


@dataclass(frozen=True, slots=True)
class _Job:
    owner: Summarizer
    text: str
    goal: str
    chinese: bool
    max_tokens: int
    output: int
    """The tokens of the window that are kept for the reply and its reasoning."""
    room: int
    """The tokens of data that one request may hold."""
    end: float
    loop: asyncio.AbstractEventLoop | None
    tickets: Iterator[int]

    @property
    def part_tokens(self) -> int:
        """Small enough that several parts fit into one merge, so that each round shrinks the whole."""
        return min(self.max_tokens, self.room // 4)

    def chunks(self, texts: Sequence[str]) -> list[str]:
        if self.part_tokens < 1:
            raise ModelError("The summarizer's window, or max_tokens, leaves no room.")
        chunks: list[list[str]] = []
        left = 0
        for piece, tokens in (found for text in texts for found in _pieces(text, self.room - 1, self.owner.count)):
            if tokens >= left:
                chunks.append([])
                left = self.room
            if len(chunks) > MAX_CHUNKS:
                raise ModelError(f"The text needs more than {MAX_CHUNKS} requests at the summarizer's window.")
            chunks[-1].append(piece)
            left -= tokens + 1
        return ["\n".join(chunk) for chunk in chunks]

    def condense(self, task: prompts.Task, merge: prompts.Task) -> str:
        chunks = self.chunks([self.text])
        while len(chunks) > 1:
            chunks, task = self.chunks(run_each(partial(self._part, task), chunks, self.end)), merge
        target = min(self.max_tokens, self.output * 3 // 4)
        ask = partial(self.ask, task, target, partial(self._short, self.max_tokens))
        return "".join(run_each(ask, chunks, self.end))

    def ask(self, task: prompts.Task, tokens: int, accept: Callable[[str, str], T], data: str) -> T:
        """One request, and one more if the reply is junk."""

        def attempt(size: int) -> T:
            reply = self._call(prompts.render(task, data, self.goal, size, self.chinese))
            return accept(answer_in(reply, data), data)

        size = min(tokens, self.owner.count(data))
        try:
            return attempt(size)
        except JunkReplyError:
            return attempt(size // 2)

    def _part(self, task: prompts.Task, data: str) -> str:
        if self.owner.count(data) <= self.part_tokens:
            return data
        return self.ask(task, self.part_tokens, partial(self._short, self.part_tokens), data)

    def _short(self, limit: int, answer: str, data: str) -> str:
        if self.owner.count(answer) > self.owner.count(data):
            raise JunkReplyError("it is longer than its input")
        return trimmed(answer, limit, self.owner.count)

    def _call(self, prompt: str) -> object:
        source, timeout = self.owner.source, seconds_until(self.end)
        if next(self.tickets, None) is None:
            raise ModelError(f"The summarizer reached its limit of {MAX_CALLS} calls.")
        self.owner.spent.append(self.owner.count(prompt))
        if isinstance(source, Endpoint):
            reply: object = source.complete(prompt, max_tokens=self.output, timeout=timeout)
        else:
            try:
                reply = source(prompt)
                reply = wait_for(reply, self.end, self.loop) if inspect.isawaitable(reply) else reply
            except Exception as error:
                # Its text may quote a credential, and this message is logged.
                raise ModelError(f"The summarizer raised {type(error).__name__}.") from error
        if isinstance(reply, str):
            reply = mend(reply)
            self.owner.spent.append(self.owner.count(reply))
        return reply


def _pieces(text: str, most: int, count: Callable[[str], int]) -> Iterator[tuple[str, int]]:
    """The whole text in pieces of at most `most` tokens, cut between lines, sentences or words, with their sizes."""
    start, width = 0, most * 4
    while start < len(text):
        piece = text[start : start + width]
        if start + width < len(text):
            cuts = (piece.rfind(mark, width * 3 // 4) for mark in ("\n", "。", ". ", " "))
            piece = piece[: next((cut + 1 for cut in cuts if cut > 0), width)]
        tokens = count(piece)
        if tokens <= most or len(piece) == 1:
            start += len(piece)
            if piece.strip():
                yield piece.strip("\n"), tokens
        # Aim just under the limit, at this stretch's own density.
        width = max(min(len(piece) * most * 19 // (20 * max(tokens, 1)), most * 8), 1)


def _facts(answer: str, data: str) -> list[tuple[str, str]]:
    found = [match for line in answer.splitlines() if (match := _FACT.fullmatch(line.strip()))]
    if not found and prompts.NO_FACTS not in answer.upper():
        raise JunkReplyError("it is not a list of facts")
    pairs = ((match["name"].strip(_WRAPPING), match["value"].strip(_WRAPPING)) for match in found)
    return [(name, value) for name, value in pairs if name and value and MASK not in value and _states(data, value)]


def _states(text: str, value: str) -> bool:
    """Whether the value occurs whole: a text that says 1,500 does not say 500."""
    if value not in text:
        return False
    before = r"(?<![A-Za-z0-9])(?!(?<=\d[.,])\d)" if value[0].isascii() and value[0].isalnum() else ""
    after = r"(?![A-Za-z0-9]|(?<=\d)[.,]\d)" if value[-1].isascii() and value[-1].isalnum() else ""
    return bool(re.search(before + re.escape(value) + after, text))
