"""Anthropic's manual thinking, whose budget comes out of `max_tokens`."""

from trimtab.messages import Json
from trimtab.wire.base import field, listed

# Anthropic refuses a smaller budget.
_LEAST_BUDGET = 1024
# A quarter of the output stays for the answer.
_THINKING_SHARE = 0.75


def thinking_within(body: Json, max_tokens: int) -> Json:
    """The body with a thinking budget below `max_tokens`, or without thinking where none is allowed."""
    budget = field(body.get("thinking"), "budget_tokens")
    if type(budget) is not int or budget < max_tokens:
        return body
    if max_tokens <= _LEAST_BUDGET:
        return without_thinking(body) or body
    # A power of two, because a new budget forfeits the cache, and `max_tokens` moves with each corrected count.
    lowered = max(1 << (int(max_tokens * _THINKING_SHARE).bit_length() - 1), _LEAST_BUDGET)
    return {**body, "thinking": {**body["thinking"], "budget_tokens": lowered}}


def reserve_for(thinking: object, max_tokens: int | None) -> int | None:
    """What to reserve for a caller that cannot lower its thinking budget: all of `max_tokens`, where there is one."""
    return max_tokens if field(thinking, "budget_tokens") else None


def without_thinking(body: Json) -> Json | None:
    """The body without manual thinking and the edits that need it. None if it has none."""
    if field(body.get("thinking"), "type") != "enabled":
        return None
    body = {key: value for key, value in body.items() if key != "thinking"}
    if edits := listed(body.get("context_management"), "edits"):
        kept = [edit for edit in edits if not str(field(edit, "type")).startswith("clear_thinking")]
        body["context_management"] = {**body["context_management"], "edits": kept}
    return body
