"""Images and files are limited in bytes and in number, as well as in tokens."""

from collections.abc import Callable

from trimtab.errors import InputError
from trimtab.messages import Message
from trimtab.window.draft import Draft


def drop_media(draft: Draft, at: int) -> None:
    entry = draft.entries[at]
    if entry.seq is not None and entry.message.media_bytes:
        source = draft.transcript[entry.seq].sources[0]
        reference = f"[image or file omitted from this view; {entry.message.media_bytes:,} bytes in {source.handle}]"
        draft.entries[at] = draft.editor.rewritten(entry, media_marker=reference)
        draft.decide("reduced", "its images and files became references", source)


def limit_media(draft: Draft) -> None:
    held = [entry.message for entry in draft.entries if entry.message.media_bytes]
    if not held:
        return
    most = draft.editor.wire.most_images(draft.budget.window, any(message.has_large_image for message in held))
    # The limit on images is only assumed from the window, so a newest step that passes it is the provider's to judge.
    _keep_within(draft, most, lambda message: message.images, "the request had too many images")
    limit = draft.situation.max_bytes
    total = _keep_within(draft, limit, lambda message: message.media_bytes, "the request had too many bytes")
    if total > limit:
        raise InputError(f"The newest step holds {total:,} bytes of images and files, and the limit is {limit:,}.")


def _keep_within(draft: Draft, limit: int, measure: Callable[[Message], int], cause: str) -> int:
    """Past the limit, the oldest media become references. Half of it is freed, so that the cache is seldom lost."""
    total = sum(measure(entry.message) for entry in draft.entries)
    if total <= limit:
        return total
    for at, entry in enumerate(draft.entries):
        if total > limit // 2 and measure(entry.message) and entry.step != draft.entries[-1].step:
            drop_media(draft, at)
            total -= measure(entry.message) - measure(draft.entries[at].message)
    draft.causes.append(cause)
    return total
