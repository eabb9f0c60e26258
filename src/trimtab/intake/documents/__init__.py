"""Documents for the knowledge base: finding them, reading them as Markdown, and cutting them into chunks."""

from trimtab.intake.documents.chunks import chunk
from trimtab.intake.documents.reading import MAX_DOCUMENT_SIZE, UnreadableError, files_under, read_document

__all__ = ["MAX_DOCUMENT_SIZE", "UnreadableError", "chunk", "files_under", "read_document"]
