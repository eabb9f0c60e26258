"""Finding base64 in a text. A model can read nothing in it, and it takes a token for every character or two."""

import re
import string
from collections.abc import Iterator

_ALPHABET = string.ascii_letters + string.digits + "+/"
_STRIDE = 150  # Any run of twice this length is found without looking at every character.
_RUN = re.compile(rf"[A-Za-z0-9+/]{{{_STRIDE},}}+=*")
_KEPT = 16  # Its opening says what it is, and may be the end of an escape.


def blobs(text: str) -> Iterator[tuple[int, int]]:
    """The span of each long run, less its opening."""
    end = 0
    for at in range(0, len(text), _STRIDE):
        if at >= end and (run := _RUN.match(text, at)):
            before = text[max(at - _STRIDE, end) : at]
            start, end = at - len(before) + len(before.rstrip(_ALPHABET)), run.end()
            # Hex, a gene or a number is of one case, and may be what was asked for.
            if (sample := text[start : start + 10 * _STRIDE]) not in (sample.lower(), sample.upper()):
                yield start + _KEPT, end
