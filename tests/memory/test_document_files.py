import datetime
import random
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from fpdf import FPDF
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from typer.testing import CliRunner

from trimtab import Context
from trimtab.cli import app
from trimtab.errors import InputError
from trimtab.intake.documents import chunk, read_document


@pytest.fixture
def knowledge():
    with Context(8000) as context:
        yield context.knowledge()


def chunks_of(path, data=None):
    if data is not None:
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return chunk(read_document(path))


def pdf_of(path, pages, header="", footer=""):
    pdf = FPDF()
    pdf.set_font("helvetica")
    for number, lines in enumerate(pages, 1):
        pdf.add_page()
        pdf.text(10, 12, header)
        for at, line in enumerate(lines):
            pdf.text(10, 40 + 6 * at, line)
        pdf.text(10, 288, footer.format(number))
    pdf.output(path)
    return path


def test_lines_that_repeat_across_pages_stay_on_their_pages(tmp_path):
    pages = [
        [f"Invoice {2041 + at}", f"Customer: {name}", "Do not take with alcohol.", "Total: 120 EUR"]
        for at, name in enumerate(["Ada", "Bob", "Cy", "Di"])
    ]
    found = chunks_of(pdf_of(tmp_path / "a.pdf", pages, footer="Receipt 70{}"))
    assert [text.splitlines() for text in found] == [
        [f"Page {number}", *lines, f"Receipt 70{number}"] for number, lines in enumerate(pages, 1)
    ]


def test_a_running_header_is_kept_once_and_page_numbers_go(tmp_path):
    pages = [[f"Valve {name}", "# of turns: 2", "Oil it monthly."] for name in "ABC"]
    found = chunks_of(pdf_of(tmp_path / "a.pdf", pages, "ACME manual", "Page {} of 3"))
    assert found[0].splitlines()[:3] == ["Page 1", "ACME manual", "Valve A"]
    assert found[2] == "Page 3\nValve C\n\\# of turns: 2\nOil it monthly."


def test_a_word_file_keeps_headings_tables_and_marks(tmp_path):
    file = docx.Document()
    file.add_heading("假期", 1)
    line = file.add_paragraph("The tank holds 10")
    line.add_run("6").font.superscript = True
    line.add_run(" litres. ")
    line.add_run("Free.").font.strike = True
    for head in ("Price", "Stock"):
        table = file.add_table(0, 2)
        for row in [("Part", head), *((f"PX-{n}", f"{head[0]}{n}") for n in range(150))]:
            for cell, text in zip(table.add_row().cells, row, strict=True):
                cell.text = text
    file.save(tmp_path / "a.docx")
    found = chunks_of(tmp_path / "a.docx")
    assert found[0].startswith("假期\nThe tank holds 10^6 litres. ~~Free.~~")
    for head in ("Price", "Stock"):
        (holding,) = [text for text in found if f"PX-140 | {head[0]}140" in text]
        assert f"Part | {head}" in holding


def test_a_workbook_says_what_its_cells_show(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Rates"
    for row in (
        ["Prices for 2026"],
        [],
        ["Region", "Zip", "Terms", None, "From", "Sum"],
        [None, None, "Discount", "Fee"],
        ["North", 501, 0.07, 0.1 + 0.2, datetime.date(2026, 3, 1), "=C5+D5"],
        [None, 12345, 0.125, 1200, None, "a|b\nc"],
        [],
        ["Depot", "Staff"],
        ["York", 12],
    ):
        sheet.append(row)
    for area in ("A1:F1", "C3:D3", "A5:A6"):
        sheet.merge_cells(area)
    for place, form in {"B5": "00000", "C5": "0%", "C6": "0.0%", "D6": "[$€-407]#,##0.00"}.items():
        sheet[place].number_format = form
    hidden = book.create_sheet("Salaries")
    hidden.append(["secret"])
    hidden.sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert chunks_of(tmp_path / "a.xlsx") == [
        "Rates > Prices for 2026\n"
        "| Region | Zip | Terms Discount | Terms Fee | From | Sum |\n|-|-|-|-|-|-|\n"
        "| North | 00501 | 7% | 0.3 | 2026-03-01 | =C5+D5 |\n"
        "| North | 12345 | 12.5% | 1200 € |  | a\\|b c |\n\n"
        "| Depot | Staff |\n|-|-|\n| York | 12 |"
    ]


def test_slides_give_text_tables_charts_and_notes(tmp_path):
    deck = pptx.Presentation()
    slide, hidden = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    slide.shapes.title.text, hidden.shapes.title.text = "Plans", "Draft"
    hidden.element.set("show", "0")
    line = slide.shapes.add_group_shape().shapes.add_textbox(0, 1, 9, 9).text_frame.paragraphs[0]
    for text, style in (("10", {}), ("6", {"baseline": "30000"}), (" seats ", {}), ("free", {"strike": "sngStrike"})):
        run = line.add_run()
        run.text = text
        run.font._element.attrib.update(style)
    table = slide.shapes.add_table(2, 2, 0, 2, 9, 9).table
    for cell, text in zip(table.iter_cells(), ["Plan", "Price", "Team", "40"], strict=True):
        cell.text = text
    data = CategoryChartData()
    data.categories = ["Q1"]
    data.add_series("Sales", [19.5])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 3, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Ends in May."
    deck.save(tmp_path / "a.pptx")
    (found,) = chunks_of(tmp_path / "a.pptx")
    assert [line for line in found.splitlines() if line.strip("|-")] == [
        *("Slide 1: Plans", "10^{6} seats ~~free~~", "| Plan | Price |", "| Team | 40 |"),
        *("|  | Sales |", "| Q1 | 19.5 |", "Notes: Ends in May."),
    ]


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.rtf", rb"{\rtf1\ansi\pard The caf\'e9 holds 10{\super 6}.\par}", "The café holds 10^6."),
        ("a.doc", rb"{\rtf1\ansi\ansicpg936 \'cd\'cb\'bf\'ee {\strike 30} 14}", "退款 [struck out:] 30 14"),
        ("a.html", '<meta charset="gb2312"><p>退款</p>'.encode("gbk"), "退款"),
        ("a.html", '<meta charset="iso-8859-1"><p>5 €</p>'.encode("cp1252"), "5 €"),
        ("a.html", '<meta charset="iso-8859-1"><p>café</p>'.encode(), "café"),
        *(
            ("a.txt", "\ufeff退款 14".encode(code), "退款 14")
            for code in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")
        ),
        (
            "a.csv",
            'List\r\n\r\nsku;price\r\n"A;1";1,50\r\n\r\nB;2,75\r\n',
            "List\n| sku | price |\n|-|-|\n| A;1 | 1,50 |\n| B | 2,75 |",
        ),
        (
            "a.csv",
            "Exported:,May\nItem,,Price,\nsku,name,net,gross\nA,Nut,1,2",
            "Exported: May\n| Item sku | Item name | Price net | Price gross |\n|-|-|-|-|\n| A | Nut | 1 | 2 |",
        ),
        ("a.csv", "sku\tprice\nA\t1".encode("utf-16"), "| sku | price |\n|-|-|\n| A | 1 |"),
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, name, data, text):
    assert chunks_of(tmp_path / name, data) == [text]


@pytest.mark.parametrize("seed", range(12))
def test_every_row_is_whole_and_under_its_header(tmp_path, seed):
    rng = random.Random(seed)
    header = [f"column{n}" for n in range(rng.choice([2, 5, 40]))]
    rows = [[f"r{n}", *(str(rng.randrange(10**9)) for _ in header[1:])] for n in range(rng.randrange(1, 200))]
    lines = [" | ".join(row) for row in (header, *rows)]
    cells = "".join("<tr><td>" + "<td>".join(row) for row in (header, *rows))
    for name, data in {
        "a.csv": "\n".join(map(",".join, (header, *rows))),
        "a.md": "\n".join(["Prose. " * rng.randrange(300), "", lines[0], "--|" * len(header), *lines[1:], "", "End."]),
        "a.html": f"<h1>Parts</h1><table>{cells}</table>",
    }.items():
        found = chunks_of(tmp_path / name, data)
        assert all(any(lines[0] in text and line in text for text in found) for line in lines[1:])


def test_a_very_long_row_is_cut_with_its_key_and_column_names():
    found = chunk(f"| Id | Story | Price |\n|-|-|-|\n| PX-1 | {'Words and words. ' * 300} end | 40 |")
    assert all("Id: PX-1" in text and len(text) < 1100 for text in found) and "Price: 40" in found[-1]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("z.txt", "a\n退款".encode("gbk"), "line 2 is not UTF-8"),
        ("z.html", "<p>café</p>".encode("cp1252"), "not UTF-8"),
        ("z.md", b"PK\3\4\x14\0\0\0\xff", "binary"),
        ("z.pdf", b"no", "damaged"),
        ("z.docx", b"no", "damaged"),
        ("z.xlsx", b"\xd0\xcf\x11\xe0", "password"),
        ("z.doc", b"\xd0\xcf\x11\xe0", "Save it as .docx"),
        ("z.csv", b'a,b\n1,"open\n2,3\n', "quotation mark"),
        ("z.md", b" ", "no text"),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(knowledge, tmp_path, caplog, name, data, cause):
    (tmp_path / name).write_bytes(data)
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            knowledge.add(path)
    (tmp_path / "a.md").write_text("fine")
    caplog.clear()
    assert [Path(added.source).name for added in knowledge.add(tmp_path)] == ["a.md"]
    assert name in caplog.text and cause in caplog.text


def test_a_locked_pdf_and_an_archive_past_the_limit_are_refused(knowledge, tmp_path):
    pdf = FPDF()
    pdf.add_page()
    pdf.set_encryption("owner", "user")
    pdf.output(tmp_path / "a.pdf")
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as archive:
        archive.writestr("word/document.xml", "")
        archive.infolist()[0].file_size = 10**9
    for name, cause in (("a.pdf", "password"), ("a.docx", "unpacks to more than")):
        with pytest.raises(InputError, match=cause):
            knowledge.add(tmp_path / name)


def test_a_folder_added_again_loses_only_what_has_left_it(store, tmp_path):
    folder, steps = tmp_path / "hr", []
    for name in ("hr/old.md", "hr/emptied.md", "hr/broken.md", "hr/notes.log", "hr2/other.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Refunds take 30 days.")
    with Context(8000, store=store) as context:
        knowledge = context.knowledge()
        for path in (folder, folder / "notes.log", tmp_path / "hr2"):
            knowledge.add(path)
        knowledge.add_text("Given as text.", source=str(folder / "given"))
        (folder / "old.md").rename(folder / "new.md")
        (folder / "emptied.md").write_text("")
        (folder / "broken.md").write_bytes(b"caf\xe9")
        knowledge.add(folder, progress=steps.append)
        assert [Path(held.source).stem for held in knowledge.list()] == ["broken", "given", "new", "notes", "other"]
        assert {step.path.stem for step in steps if step.outcome == "erased"} == {"old", "emptied"}
        assert [(step.done, step.total) for step in steps[:4]] == [(1, 4), (2, 4), (3, 4), (4, 4)]
        assert "earlier version stays" in steps[0].cause
        assert knowledge.remove(folder) == 3


def test_the_model_sees_distinct_names_and_no_path(tmp_path):
    context = Context(8000, session="s")
    for team, days in (("a", 14), ("b", 30)):
        (folder := tmp_path / team / "docs").mkdir(parents=True)
        (folder / "terms.md").write_text(f"Refunds take {days} days.")
        context.knowledge().add(folder)
    shown = str(context.fit([{"role": "user", "content": "How long do refunds take?"}]).messages)
    assert "docs/terms.md," in shown and "docs/terms.md (2)," in shown and tmp_path.name not in shown
    assert context.knowledge().get("docs/terms.md (2)").source == str(folder / "terms.md")
    context.knowledge().remove("docs/terms.md")
    assert [found.text for found in context.knowledge().search("refunds")] == ["Refunds take 30 days."]


@pytest.mark.parametrize("path", ["/home/ada/docs/tariffs.md", "C:\\Users\\ada\\tariffs.md"])
def test_a_file_stored_in_format_1_is_found_under_its_name(tmp_path, path):
    store = shutil.copy(Path(__file__).parents[1] / "fixtures" / "store-1.db", tmp_path)
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE trimtab_sources SET source = ?", (path,))
    with Context(8000, store=store, tenant="depot") as context:
        assert [found.source for found in context.knowledge().search("cold storage")] == ["tariffs.md"]
        assert context.knowledge().get("tariffs.md").source == path


def test_the_command_names_what_it_skips(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.md").write_text("Refunds take 14 days.")
    (folder / "[b]logo.png").write_bytes(b"x")
    done = CliRunner().invoke(app, ["memory", "add", "--file", str(folder), "--store", str(tmp_path / "a.db")])
    assert done.exit_code == 0 and "a.md" in done.stdout
    assert f"Skipped {folder / '[b]logo.png'}: .png is not" in done.stderr
