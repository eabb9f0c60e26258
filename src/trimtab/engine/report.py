"""What a call did, and why."""

from dataclasses import asdict, dataclass, field

from trimtab.blocks import Decision, Zone
from trimtab.messages import Json


@dataclass(slots=True)
class Report:
    """Sizes are in tokens, corrected by the usage that has been recorded."""

    call: int
    """Its number in the conversation's log; 0 if it was not logged."""
    tokens: int
    window: int
    output_reserve: int
    trigger: int
    """The size of input at which compaction starts."""
    zones: dict[Zone, int]
    reused_tokens: int = 0
    """The part at the start that the previous request also had, and that a provider can serve from its cache."""
    reason: str | None = None
    """Why the request does not simply extend the previous one."""
    decisions: list[Decision] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dead_handles: list[str] = field(default_factory=list)
    """Handles in a note that we did not recognise as ours."""
    summarizer_tokens: int = 0
    """Sent to and received from the summariser for this call, or for a summary that finished before it."""
    summarizer_cached_tokens: int = 0
    """How many of those the provider read from its cache."""

    @property
    def compacted(self) -> bool:
        return self.reason is not None

    @property
    def rules_left(self) -> list[str]:
        """The user's rules that this call had no room for. Recall can still bring them back."""
        return [decision.text for decision in self.decisions if decision.action == "rule left"]

    def to_json(self) -> Json:
        return {**asdict(self), "compacted": self.compacted, "rules_left": self.rules_left}
