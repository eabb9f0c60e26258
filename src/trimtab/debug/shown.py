"""A request as a list of blocks, each with its origin."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from trimtab.blocks import Zone
from trimtab.history.transcript import HANDLE, Source
from trimtab.jsonio import as_text, compact, digest
from trimtab.messages import Json
from trimtab.store.manifest import Manifest
from trimtab.window.editor import Editor
from trimtab.window.view import Entry, EntryForm, Insert

EDITS = ("densified", "reduced", "expired", "superseded", "masked")
"""Decisions that change a message's text."""
REMOVALS = ("folded", "archived", "repaired", "dropped")
_MEDIA = "[images, audio or files]"
_SECTIONS = {
    "profile": ("profile", "it opens every conversation of this user"),
    "pins": ("pins", "it is pinned"),
    "task": ("task", "it is the current task"),
    "instructions": ("standing instructions", "the application's instructions stay in force"),
    "user-said": ("user's rules", "the user said it, and it may still apply"),
    "lessons": ("lessons", "it stands for a failed call that was corrected"),
    "open": ("open work", "it may still have to be done"),
    "summary": ("summary", "a model wrote it of the archived steps"),
    "background": ("ledger", "it tells what was asked, done or concluded"),
    "data": ("working set", "it is the latest text of a file or record in use"),
    "recall": ("recalled passages", "it matches the newest step"),
    "memory": ("memories", "it was remembered for this user"),
    "documents": ("documents", "it was retrieved for the request"),
    "stray": ("stray results", "its result matches no call"),
}
"""The name of each section of what Trimtab adds, and why a text stands in it."""
PURPOSES = dict(_SECTIONS.values())


@dataclass(slots=True)
class Shown:
    """One block of a request: the system prompt, a tool, a part of a message, or something that Trimtab added."""

    id: str
    """The same in each call that shows it."""
    zone: Zone
    kind: str
    """system, tool, user, assistant, call, result or other; for an addition, the kind of its `Block`."""
    origin: str
    text: str
    tokens: int = 0
    message: int | None = None
    """Its message's index in the request, not counting the system prompt."""
    seq: int | None = None
    """The position in the history of the message that it is, or that it quotes."""
    part: int = 0
    tool: str = ""
    state: str = "verbatim"
    reason: str = ""
    arrived: int | None = None
    """The call that first had that message."""
    fence: str = ""
    """Set for an addition."""
    before: str = ""
    after: str = ""
    """With `before`, the fences and labels around an addition."""
    section: str = ""
    """For an addition: `ledger`, `summary`, `working set` and so on."""
    key: str = ""
    """A document's or a memory's id."""
    hidden: bool = False
    """A call or result of a tool that Trimtab served. The client never saw it."""


class Decided(NamedTuple):
    """A logged decision about messages, with the call that made it."""

    call: int
    action: str
    reason: str
    part: int | None
    """None where it is about whole messages."""
    seqs: tuple[int, ...]


def decisions_in(number: int, manifest: Manifest, actions: Collection[str] = EDITS + REMOVALS) -> Iterator[Decided]:
    for decision in manifest.decisions:
        if decision.action in actions:
            handle = HANDLE.fullmatch(decision.handle)
            part = int(handle[2] or 0) if handle else None
            yield Decided(number, decision.action, decision.reason, part, decision.seqs)


def shown_text(entry: EntryForm, source: Source) -> str | None:
    """What a logged entry shows of one of its sources. None for a result that was dropped."""
    if source.kind == "result":
        return entry.patch.results.get(source.part, source.original)
    return source.original if source.kind == "call" or entry.patch.text is None else entry.patch.text


def section_of(fence: str, kind: str) -> str:
    return _SECTIONS.get("summary" if kind == "summary" else fence, (fence,))[0]


def addition_id(kind: str, text: str) -> str:
    return f"{kind}:{digest(text)[:10]}"


def prompt_blocks(editor: Editor, body: Json, entries: list[Entry]) -> Iterator[Shown]:
    wire, request = editor.wire, editor.wire.parse(body)
    # A deferred tool is in the request, but the model reads it only once a message has loaded it.
    for tool in wire.tools_read(request.tools or (), {name for entry in entries for name in entry.message.defines}):
        name = wire.tool_name(tool)
        yield Shown(f"tool:{name}", "system", "tool", f"the schema of {name}", compact(tool), tool=name)
    for prompt in (*wire.prompt_texts(body), *(wire.read(raw).text for raw in request.lead)):
        yield Shown("system", "system", "system", "the system prompt", as_text(prompt))


def message_blocks(editor: Editor, entries: list[Entry]) -> Iterator[Shown]:
    tools: dict[str, str] = {}
    for at, entry in enumerate(entries):
        tools |= {call.id: call.name for call in entry.message.calls}
        for block in (
            *(block for insert in entry.before for block in _additions(editor, insert)),
            *_own_blocks(editor, entry, tools),
            *(block for insert in entry.after for block in _additions(editor, insert)),
        ):
            block.message = at
            yield block


def _own_blocks(editor: Editor, entry: Entry, tools: dict[str, str]) -> Iterator[Shown]:
    bare = editor.build(entry.seq, entry.step, entry.body, entry.raw, entry.patch, (), ()) if entry.inserts else entry
    if bare is None:
        return
    shown = bare.message
    original = shown if bare.sent is entry.raw else editor.wire.read(entry.raw)
    zone: Zone = "system" if shown.role == "system" else "data"

    def block(part: int, kind: str, text: str, was: str, tool: str = "", extra: int = 0) -> Shown:
        if entry.seq is None:
            return Shown(addition_id(kind, text), zone, kind, "written by Trimtab", text, tool=tool, state="added")
        name, origin = f"m{entry.seq}.{part}", label(entry.seq, kind, tool)
        state = "verbatim" if text == was else "edited"
        return Shown(name, zone, kind, origin, text, extra, seq=entry.seq, part=part, tool=tool, state=state)

    kept = [at for at in range(len(original.results)) if entry.patch.results.get(at, "") is not None]
    for part, result in zip(kept, shown.results, strict=True):
        yield block(part, "result", result.text, original.results[part].text, tools.get(result.call_id, ""))
    first_call = len(original.results) + bool(original.text)
    if shown.text:
        yield block(len(original.results), "user" if shown.role == "tool" else shown.role, shown.text, original.text)
    parts = {call.id: part for part, call in enumerate(original.calls, first_call)}
    for call in shown.calls:
        yield block(parts[call.id], "call", call.arguments, call.arguments, call.name)
    other = "\n".join(filter(None, (*shown.fixed, _MEDIA if shown.media_bytes else "")))
    if other or shown.opaque_tokens:
        yield block(first_call + len(original.calls), "other", other, other, extra=shown.opaque_tokens)


def label(seq: int, kind: str, tool: str = "") -> str:
    what = {"result": f"result of {tool or 'a tool'}", "call": f"call to {tool}", "other": "reasoning or media"}
    return f"message {seq}, {what.get(kind, kind)}"


def _additions(editor: Editor, insert: Insert) -> list[Shown]:
    # The editor knows which zone pays for a fence.
    alone = editor.framed(editor.made(editor.wire.user_message(""), -1), (insert,), ())
    zone: Zone = next(iter(alone.added)) if alone.added else "data"
    blocks: list[Shown] = []
    frame = ""
    for piece in insert.pieces:
        if isinstance(piece, str):
            frame += piece
            continue
        section = section_of(insert.fence, piece.kind)
        block = Shown(addition_id(piece.kind, piece.text), zone, piece.kind, piece.source or section, piece.text)
        block.section, block.key = section, piece.key
        block.fence, block.before, frame = insert.fence, frame, ""
        block.state = piece.state if piece.state != "current" else "quoted" if piece.span else "added"
        if piece.span:
            block.seq, block.part = piece.span.seq, piece.span.part
            block.origin = f"message {piece.span.seq}, {HANDLE.sub('', piece.source, 1).strip() or section}"
        blocks.append(block)
    if not blocks:
        note = Shown(addition_id("note", frame), zone, "note", "written by Trimtab", frame, fence=insert.fence)
        return [replace(note, section=section_of(insert.fence, ""))]
    blocks[-1].after = frame
    return blocks


def number_repeats(blocks: list[Shown]) -> None:
    seen: Counter[str] = Counter()
    for block in blocks:
        seen[block.id] += 1
        if seen[block.id] > 1:
            block.id += f"#{seen[block.id]}"


def scale_to(blocks: list[Shown], zones: dict[Zone, int]) -> None:
    """Share each zone's logged size among its blocks, since the call may have been counted by another tokenizer."""
    for zone, size in zones.items():
        members = [block for block in blocks if block.zone == zone]
        total, so_far, given = sum(block.tokens for block in members) or 1, 0, 0
        for block in members:
            so_far += block.tokens
            block.tokens = size * so_far // total - given
            given += block.tokens
