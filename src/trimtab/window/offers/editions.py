"""Whether one retrieved chunk is a newer version of another."""

import re

from trimtab.blocks import Block, Document
from trimtab.text.terms import term_set

# Two chunks are on one subject if they have as many terms in common as not.
SAME_SUBJECT = 0.5
# Such as 3 or doc_0: a retriever that numbers its results gives the same ids to other chunks next time.
RANK_AS_ID = re.compile(r"\D*\d{1,2}")


def replaces(document: Document, block: Block) -> bool:
    name, version = edition_of(document)
    is_newer = name == block.edition[0] and block.edition[1] and ordered(version) > ordered(block.edition[1])
    is_rewritten = document.id == block.key and document.text != block.text
    return bool(is_newer or is_rewritten) and same_origin(block, document)


def same_origin(block: Block, document: Document) -> bool:
    """Whether the two are versions of one source or of one chunk, rather than strangers that share an id."""
    if document.version and edition_of(document)[0] == block.edition[0]:
        return True
    if document.id != block.key:
        return False
    same_source = block.source.startswith(f"[{document.id}] {document.source}".rstrip())
    if same_source and not RANK_AS_ID.fullmatch(document.id):
        return True
    return overlap(term_set(block.text), term_set(document.text)) >= SAME_SUBJECT


def overlap(terms: frozenset[str], others: frozenset[str]) -> float:
    return len(terms & others) / max(len(terms | others), 1)


def edition_of(document: Document) -> tuple[str, str]:
    """The name that versions are compared under, and this one's version. For one id, a date serves as that."""
    if document.version and document.source:
        return document.source, document.version
    # Only a date that starts with its year sorts by its figures.
    return document.id, document.version or (document.date if re.match(r"\d{4}", document.date) else "")


def ordered(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,18}", version))
