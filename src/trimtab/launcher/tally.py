"""What a run's calls cost, against sending each request as the agent made it. It is read from the log."""

from dataclasses import dataclass

from trimtab.context import Context
from trimtab.intake.counting import Calibration, Count, message_tokens
from trimtab.policy import Prices
from trimtab.store.codec import from_stored
from trimtab.wire import wire_named


@dataclass(slots=True)
class Tally:
    """Bills are estimates, in tokens at the price of ordinary input."""

    prices: Prices
    calls: int = 0
    compactions: int = 0
    bill: float = 0.0
    bill_for_everything: float = 0.0

    def add(self, context: Context, conversation: str, first: int, count: Count) -> None:
        """Count its calls from this number on."""
        log = context.log
        if not (row := log.conversation(conversation)):
            return
        calls = log.calls(conversation)
        manifests = log.manifests(conversation, calls)
        scale = from_stored(Calibration, row.state.get("calibration", {})).scale
        bodies = log.bodies(row.family, {body for call in calls.values() for body in call.bodies})
        # For each call: its history's length and size, the size of all that it would have sent, and its past.
        known: dict[int | None, tuple[int, int, float, int]] = {None: (0, 0, 0.0, 0)}
        for number, call in calls.items():
            manifest, (length, size, before, past_before) = manifests[number], known[call.parent]
            past = manifest.memo.past if manifest.memo else past_before
            if call.parent is None and manifest.reused_tokens:
                # It went on from an earlier call, less that one's closing reminder.
                before = max(known[earlier][2] for earlier in list(known)[-2:])
            added = (wire_named(manifest.wire).read(bodies[body]) for body in call.bodies[max(past - length, 0) :])
            size = size * (past == past_before) + sum(message_tokens(message, count) for message in added)
            whole = max(manifest.zones["system"] + size * scale, manifest.tokens) if call.output else manifest.tokens
            known[number] = length + len(call.added), size, whole, past
            if number >= first:
                self.calls += 1
                self.compactions += any(decision.action == "archived" for decision in manifest.decisions)
                self.bill += self.prices.cost(manifest.tokens, manifest.reused_tokens)
                self.bill += self.prices.summary_cost(manifest.summarizer_tokens, manifest.summarizer_cached_tokens)
                cached = min(before, whole) if call.output else manifest.reused_tokens
                self.bill_for_everything += self.prices.cost(whole, cached if manifest.reused_tokens else 0)
