"""Token counts in a reply. Gateways mix the formats' field names, so one reader takes them all."""

from typing import Any

from trimtab.messages import Outcome
from trimtab.wire.base import field, listed


def read_usage(response: Any) -> Outcome:
    """The counts in a reply or in its bare usage."""
    usage = field(response, "usage") or response
    output = whole_number(usage, "completion_tokens", "output_tokens")
    # The top level sums a server-side loop; its last turn has the size of the context.
    turns = [turn for turn in listed(usage, "iterations") if field(turn, "type") in ("message", "fallback_message")]
    usage = turns[-1] if turns else usage
    total = whole_number(usage, "prompt_tokens", "input_tokens")
    details = field(usage, "prompt_tokens_details") or field(usage, "input_tokens_details")
    if total is not None and details is None and field(usage, "prompt_tokens") is None:
        # Anthropic's `input_tokens` leaves out what was cached.
        total += sum(whole_number(usage, f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    cached = (
        whole_number(details, "cached_tokens"),
        whole_number(usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens"),
        whole_number(field(response, "timings"), "cache_n"),
    )
    # No request is empty: a server that reports zero did not count.
    return Outcome(total or None, max((n for n in cached if n is not None), default=None), output)


def whole_number(holder: Any, *keys: str) -> int | None:
    """The first of these fields that holds one."""
    return next((value for key in keys if type(value := field(holder, key)) is int and value >= 0), None)
