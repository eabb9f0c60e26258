"""Claude's signed thinking, in its own format and as Chat Completions gateways carry it."""

import re
from typing import Any

from trimtab.messages import Json
from trimtab.wire.base import field, listed
from trimtab.wire.media import sealed_tokens

THINKING_TYPES = ("thinking", "redacted_thinking")
GATEWAY_KEYS = ("reasoning_details", "thinking_blocks")
"""Where OpenRouter and LiteLLM put it."""
PLAIN_KEYS = ("reasoning_content", "reasoning")
THINKING_MISSING = re.compile(rb"must start with a thinking block|Expected `thinking` or `redacted_thinking`")
"""Claude's refusal of an open tool round whose thinking was removed."""
THINKING_UNBOUND = re.compile(rb"bound to a different conversation|Invalid `signature` in `thinking`")
"""Its refusal of thinking that came after something which the request lacks."""
_ID = re.compile(r"[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){6,}")  # A UUID or a hex digest. Claude's signatures are base64.
_CHARS_A_TOKEN = 4  # Of English prose.


def is_bound(block: Any) -> bool:
    """Whether it is thinking that an earlier edit invalidates.

    Compatible servers leave theirs unsigned or sign it with a mere id, and some of them need it back.
    """
    if field(block, "type") not in THINKING_TYPES and not str(field(block, "format")).startswith("anthropic"):
        return False
    seal = _seal(block)
    return bool(seal) and not _ID.fullmatch(str(seal))


def hidden_tokens(block: Any) -> int:
    """The visible text may be a summary, or empty. The whole reasoning is in the signature."""
    visible = str(field(block, "thinking") or field(block, "text") or "")
    return max(sealed_tokens(_seal(block)) - len(visible) // _CHARS_A_TOKEN, 0)


def carried(raw: Json) -> list[Any]:
    """The reasoning blocks on a Chat Completions message."""
    return [block for key in GATEWAY_KEYS if key in raw for block in listed(raw, key)]


def _seal(block: Any) -> Any:
    return field(block, "signature") or field(block, "data")
