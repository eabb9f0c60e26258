"""Token allowances for images, audio and files, which must never be counted as text."""

import base64
import io
from math import ceil

_PATCH_PIXELS = 28
_FEWEST_IMAGE_TOKENS, _MOST_IMAGE_TOKENS = 255, 4784
LOW_DETAIL_TOKENS = 85
UNKNOWN_SIZE_TOKENS = 1600
_HEADER_CHARS = 256 * 1024


def image_tokens(data: str) -> int:
    """The dearest providers' price for an image given as base64, a data URL or a link."""
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(data.rpartition(",")[2][:_HEADER_CHARS])))
    except ValueError:
        return UNKNOWN_SIZE_TOKENS
    if width <= 0 or height <= 0:
        return UNKNOWN_SIZE_TOKENS
    patches = ceil(width / _PATCH_PIXELS) * ceil(height / _PATCH_PIXELS)
    return int(min(max(patches, _FEWEST_IMAGE_TOKENS), _MOST_IMAGE_TOKENS))


def file_tokens(data: str) -> int:
    """A rough allowance for a document or audio clip, which the provider's usage figures then correct."""
    return min(UNKNOWN_SIZE_TOKENS + len(data) // 100, 50_000)
