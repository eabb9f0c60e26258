"""A model's limits, from the table that genai-prices bundles."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from trimtab.errors import UnknownModelError

# OpenAI's windows from 400,000 up include 128,000 tokens that only the output may use.
_SPLIT_WINDOW, _OUTPUT_ONLY = 400_000, 128_000
# A model's snapshots and aliases share its window.
_SNAPSHOT = re.compile(r"-(?:latest|(?:\d{4}-)?\d\d-\d\d|\d{8})$")


class ModelLimits(NamedTuple):
    window: int
    input_limit: int


@lru_cache(maxsize=256)
def model_limits(model: str) -> ModelLimits:
    """The maker's own figure, or else Bedrock's, or else the smallest that any host gives a model of this name."""
    from genai_prices import Usage, calc_price

    name = _bare(model)
    for provider in (None, "aws"):
        with suppress(LookupError):
            found = calc_price(Usage(), name, provider_id=provider)
            if window := found.model.context_window:
                is_split = found.provider.id == "openai" and not found.model.id.startswith("gpt-4")
                return ModelLimits(window, window - _OUTPUT_ONLY if is_split and window >= _SPLIT_WINDOW else window)
    if window := _hosted_windows().get(_SNAPSHOT.sub("", name)):
        return ModelLimits(window, window)
    raise UnknownModelError(
        f"The window of the model {model!r} is not known. Give it in tokens: window=32_000, or --window 32k."
    )


@cache
def _hosted_windows() -> dict[str, int]:
    from genai_prices.data import providers

    windows: dict[str, int] = {}
    for provider in providers:
        for model in provider.models:
            if window := model.context_window:
                name = _SNAPSHOT.sub("", _bare(model.id))
                windows[name] = min(window, windows.get(name, window))
    return windows


def _bare(model: str) -> str:
    """A name without the host or maker before it."""
    return model.rpartition("/")[2].lower()
