"""Retrieved chunks: admitted when relevant and new, and shrunk to a line when the model had no use for them."""

import re
from collections import Counter
from dataclasses import replace

from trimtab.blocks import Block, Document
from trimtab.history.transcript import Record
from trimtab.jsonio import digest
from trimtab.text.identifiers import numbers
from trimtab.text.sentences import sentence_spans
from trimtab.text.terms import CJK, term_set
from trimtab.window.draft import Draft
from trimtab.window.offers.editions import RANK_AS_ID, SAME_SUBJECT, edition_of, ordered, overlap, replaces, same_origin
from trimtab.window.selector import Selector, offered
from trimtab.window.sight import is_whole
from trimtab.window.view import Insert

DOCUMENT_HANDLE = "doc:"
# One call's chunks leave at least as much room to the conversation as they take.
_SHARE = 0.5
# Chunks with this share of their terms in common differ in a word or two a sentence, which may change the sense.
_NEARLY_THE_SAME = 0.8
# A reply that does not cite a chunk shows that it used it by more terms than chance would give,
_EVIDENCE_TERMS = 4
# or by taking most of its own terms from it.
_MOST_OF_THE_REPLY = 0.6
# The fence and heading around the chunks.
FENCE_TOKENS = 40
# Keeps a label to one line.
_RIVALS_NAMED = 2
# What chunks were fetched for: the end of the request, where the question follows a paste, and the last few steps.
_REQUEST_CHARS, _RECENT_MESSAGES = 2000, 8
# A shorter chunk costs little to repeat, and repeating it gives the model an id to cite.
_WORTH_DEDUPLICATING_CHARS = 200
_SPACE = re.compile(rf"\s+(?=[{CJK}])|(?<=[{CJK}])\s+")
_REPLACED = "replaced by a newer version"


def admit_documents(draft: Draft, host: int, room: int) -> None:
    fresh = _new_to_the_view(draft, _relevant(draft, _newest_versions(draft, list(draft.situation.documents))))
    blocks = [
        Block("document", chunk.text, _label(chunk), chunk.id, score=1 / (1 + rank), edition=edition_of(chunk))
        for rank, chunk in enumerate(fresh)
    ]
    room = int(min(room, draft.data_room * _SHARE))
    selector = Selector()
    selector.admit(offered(blocks, draft.count), room - FENCE_TOKENS, thrift=0)
    taken = _with_conflicts(selector.blocks, _current(draft))
    while taken and (size := draft.count(draft.insert("documents", taken).text) + 4) > room:
        del taken[len(taken) * room // size :]
    keys = {block.key for block in taken}
    for block in blocks:
        if block.key in keys:
            draft.decide("admitted", "relevant and new to the view", text=block.key)
        else:
            draft.decide("rejected", "there is no room for it", text=block.key)
    if taken:
        draft.attach(draft.insert("documents", taken), host)


def _current(draft: Draft) -> list[Block]:
    return [block for block in draft.blocks("documents") if block.state == "current"]


def _newest_versions(draft: Draft, documents: list[Document]) -> list[Document]:
    """Drop what is older than a chunk at hand, and take what these replace out of the view."""
    shown = list(draft.blocks("documents"))
    newest: dict[str, tuple[int, ...]] = {}
    for name, version in map(edition_of, documents):
        newest[name] = max(newest.get(name, ()), ordered(version))
    kept: dict[str, Document] = {}
    for document in documents:
        name, version = edition_of(document)
        earlier = (b.edition[1] for b in shown if b.edition[0] == name and same_origin(b, document))
        if version and ordered(version) < max([newest[name], *map(ordered, earlier)]):
            draft.decide("rejected", "a newer version is at hand", text=document.id)
        elif kept.setdefault(document.id, document) is not document:
            draft.decide("rejected", "an earlier chunk of this call has the same id", text=document.id)
    outdated = [block for block in _current(draft) if any(replaces(new, block) for new in kept.values())]
    _shrink(draft, outdated, _REPLACED, "a document has a newer version")
    return list(kept.values())


def _relevant(draft: Draft, documents: list[Document]) -> list[Document]:
    request = draft.transcript.live_request()
    asking = [
        source.text
        for record in draft.transcript.records[-_RECENT_MESSAGES:]
        for source in record.sources
        if source.kind == "call"
    ]
    query = term_set(" ".join([request.original[-_REQUEST_CHARS:] if request else "", *asking]))
    matching = {d.id for d in documents if not query.isdisjoint(term_set(f"{d.source} {d.text}"))}
    relevant = []
    for document in documents:
        # With a score, or where no chunk shares a word, the retriever saw a likeness that words do not show.
        if document.id in matching or document.score is not None or not matching:
            relevant.append(document)
        else:
            draft.decide("rejected", "it shares no term with the request", text=document.id)
    return relevant


def _new_to_the_view(draft: Draft, documents: list[Document]) -> list[Document]:
    """Chunks that differ in one word may differ in sense, so only whole sentences count as seen."""
    seen = {sentence: block.key for block in _current(draft) for sentence in _sentences(block.text)}
    said = "\n".join(
        source.text
        for entry in draft.entries
        if entry.seq is not None and is_whole(entry, draft.archive)
        for source in draft.transcript[entry.seq].sources
        if source.kind in ("result", "user")
    )
    fresh = []
    for document in documents:
        sentences = _sentences(document.text)
        if not sentences:
            draft.decide("rejected", "it is empty", text=document.id)
        elif all(sentence in seen for sentence in sentences):
            draft.decide("rejected", f"already in view as [{seen[sentences[0]]}]", text=document.id)
        elif len(document.text) > _WORTH_DEDUPLICATING_CHARS and document.text.strip() in said:
            draft.decide("rejected", "already in view in a message", text=document.id)
        else:
            fresh.append(document)
            seen |= {sentence: document.id for sentence in sentences if sentence not in seen}
    return fresh


def _sentences(text: str) -> list[str]:
    """In a form that does not depend on case, closing marks or where lines were wrapped."""
    paragraphs = (" ".join(part.split()) for part in re.split(r"\n\s*\n", text))
    sentences = (part[start:end] for part in paragraphs for start, end in sentence_spans(part))
    return [_SPACE.sub("", sentence.lower().rstrip(".!?。！？")) for sentence in sentences]


def _label(document: Document) -> str:
    facts = filter(None, (document.source, document.date, document.version and f"version {document.version}"))
    return f"[{document.id}] {', '.join(facts)}".rstrip()


def _with_conflicts(blocks: list[Block], shown: list[Block]) -> list[Block]:
    """Each labelled with the earlier chunks that say nearly the same, or other figures on the same subject."""
    known = [(block.key, term_set(block.text), numbers(block.text)) for block in (*shown, *blocks)]
    labelled = []
    for at, block in enumerate(blocks, len(shown)):
        _, terms, figures = known[at]
        likeness = {
            key: like
            for key, other, its_figures in known[:at]
            if (like := overlap(terms, other))
            >= (SAME_SUBJECT if figures - its_figures and its_figures - figures else _NEARLY_THE_SAME)
        }
        rivals = ", ".join(f"[{key}]" for key in sorted(likeness, key=lambda key: -likeness[key])[:_RIVALS_NAMED])
        labelled.append(replace(block, source=f"{block.source} (may conflict with {rivals})") if rivals else block)
    return labelled


def shrink_unused(draft: Draft) -> None:
    """Judge the chunks of a round once it ends: with an answer, or with a citation and then more chunks."""
    situation, records = draft.situation, draft.transcript.records
    spoken = [e.seq for e in situation.arrivals if e.seq is not None and _speaks(records[e.seq])]
    answers = [seq for seq in spoken if _answers(records[seq])]
    if not (answers or (spoken and situation.documents)) or not (shown := _current(draft)):
        return
    start = spoken[0]
    while start and not _answers(records[start - 1]):
        start -= 1
    said = [source for record in records[start:] for source in record.sources]
    reply = " ".join(source.original for source in said if source.kind in ("assistant", "call"))
    cited = {block for block in shown if _cites(reply, block.key)}
    hosts = [entry for entry in draft.entries if entry.after and entry.step >= records[start].step]
    pending = [block for entry in hosts for insert in entry.after for block in insert.blocks]
    pending = [block for block in pending if (block.kind, block.state) == ("document", "current")]
    if not answers and not any(_cites(records[spoken[-1]].message.text, block.key) for block in pending):
        return
    reply_terms = _terms_and_numbers(reply) - _terms_and_numbers(
        " ".join(source.original for source in said if source.kind == "user")
    )
    used = {block: _terms_and_numbers(block.text) & reply_terms for block in shown}
    holders = Counter(mark for marks in used.values() for mark in marks)
    accounted_for = frozenset().union(*(used[block] for block in cited))

    def evidently_used(block: Block) -> bool:
        own = [mark for mark in used[block] if holders[mark] == 1]
        if len(own) >= _EVIDENCE_TERMS or any(len(mark) > 1 and mark[0].isdigit() for mark in own):
            return True
        return len(used[block] - accounted_for) >= max(len(reply_terms) * _MOST_OF_THE_REPLY, _EVIDENCE_TERMS)

    unused = [block for block in pending if block not in cited and not evidently_used(block)]
    _shrink(draft, unused, "not used", "unused chunks shrank")


def _speaks(record: Record) -> bool:
    return record.message.role == "assistant" and bool(record.message.text)


def _answers(record: Record) -> bool:
    return _speaks(record) and not record.message.calls


def _terms_and_numbers(text: str) -> frozenset[str]:
    return frozenset(term for term in term_set(text) if not term.isdigit()) | numbers(text)


def _cites(reply: str, key: str) -> bool:
    """A short id such as 3 counts as cited only in brackets."""
    opening = r"[\[【(（]\^?(?:[\w-]{1,40}[,，、] ?){0,20}" if len(key) < 3 or key.isdigit() else r"(?<![\w-])"
    return key in reply and bool(re.search(rf"{opening}{re.escape(key)}(?![\w#-]|\.\w)", reply, re.ASCII))


def _shrink(draft: Draft, blocks: list[Block], reason: str, cause: str) -> None:
    lines = {block: _line(block, reason) for block in blocks}
    lines = {old: new for old, new in lines.items() if reason == _REPLACED or len(new.text) < len(old.text)}

    def shrunk(inserts: tuple[Insert, ...]) -> tuple[Insert, ...]:
        return tuple(
            draft.insert("documents", [lines.get(block, block) for block in insert.blocks])
            if insert.fence == "documents" and not lines.keys().isdisjoint(insert.blocks)
            else insert
            for insert in inserts
        )

    if lines:
        draft.entries = [
            draft.editor.framed(e, shrunk(e.before), shrunk(e.after)) if e.inserts else e for e in draft.entries
        ]
        for block in lines:
            draft.decide("shrunk", reason, text=block.key)
        draft.causes.append(cause)


def _line(block: Block, reason: str) -> Block:
    """What stands in for a chunk. It quotes nothing, since a cut-off name or number would get past redaction."""
    latest, exact = handles_of(block)
    handle = exact if reason == _REPLACED or RANK_AS_ID.fullmatch(block.key) else latest
    text = f"[{reason}; {len(block.text):,} chars: {handle}]"
    return replace(block, text=text, source=block.source.partition(" (may conflict")[0], state="shrunk")


def handles_of(block: Block) -> tuple[str, str]:
    """The handle of the latest chunk with this id, and the handle of this very text."""
    return f"{DOCUMENT_HANDLE}{block.key}", f"{DOCUMENT_HANDLE}{block.key}@{digest(block.text)[:4]}"
