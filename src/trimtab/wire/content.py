"""Content blocks, which all the formats read, compare and patch alike."""

from collections.abc import Callable
from typing import Any

from trimtab.errors import InputError
from trimtab.messages import Json, Patch

GAP = "\n\n"
CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")
TEXT_TYPES = ("text", "input_text", "output_text")
ADDED_BY_CLIENTS = frozenset({*CACHE_MARKERS, "parsed", "parsed_output", "parsed_arguments"})
_DEFAULTS: Json = {
    "annotations": [],
    "caller": {"type": "direct"},
    "citations": [],
    "is_error": False,
    "logprobs": [],
    "tool_calls": [],
}


def without_noise(raw: Json) -> Json:
    """A shallow copy without nulls, spelt-out defaults, cache markers and what SDKs attach."""
    bare = dict(raw)
    for key, value in raw.items():
        if value is None or key in ADDED_BY_CLIENTS or (key in _DEFAULTS and value == _DEFAULTS[key]):
            del bare[key]
    return bare


def without_markers(raw: Json) -> Json:
    """A message or block without its cache markers, at any depth."""
    return {
        key: [without_markers(item) if isinstance(item, dict) else item for item in value]
        if key in ("content", "output") and isinstance(value, list)
        else value
        for key, value in raw.items()
        if key not in CACHE_MARKERS
    }


def markers_of(raw: Json) -> Json:
    return {key: raw[key] for key in CACHE_MARKERS if raw.get(key)}


def simplest(content: list[Any]) -> Any:
    """Content blocks without noise, and as a string where they are one plain text."""
    blocks = [without_noise(block) if isinstance(block, dict) else block for block in content]
    for block in blocks:
        if isinstance(block, dict) and isinstance(inner := block.get("content"), list):
            cleaned = [without_noise(item) if isinstance(item, dict) else item for item in inner]
            block["content"] = simplest(inner) if block.get("type") == "tool_result" else cleaned
    only = blocks[0] if len(blocks) == 1 else None
    if isinstance(only, dict) and only.keys() == {"type", "text"} and only["type"] in TEXT_TYPES:
        return only["text"]
    return blocks


def string(holder: Any, key: str, what: str) -> str:
    """A field that must be a string."""
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, str):
        raise InputError(f"{what} needs a string in {key!r}, not {type(value).__name__}")
    return value


def blocks_of(content: Any, text_type: str = "text") -> list[Json]:
    """Content as a list of blocks."""
    if content is None or isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise InputError("content must be a string, null or a list of content blocks")
    return content


def patch_content(
    content: Any, text: str | None, patch: Patch, is_media: Callable[[Json], bool], text_type: str = "text"
) -> Any:
    """Content with its text replaced, and the patch's media marker, prefix and suffix applied."""
    if content is None or isinstance(content, str):
        return GAP.join(filter(None, (patch.prefix, content if text is None else text, patch.suffix)))
    blocks = list(content)
    # Clients switch between a string and one text block to move a cache marker, and both must give the same prompt.
    if isinstance(only := simplest(blocks), str) and (joined := patch_content(only, text, patch, is_media)):
        return [{**blocks[0], "text": joined}]
    if text is not None:
        places = [index for index, block in enumerate(blocks) if block.get("type") in TEXT_TYPES]
        # The first marker has the longest lifetime, and must not move ahead of any other.
        place = next((index for index in places if _markers(blocks[index])), places[0] if places else 0)
        new = [{"type": text_type, "text": text, **(_markers(blocks[place]) if places else {})}] if text else []
        before, after = (
            [b for b in part if b.get("type") not in TEXT_TYPES] for part in (blocks[:place], blocks[place:])
        )
        blocks = [*before, *new, *after]
    if patch.media_marker:
        marker = {"type": text_type, "text": patch.media_marker}
        blocks = [{**marker, **_markers(block)} if is_media(block) else block for block in blocks]
    return [*blocks_of(patch.prefix, text_type), *blocks, *blocks_of(patch.suffix, text_type)]


def _markers(block: Json) -> Json:
    return {key: block[key] for key in CACHE_MARKERS if block.get(key)}
