"""A model's limits, from the table that genai-prices bundles."""

from functools import lru_cache
from typing import NamedTuple

from trimtab.errors import UnknownModelError

# OpenAI's windows from 400,000 up include 128,000 tokens that only the output may use.
_SPLIT_WINDOW, _OUTPUT_ONLY = 400_000, 128_000


class ModelLimits(NamedTuple):
    window: int
    input_limit: int


@lru_cache(maxsize=256)
def model_limits(model: str) -> ModelLimits:
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(), model.rpartition("/")[2])
    except LookupError:
        found = None
    if found is None or not (window := found.model.context_window):
        raise UnknownModelError(
            f"The window of the model {model!r} is not known. Give it in tokens: window=32_000, or --window 32k."
        )
    split = found.provider.id == "openai" and window >= _SPLIT_WINDOW and not found.model.id.startswith("gpt-4")
    return ModelLimits(window, window - _OUTPUT_ONLY if split else window)
