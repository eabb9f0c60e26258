"""What providers' rules ask of a compaction, before it and after any edit."""

from trimtab.window.dependencies import drop_parted_results
from trimtab.window.draft import Draft
from trimtab.window.provider_compaction import drop_unread
from trimtab.window.system_messages import place_system_messages, thin_system_messages
from trimtab.window.view import common_length


def before_compaction(draft: Draft) -> None:
    """Take out what would otherwise have to stay, though it is of no use to the model."""
    drop_unread(draft)
    thin_system_messages(draft)


def after_compaction(draft: Draft) -> None:
    drop_parted_results(draft)
    place_system_messages(draft)


def drop_invalid_reasoning(draft: Draft) -> None:
    """Remove signed reasoning if anything before it has changed since the model wrote it."""
    situation = draft.situation
    as_written = situation.previous.entries + situation.arrivals
    intact = 0 if situation.prompt_changed else common_length(as_written, draft.entries)
    if any(entry.message.bound_reasoning for entry in draft.entries[intact:]):
        draft.drop_reasoning()
        # A message that held only reasoning is gone, and may have followed a system message.
        place_system_messages(draft)
