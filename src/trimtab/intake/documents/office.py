"""Word, PowerPoint and RTF files as Markdown."""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

from trimtab.errors import InputError, needs_extra
from trimtab.intake.documents.chunks import plain
from trimtab.intake.documents.sheets import table
from trimtab.intake.reducers import html_text
from trimtab.jsonio import mend

_NOTES = re.compile(r'(?=<ol><li id="(?:foot|end)note-)')
_RTF_MARKS = {
    "super": "^",
    "sub": "_",
    "strike": "[struck out:] ",
    "striked1": "[struck out:] ",
    "deleted": "[deleted:] ",
}
_RTF_STYLE = re.compile(rf"\\\\|\\({'|'.join(_RTF_MARKS)})(?![a-z\d]) ?")


def word_text(file: BytesIO) -> str:
    with needs_extra("office"):
        import mammoth
    # Only a picture's description is wanted, so the picture is never opened.
    pictures = mammoth.images.img_element(lambda _: {})
    styles = "p[style-name='Title'] => h1:fresh"
    html = mammoth.convert_to_html(file, convert_image=pictures, style_map=styles, include_embedded_style_map=False)
    # Word's own numbering is not read, and counting afresh would give a clause another's number.
    body, *notes = _NOTES.split(html.value, 1)
    return html_text("".join([body.replace("<ol>", "<ul>").replace("</ol>", "</ul>"), *notes]))


def slides_text(file: BytesIO) -> str:
    with needs_extra("office"):
        from pptx import Presentation
    parts = []
    for number, slide in enumerate(Presentation(file).slides, 1):
        if slide.element.get("show") in ("0", "false"):
            continue
        title = slide.shapes.title
        lines = list(_shapes(shape for shape in slide.shapes if shape != title))
        if slide.has_notes_slide and (notes := _frame(slide.notes_slide.notes_text_frame)):
            lines.append(f"Notes: {notes}")
        if (name := " ".join(_frame(title and title.text_frame).split())) or lines:
            parts += [f"# Slide {number}: {name}".removesuffix(": "), *lines]
    return "\n".join(parts)


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif getattr(shape, "has_table", False):
            yield table(_slide_table(shape.table))
        elif getattr(shape, "has_chart", False):
            yield _frame(shape.chart.chart_title.text_frame if shape.chart.has_title else None)
            for plot in shape.chart.plots:
                columns = [
                    [series.name, *("" if v is None else f"{v:.15g}" for v in series.values)] for series in plot.series
                ]
                yield table(list(zip(["", *plot.categories], *columns, strict=False)))
        elif shape.has_text_frame and (text := _frame(shape.text_frame)):
            yield text


def _slide_table(shape: Any) -> list[list[str]]:
    rows = [[_frame(cell.text_frame) for cell in row.cells] for row in shape.rows]
    for top, row in enumerate(shape.rows):
        for left, cell in enumerate(row.cells):
            if cell.is_merge_origin:
                for covered in rows[top : top + cell.span_height]:
                    covered[left : left + cell.span_width] = [rows[top][left]] * cell.span_width
    return rows


def _frame(frame: Any) -> str:
    paragraphs = frame.paragraphs if frame else ()
    lines = ("".join(map(_run, paragraph._p.content_children)).replace("\v", " ") for paragraph in paragraphs)
    return "\n".join(plain(line) for line in lines if line.strip())


def _run(run: Any) -> str:
    """With the marks that HTML gets for raised, lowered and struck-out text."""
    text, style = str(run.text), dict(run.rPr.attrib) if getattr(run, "rPr", None) is not None else {}
    if (baseline := style.get("baseline", "0")).strip("0%"):
        text = f"{'_' if baseline.startswith('-') else '^'}{{{text}}}"
    return text if style.get("strike", "noStrike") == "noStrike" else f"~~{text}~~"


def rtf_text(data: bytes) -> str:
    with needs_extra("office"):
        from striprtf.striprtf import rtf_to_text
    if not data.startswith(b"{\\rtf"):
        raise InputError("it is not an RTF file.")
    # The library drops all styles, which would turn 10⁶ into 106.
    marked = _RTF_STYLE.sub(
        lambda style: f"\\{style[1]} {_RTF_MARKS[style[1]]}" if style[1] else style[0], _escaped(data)
    )
    text = rtf_to_text(marked)  # type: ignore[no-untyped-call]
    # RTF writes a character beyond the first plane as two halves.
    lines = mend(text).splitlines()
    return "\n".join(line[:-1].replace("|", " | ") if line.endswith("|") else plain(line) for line in lines)


def _escaped(data: bytes) -> str:
    """Bytes outside ASCII as RTF's own escapes, so that they are read in the file's code page."""
    return re.sub(rb"[\x80-\xff]", lambda byte: b"\\'%02x" % byte[0][0], data).decode()
