"""Token allowances for images, audio and files, which must never be counted as text."""

import base64
import io
import re
import zlib
from contextlib import suppress
from math import ceil
from typing import Any

from trimtab.jsonio import compact

_PATCH_PIXELS = 28  # Claude charges a token for each square of this side, and is the dearest for large images.
_FEWEST_IMAGE_TOKENS, _MOST_IMAGE_TOKENS = 255, 4784  # OpenAI's price for one tile, and Claude's cap.
LOW_DETAIL_TOKENS = 85  # OpenAI's flat price.
UNKNOWN_SIZE_TOKENS = 1600  # About the cap of Claude's models before 4.7.
_HEADER_CHARS = 256 * 1024  # A JPEG's size comes after its metadata, which takes up to 64 kB a segment.
PAGE_TOKENS = 2500  # Anthropic states 1,500 to 3,000 a page.
_FILE_CHARS_A_TOKEN = 100  # Compressed audio of 128 kbit/s, at up to 200 tokens a second.
_MOST_FILE_TOKENS = 50_000  # A guess must not by itself fill a common window.
_SEALED_CHARS_A_TOKEN = 6  # Base64 adds a third, and a token is about four and a half bytes.
_MOST_INFLATED_BYTES = 16 * 1024 * 1024  # Bounds the work on a PDF that inflates without end.
_PAGE = re.compile(rb"/Type\s{0,8}/Page\b")
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,300}?stream\r?\n", re.DOTALL)
_BLOB = re.compile(r"data:[^,\s]{0,100};base64,.*|[\w+/=-]{256,}+", re.ASCII | re.DOTALL)
_IMAGE_OPENINGS = ("iVBOR", "/9j/", "R0lGOD", "UklGR", "data:image/")
_PDF_OPENING = "JVBER"
_UNREAD_KEYS = frozenset({"id", "call_id", "tool_use_id", "cache_control", "prompt_cache_breakpoint", "fingerprint"})


def image_size(data: str) -> tuple[float, float] | None:
    """The width and height of an image given as base64 or a data URL. None for a link or an unknown format."""
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(data.rpartition(",")[2][:_HEADER_CHARS])))
    except ValueError:
        return None
    return (width, height) if width > 0 and height > 0 else None


def image_tokens(data: str) -> int:
    """The dearest provider's price for an image."""
    if not (size := image_size(data)):
        return UNKNOWN_SIZE_TOKENS
    patches = ceil(size[0] / _PATCH_PIXELS) * ceil(size[1] / _PATCH_PIXELS)
    return int(min(max(patches, _FEWEST_IMAGE_TOKENS), _MOST_IMAGE_TOKENS))


def file_tokens(data: str) -> int:
    """A PDF's allowance by its pages; a rough one for other files, which the provider's usage then corrects."""
    encoded = data.rpartition(",")[2]
    pages = _pdf_pages(encoded) if encoded.startswith(_PDF_OPENING) else 0
    return pages * PAGE_TOKENS or min(UNKNOWN_SIZE_TOKENS + len(data) // _FILE_CHARS_A_TOKEN, _MOST_FILE_TOKENS)


def sealed_tokens(ciphertext: Any) -> int:
    """The allowance for encrypted text."""
    return len(ciphertext) // _SEALED_CHARS_A_TOKEN if isinstance(ciphertext, str) else 0


def readable(block: Any) -> tuple[str, int]:
    """Any block as compact JSON without its base64 and ciphertext, and the allowance for those."""
    allowances: list[int] = []

    def strip(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {k: strip(v, k) for k, v in value.items() if v is not None and k not in _UNREAD_KEYS}
        if isinstance(value, list):
            return [strip(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if key.startswith("encrypted_") or key.endswith("signature"):
            allowances.append(sealed_tokens(value))
        elif not _BLOB.fullmatch(value):
            return value
        elif value.startswith(_IMAGE_OPENINGS):
            allowances.append(image_tokens(value))
        elif value.startswith((_PDF_OPENING, "data:")):
            allowances.append(file_tokens(value))
        else:
            allowances.append(min(sealed_tokens(value), _MOST_FILE_TOKENS))
        return ""

    return compact(strip(block, "")), sum(allowances)


def _pdf_pages(encoded: str) -> int:
    """The number of page objects, compressed ones included; 0 where they cannot be read."""
    try:
        pdf = base64.b64decode(encoded)
    except ValueError:
        return 0
    pages, room = len(_PAGE.findall(pdf)), _MOST_INFLATED_BYTES
    for part in pdf.split(b"endstream"):
        if room > 0 and (start := _OBJECT_STREAM.search(part)):
            with suppress(zlib.error):
                objects = zlib.decompressobj().decompress(part[start.end() :], room)
                pages, room = pages + len(_PAGE.findall(objects)), room - len(objects)
    return pages
