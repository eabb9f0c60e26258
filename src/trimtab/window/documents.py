"""Retrieved chunks: admitted when relevant and new, and shrunk to a line when the model had no use for them."""

import re
from dataclasses import replace

from trimtab.blocks import Block, Document
from trimtab.intake.passages import clip, numbers
from trimtab.intake.terms import term_set
from trimtab.window.draft import Draft
from trimtab.window.selector import Selector, offered
from trimtab.window.view import Insert

DOCUMENT_HANDLE = "doc:"
_SHARE = 0.5
_SAME, _SAME_SUBJECT = 0.9, 0.5
_EVIDENCE_TERMS = 4


def admit_documents(draft: Draft, host: int, room: int) -> None:
    documents = _newest_versions(draft, list(draft.situation.documents))
    request = draft.transcript.live_request()
    asking = [call.arguments for entry in draft.entries[-8:] for call in entry.message.calls]
    query = term_set(" ".join([request.original[-2000:] if request else "", *asking]))
    shown = {
        block.key: (block.text, term_set(block.text)) for block in draft.blocks("documents") if block.state == "current"
    }
    terms = {document.id: term_set(f"{document.source} {document.text}") for document in documents}
    # Where no chunk shares a word with the request, the retriever saw a likeness that words do not show.
    judged = any(query & found for found in terms.values())
    blocks = []
    for rank, document in enumerate(documents):
        own = term_set(document.text)
        alike = {key: (_likeness(own, found), text) for key, (text, found) in shown.items()}
        twin = next((key for key, (like, text) in alike.items() if _says_the_same(document.text, text, like)), None)
        if twin is not None:
            draft.decide("rejected", f"already in view as [{twin}]", text=document.id)
        elif judged and document.score is None and not query & terms[document.id]:
            draft.decide("rejected", "it shares no term with the request", text=document.id)
        else:
            figures = numbers(document.text)
            rivals = [key for key, (like, text) in alike.items() if like >= _SAME_SUBJECT and figures != numbers(text)]
            label, edition = _label(document, rivals), _edition(document)
            blocks.append(Block("document", document.text, label, document.id, score=1 / (1 + rank), edition=edition))
            shown[document.id] = (document.text, own)
    selector = Selector()
    selector.admit(offered(blocks, draft.count), min(room, draft.data_room * _SHARE) - 40, thrift=0)
    for block in blocks:
        admitted = block in selector.blocks
        reason = "relevant and new to the view" if admitted else "there is no room for it"
        draft.decide("admitted" if admitted else "rejected", reason, text=block.key)
    if selector.blocks:
        draft.attach(draft.insert("documents", selector.blocks), host)


def _newest_versions(draft: Draft, documents: list[Document]) -> list[Document]:
    """Drop what is older than a chunk at hand, and take what these replace out of the view."""
    shown = [block for block in draft.blocks("documents") if block.state == "current"]
    latest: dict[str, tuple[int, ...]] = {}
    for name, version in [*map(_edition, documents), *(block.edition for block in shown)]:
        latest[name] = max(latest.get(name, ()), _ordered(version))
    kept: dict[str, Document] = {}
    for document in documents:
        name, version = _edition(document)
        if version and _ordered(version) < latest[name]:
            draft.decide("rejected", "a newer version is at hand", text=document.id)
        else:
            kept[document.id] = document
    outdated = {
        block
        for block in shown
        if (block.key in kept and kept[block.key].text != block.text)
        or (block.edition[1] and _ordered(block.edition[1]) < latest[block.edition[0]])
    }
    _shrink(draft, dict.fromkeys(outdated, "replaced by a newer version"), "a document has a newer version")
    return list(kept.values())


def _edition(document: Document) -> tuple[str, str]:
    """What it is a version of, and which. Dates order the versions of one id, but not the chunks of one source."""
    if document.version and document.source:
        return document.source, document.version
    return document.id, document.version or document.date


def _ordered(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,18}", version))


def _label(document: Document, rivals: list[str]) -> str:
    facts = ", ".join(
        filter(None, (document.source, document.date, document.version and f"version {document.version}"))
    )
    conflict = f" (may conflict with {', '.join(f'[{key}]' for key in rivals[:3])})" if rivals else ""
    return f"[{document.id}] {facts}".rstrip() + conflict


def _likeness(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(len(first | second), 1)


def _says_the_same(text: str, other: str, likeness: float) -> bool:
    """Near copies that differ in one word may differ in sense, so only containment counts."""
    if likeness < _SAME and len(text) >= len(other):
        return False
    return "".join(re.findall(r"\w+", text.lower())) in "".join(re.findall(r"\w+", other.lower()))


def shrink_unused(draft: Draft) -> None:
    """Once the model has answered, judge the chunks that it was shown since its previous answer."""
    answers = [
        e.seq
        for e in draft.situation.arrivals
        if e.message.role == "assistant" and not e.message.calls and e.message.text
    ]
    if not answers or answers[0] is None or not (shown := draft.blocks("documents")):
        return
    records, start = draft.transcript.records, answers[0]
    while start and not (
        records[start - 1].message.role == "assistant"
        and records[start - 1].message.text
        and not records[start - 1].message.calls
    ):
        start -= 1
    pending = [
        block
        for entry in draft.entries
        if entry.after and entry.step >= records[start].step
        for insert in entry.after
        for block in insert.blocks
        if block.kind == "document" and block.state == "current"
    ]
    said = [s for record in records[start:] for s in record.sources]
    reply = " ".join(source.original for source in said if source.kind in ("assistant", "call"))
    telling = term_set(reply) - term_set(" ".join(source.original for source in said if source.kind == "user"))
    terms = {block: term_set(block.text) & telling for block in shown}
    cited = [
        block
        for block in shown
        if re.search(rf"{_opening(block.key)}{re.escape(block.key)}(?![\w-]|\.\w)", reply, re.ASCII)
    ]
    unused = {}
    for block in pending:
        others = frozenset().union(*(found for other, found in terms.items() if other is not block))
        own = terms[block] - others
        beyond_cited = terms[block].difference(*(terms[other] for other in cited))
        evident = len(own) >= _EVIDENCE_TERMS or any(term.isdigit() and len(term) > 1 for term in own)
        if block not in cited and not evident and len(beyond_cited) < max(len(telling) * 0.6, _EVIDENCE_TERMS):
            unused[block] = "not used in the answer"
    _shrink(draft, unused, "unused chunks shrank")


def _opening(key: str) -> str:
    """A short id such as 3 counts as cited only in brackets."""
    return r"[\[【(（](?:[\w-]+, ?)*" if len(key) < 3 or key.isdigit() else r"(?<![\w-])"


def _shrink(draft: Draft, reasons: dict[Block, str], cause: str) -> None:
    def shrunk(insert: Insert) -> Insert:
        if insert.fence != "documents" or reasons.keys().isdisjoint(insert.blocks):
            return insert
        return draft.insert(
            "documents", [_line(block, reasons[block]) if block in reasons else block for block in insert.blocks]
        )

    if reasons:
        draft.entries = [
            draft.editor.framed(e, e.before, tuple(map(shrunk, e.after))) if e.after else e for e in draft.entries
        ]
        for block, reason in sorted(reasons.items(), key=lambda item: item[0].key):
            draft.decide("shrunk", reason, text=block.key)
        draft.causes.append(cause)


def _line(block: Block, reason: str) -> Block:
    start = "" if reason.startswith("replaced") else f"{clip(block.text, 40)} "
    return replace(
        block, text=f"{start}[{reason}; {len(block.text)} chars: {DOCUMENT_HANDLE}{block.key}]", state="shrunk"
    )
