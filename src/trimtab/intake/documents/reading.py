"""Which files of a folder are documents, and the text of each."""

import json
import os
import stat
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from trimtab.errors import InputError, MissingExtraError
from trimtab.intake.documents import office, pdf, sheets
from trimtab.intake.reducers import html_text

MAX_DOCUMENT_SIZE = 100_000_000
_OLE, _RTF = b"\xd0\xcf\x11\xe0", b"{\\rtf"
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".pages", ".wps"), ".docx"),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers", ".et"), ".xlsx"),
    **dict.fromkeys((".ppt", ".odp", ".dps"), ".pptx"),
}


class UnreadableError(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"Cannot read {self.args[0]}: {self.cause}"


def files_under(folder: Path) -> dict[Path, str]:
    """What a folder holds at any depth, in order: a document with "", and anything else with why it is left out."""
    found: dict[Path, str] = {}

    def unlisted(error: OSError) -> None:
        found[Path(error.filename)] = f"the folder cannot be listed: {error.strerror}."

    for parent, folders, files in os.walk(folder, onerror=unlisted):
        for path in (Path(parent, name) for name in folders + files):
            if path.name.startswith("."):
                found[path] = "it is hidden."
            elif os.path.islink(path):  # noqa: PTH114 (Path.is_symlink raises where a folder may only be listed)
                found[path] = "it is a link."
        folders[:] = [name for name in folders if Path(parent, name) not in found]
        for path in (Path(parent, name) for name in files):
            if path.name.startswith("~$"):
                found[path] = "it is Office's lock on an open file."
            found.setdefault(path, "" if path.suffix.lower() in _READERS else _unknown_kind(path))
    return dict(sorted(found.items()))


def read_document(path: Path) -> str:
    """A file of no known kind is read as text."""
    suffix = path.suffix.lower()
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("it is not a regular file.")
        if status.st_size > MAX_DOCUMENT_SIZE:
            raise InputError(f"it is larger than {MAX_DOCUMENT_SIZE // 10**6} MB.")
        data = path.read_bytes()
        if data.startswith(_RTF):
            suffix = ".rtf"
        elif suffix in _SAVE_AS:
            raise InputError(_unknown_kind(path))
        text = _READERS.get(suffix, _decoded)(data) if data else ""
        if len(text) > MAX_DOCUMENT_SIZE:
            raise InputError(f"its text is longer than {MAX_DOCUMENT_SIZE:,} characters.")
        return text
    except MissingExtraError:
        raise
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not {error.encoding.upper().removesuffix('-SIG')} text. Save it as UTF-8."
    except (OSError, InputError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    except Exception as error:  # A damaged file raises errors of many kinds.
        cause = f"it is damaged, or not a {suffix} file ({error})."
    raise UnreadableError(path, cause)


def _unknown_kind(path: Path) -> str:
    suffix = path.suffix.lower()
    advice = f" Save it as {_SAVE_AS[suffix]}." if suffix in _SAVE_AS else ""
    return f"{suffix or 'a name without a suffix'} is not a kind of document that is read.{advice}"


def _decoded(data: bytes, encoding: str | None = None) -> str:
    """Unicode text, by its byte-order mark if it has one."""
    if b"\0" in data[:1024] and not json.detect_encoding(data).startswith(("utf-16", "utf-32")):
        raise InputError("it holds NUL bytes, as binary files do and text does not.")
    if "\0" in (text := data.decode(encoding or json.detect_encoding(data))):
        raise InputError("it holds NUL bytes, as binary files do and text does not.")
    return text


def _page(data: bytes) -> str:
    from w3lib.encoding import html_body_declared_encoding

    # An editor that saves a page as UTF-8 leaves its old declaration in place.
    try:
        html = _decoded(data)
    except UnicodeDecodeError:
        html = _decoded(data, html_body_declared_encoding(data))
    return html_text(html)


def _zipped(read: Callable[[BytesIO], str]) -> Callable[[bytes], str]:
    def checked(data: bytes) -> str:
        if data.startswith(_OLE):
            raise InputError("it has a password, or is in Office's format from before 2007. Save it again without.")
        with ZipFile(BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > 2 * MAX_DOCUMENT_SIZE:
                raise InputError(f"it unpacks to more than {2 * MAX_DOCUMENT_SIZE // 10**6} MB.")
        return read(BytesIO(data))

    return checked


_READERS: dict[str, Callable[[bytes], str]] = {
    **dict.fromkeys((".md", ".markdown", ".txt"), _decoded),
    **dict.fromkeys((".html", ".htm"), _page),
    **dict.fromkeys((".csv", ".tsv"), lambda data: sheets.csv_text(_decoded(data))),
    **dict.fromkeys((".xlsx", ".xlsm"), _zipped(sheets.workbook_text)),
    ".docx": _zipped(office.word_text),
    ".pptx": _zipped(office.slides_text),
    ".rtf": office.rtf_text,
    ".pdf": pdf.pdf_text,
}
