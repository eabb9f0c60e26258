"""What one Context was configured with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from trimtab.engine.past_vectors import PastVectors
from trimtab.engine.report import Report
from trimtab.engine.vectors import Vectors
from trimtab.errors import ConfigError
from trimtab.intake.counting import Calibration, Count
from trimtab.intake.models import model_limits
from trimtab.jsonio import compact, digest, encode
from trimtab.llm.embeddings import Embedder
from trimtab.memory.knowledge import Knowledge
from trimtab.memory.long_term import Memory
from trimtab.policy import Policy
from trimtab.routing.skills import Router
from trimtab.store.log import Log
from trimtab.text.meaning import Meaning
from trimtab.text.redaction import Redact
from trimtab.window.budget import Limits

if TYPE_CHECKING:
    from trimtab.llm.summarizer import Summarizer

Hook = Callable[[Report], object]
# o200k counts 15% or more below Claude's own tokenizers.
_CLAUDE_SCALE = 1.3


@dataclass(frozen=True)
class Config:
    log: Log
    policy: Policy
    count: Count
    own_tokenizer: bool
    window: int | None
    model: str | None
    output_reserve: int | None
    watermark: float
    clock: Callable[[], float]
    summarizer: "Summarizer | None"
    same_model: bool
    """The agent's own model writes the summaries."""
    embedder: Embedder | None
    router: Router | None
    redact: Redact | None
    before_compaction: Hook | None
    after_compaction: Hook | None

    @cached_property
    def policy_body(self) -> tuple[str, bytes]:
        data = encode(compact(self.policy.model_dump(mode="json")))
        return digest(data), data

    @cached_property
    def vectors(self) -> Vectors | None:
        return Vectors(self.embedder, self.log.database, self.redact) if self.embedder else None

    def meaning(self, warnings: list[str]) -> Meaning | None:
        """For a search. If it has to go by words alone, it says so in `warnings`."""
        return partial(self.vectors.likeness, warnings=warnings) if self.vectors else None

    def limits(
        self, window: int | None, model: str | None, output_reserve: int | None = None, *, needed: bool = True
    ) -> Limits:
        """A window that was given wins over any that a model's name implies. One that is not needed may be 0."""
        reserve = self.output_reserve if output_reserve is None else output_reserve
        if window := window or self.window:
            return Limits(window, window, reserve, self.watermark)
        try:
            if model := model or self.model:
                return Limits(*model_limits(model), reserve, self.watermark)
            raise ConfigError(
                "The window is not known. Give it in tokens (window=32_000, or --window 32k), or name a model."
            )
        except ConfigError:
            if needed:
                raise
            return Limits(0, 0, reserve, self.watermark)

    def first_calibration(self, model: str | None) -> Calibration:
        is_claude = not self.own_tokenizer and "claude" in (model or "")
        return Calibration(model, _CLAUDE_SCALE if is_claude else 1.0)

    def memory(self, tenant: str, user: str) -> Memory:
        alike = self.past_vectors.alike if self.past_vectors else None
        return Memory(self.log.database, tenant, user, self.clock, self.redact, alike)

    @cached_property
    def past_vectors(self) -> PastVectors | None:
        return PastVectors(self.vectors, self.log.database) if self.vectors else None

    def knowledge(self, tenant: str) -> Knowledge:
        return Knowledge(self.log.database, tenant, self.clock, self.embedder)
