"""Telling a request that was too big from the errors that only sound like one."""

import re

from trimtab.messages import Overflow

_NUMBER = r"(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})\b"


def _any_of(*patterns: str) -> re.Pattern[str]:
    """In a pattern, `#` captures a number."""
    return re.compile("|".join(patterns).replace("#", _NUMBER))


_LOOK_ALIKE = _any_of(
    r"rate[ _]limit|\(tp[md]\)|tokens per (?:min|hour|day)|quota",
    r"valid range of max_tokens|cannot be greater than|max_tokens is too large|allowed number of output tokens",
    r"string_above_max_length",
)
# Few providers give an overflow a code of its own, so these are their words.
_WORDING = _any_of(
    r"(?:prompt|input)[ _](?:is )?too[ _]long|(?:context_length|context_window|prompt_tokens)_exceeded",
    r"maximum (?:context|prompt) length|exceed_context_size_error",
    r"(?:exceeds?|(?:longer|greater) than) (?:the )?(?:model's |available )?context (?:length|window|limit|size)",
    r"context window exceeds|longer than the maximum model length|prompt exceeds max length",
    r"(?:input|prompt) token count.{0,20} exceeds|input length \(\d+ tokens\) exceeds|exceed the configured limit of",
    r"range of input length should be|exceeded model token limit|reduce the length of the messages",
)
_LIMIT = _any_of(
    r"tokens > # maximum|context limit: \d+ \+ \d+ > #|maximum (?:context|prompt) length is #|limit of #",
    r"input length should be \[1, ?#|model token limit: #|tokens allowed \(?#|model with # maximum",
    r"maximum model length of #|\bn_ctx\W{1,4}#|context (?:size|length) \(#|tokens\) exceeds [^()]{0,80}\(# tokens",
)
_INPUT = _any_of(
    r"too long: # tokens|context limit: # \+|resulted in #|token count (?:\(|of )#|(?:prompt|request) contains # tok",
    r"(?:contains|has) # input tokens|\(length #\)|n_prompt_tokens\W{1,4}#|(?:input|input length|request) \(# tokens",
)
_REQUESTED = _any_of(r"requested (?:about )?# tokens")
_OUTPUT = _any_of(r"# (?:in|for) the (?:completion|output)")
# The cause comes early. What follows is often an echo of the request.
_MOST_CHARS = 20_000


def read_overflow(text: str, status: int | None) -> Overflow | None:
    """The overflow that an error's text reports, if it does."""
    text = text[:_MOST_CHARS].lower().replace("\\u003e", ">")
    if status == 429 or _LOOK_ALIKE.search(text):
        return None
    if not _WORDING.search(text):
        return Overflow(of_bytes=True) if status == 413 or "request_too_large" in text else None
    size = _number(_INPUT, text)
    if size is None and (total := _number(_REQUESTED, text)) and (output := _OUTPUT.search(text)):
        size = max(total - _value(output), 0) or None
    return Overflow(_number(_LIMIT, text), size)


def overflow_wording(size: int, limit: int) -> str:
    """Clients know an overflow by the providers' own words, and then compact instead of giving up."""
    return (
        f"prompt is too long: {size} tokens > {limit} maximum. This model's maximum context length is {limit} tokens."
    )


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return (_value(match) or None) if match else None


def _value(match: re.Match[str]) -> int:
    return int(next(filter(None, match.groups())).replace(",", ""))
