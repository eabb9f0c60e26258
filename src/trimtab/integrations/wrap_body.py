"""The JSON body of a request that an SDK is about to send."""

import base64
import io
from collections.abc import Iterable, Mapping
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trimtab.messages import Json

_SENTINELS = ("Omit", "NotGiven")


def body_of(options: Any, sdk: str) -> Json:
    """OpenAI's SDK has turned its arguments into JSON by now. Anthropic's still holds them as they were given."""
    merged = {**options.json_data, **(options.extra_json or {})}
    given = {key: value for key, value in merged.items() if type(value).__name__ not in _SENTINELS}
    return _as_sent(given) if sdk == "anthropic" else given


def _as_sent(value: Any) -> Any:
    """Iterators and files are read once, here, so that a retry sends the same."""
    if isinstance(value, str | bytes | BaseModel | io.IOBase):
        return value
    if isinstance(value, dict | Mapping):
        sent = {key: _as_sent(v) for key, v in value.items() if type(v).__name__ not in _SENTINELS}
        if sent.get("type") == "base64" and isinstance(file := sent.get("data"), PathLike | io.IOBase):
            data = Path(file).read_bytes() if isinstance(file, PathLike) else file.read()
            sent["data"] = base64.b64encode(data.encode() if isinstance(data, str) else data).decode()
        return sent
    if isinstance(value, Iterable):
        return [_as_sent(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value
