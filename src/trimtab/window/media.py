"""Images and files have a budget in bytes as well as in tokens."""

from trimtab.errors import InputError
from trimtab.window.draft import Draft


def drop_media(draft: Draft, at: int) -> None:
    entry = draft.entries[at]
    if entry.seq is not None and entry.message.media_bytes:
        source = draft.transcript[entry.seq].sources[0]
        reference = f"[image or file omitted from this view; {entry.message.media_bytes:,} bytes in {source.handle}]"
        draft.entries[at] = draft.editor.rewritten(entry, media_marker=reference)
        draft.decide("reduced", "its images and files became references", source)


def limit_bytes(draft: Draft) -> None:
    """Past the limit, the oldest media become references until half of it is free."""
    limit = draft.situation.max_bytes
    total = sum([entry.message.media_bytes for entry in draft.entries])
    if total <= limit:
        return
    for at, entry in enumerate(draft.entries):
        if total > limit // 2 and entry.step != draft.entries[-1].step:
            drop_media(draft, at)
            total -= entry.message.media_bytes - draft.entries[at].message.media_bytes
    if total > limit:
        raise InputError(f"The newest step holds {total:,} bytes of images and files, and the limit is {limit:,}.")
    draft.causes.append("the request had too many bytes")
