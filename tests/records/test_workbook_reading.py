import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta
from xml.sax.saxutils import quoteattr

import pytest
from pydantic import BaseModel

from flowkit import FlowFile, Reject
from flowkit.processors import ConvertRecord, ValidateRecord
from flowkit.records import Excel, read
from flowkit.testing import run

pytest.importorskip("python_calamine")
xlsxwriter = pytest.importorskip("xlsxwriter")

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def zipped(parts):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return stream.getvalue()


def spelled_out(rows, formats=(), *, is_1904=False, prefix="", texts=""):
    """An xlsx workbook with this XML for its rows. Style 1 has the first format: a built-in's number, or a code."""
    codes = {200 + at: code for at, code in enumerate(formats) if isinstance(code, str)}
    ids = [0, *(200 + at if isinstance(each, str) else each for at, each in enumerate(formats))]
    stated = "".join(f'<numFmt numFmtId="{id}" formatCode={quoteattr(code)}/>' for id, code in codes.items())
    styles = "".join(f'<xf numFmtId="{id}"/>' for id in ids)
    sheet = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    relation = '<Relationships><Relationship Id="r" Type="{}/{}" Target="{}"/></Relationships>'.format
    return zipped(
        {
            "_rels/.rels": relation(RELATIONS, "officeDocument", "xl/workbook.xml"),
            "xl/_rels/workbook.xml.rels": relation(RELATIONS, "worksheet", "worksheets/sheet1.xml"),
            "xl/workbook.xml": f'<workbook xmlns:r="{RELATIONS}"><workbookPr date1904="{int(is_1904)}"/>'
            '<sheets><sheet name="a" sheetId="1" r:id="r"/></sheets></workbook>',
            "xl/styles.xml": f"<styleSheet><numFmts>{stated}</numFmts><fills><fill/></fills>"
            f"<cellXfs>{styles}</cellXfs></styleSheet>",
            "xl/sharedStrings.xml": f"<sst>{texts}</sst>",
            "xl/worksheets/sheet1.xml": sheet.replace("<", f"<{prefix}").replace(f"<{prefix}/", f"</{prefix}"),
        }
    )


def column_of(cells, *formats, **options):
    rows = "".join(f"<row><c><v>1</v></c>{cell}</row>" for cell in ["<c><v>2</v></c>", *cells])
    return [record["2"] for record in records(spelled_out(rows, formats, **options), Excel(skip_rows=0))]


def workbook(rows, at=(0, 0), hidden=(), **others):
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True}) as book:
        for name, table in ({"Orders": rows} | others).items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(table):
                sheet.write_row(at[0] + number, at[1], row)
            if name in hidden:
                sheet.hide()
    return stream.getvalue()


def open_document(rows):
    content = f'<office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content><office:body>{content}</office:body></office:document-content>",
        }
    )


def ods_row(*cells, times=1):
    return f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'


def ods_text(text):
    return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'


def records(content, format="xlsx"):
    return list(read(FlowFile(content), format).records())


def lines(content, format="xlsx"):
    return [chunk.origins[at].line for chunk in read(FlowFile(content), format) for at in range(len(chunk))]


SHOWN = [
    ("45293", 14, date(2024, 1, 2)),
    ("45293", 31, date(2024, 1, 2)),
    ("45293", 57, date(2024, 1, 2)),
    ("45293", 71, date(2024, 1, 2)),
    ("45293", "[$-x-sysdate]dddd, mmmm dd, yyyy", date(2024, 1, 2)),
    ("45293", 'd "days since" mmm\\s', date(2024, 1, 2)),
    ("45293", 22, datetime(2024, 1, 2)),
    ("45293.0", "yyyy-mm-dd h:mm AM/PM", datetime(2024, 1, 2)),
    ("45293.5", 14, datetime(2024, 1, 2, 12)),
    ("1", 22, datetime(1900, 1, 1)),
    ("-365", 14, date(1898, 12, 30)),
    ("-0.25", 20, -0.25),
    ("0.25", 20, time(6)),
    ("0", 20, time(0)),
    ("1.5", "[h]:mm", timedelta(hours=36)),
    ("1E+300", "[h]:mm", 1e300),
    ("20240301", 14, 20240301),
    ("20240301", 22, 20240301),
    ("-20240301", 14, -20240301),
    ("1234", "00000", "01234"),
    ("12345", "00000", "12345"),
    ("12.5", "00000", 12.5),
    ("3", "0.00", 3),
    ("12345678901234567891", 0, 12345678901234567891),
    ("-9007199254740993", 0, -9007199254740993),
    ("1E+20", 0, 1e20),
]


@pytest.mark.parametrize("prefix", ["", "x:"])
def test_a_number_is_what_its_format_shows(prefix):
    cells = [f'<c s="{style}"><v>{saved}</v></c>' for style, (saved, *_) in enumerate(SHOWN, 1)]
    found = column_of(cells, *(format for _, format, _ in SHOWN), prefix=prefix)
    assert list(map(repr, found)) == [repr(value) for *_, value in SHOWN]


def test_a_workbook_may_count_its_days_from_1904():
    cells = [f'<c s="{style}"><v>{days}</v></c>' for style, days in [(1, 43831), (2, 43831), (1, 0), (1, -1)]]
    expected = [date(2024, 1, 2), datetime(2024, 1, 2), date(1904, 1, 1), date(1903, 12, 31)]
    assert column_of(cells, 14, 22, is_1904=True) == expected


def test_codes_keep_their_zeros_throughout_a_long_sheet_with_many_styles():
    cells = [f"<c t='n' s='{1 + number % 40}' ><f>A1&lt;2</f><v>{number}</v></c>" for number in range(30_000)]
    assert column_of(cells, *["000000"] * 40) == [f"{number:06}" for number in range(30_000)]


def test_escapes_are_undone_in_every_kind_of_text():
    text = "a_x000D_\nb_x005F_x0009_"
    cells = ['<c t="s"><v>0</v></c>', f'<c t="str"><v>{text}</v></c>', f'<c t="inlineStr"><is><t>{text}</t></is></c>']
    assert column_of(cells, texts=f"<si><t>{text}</t></si>") == ["a\r\nb_x0009_"] * 3


def test_a_formula_gives_what_was_saved_with_it():
    saved = ["<c><f>1+1</f><v>2</v></c>", '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', '<c t="str"><f>""</f><v></v></c>']
    unsaved = ["<c><f>1+1</f></c>", "<c><f>1+1</f><v/></c>"]
    assert column_of(saved + unsaved) == [2, "#DIV/0!", None, None, None]


def test_each_record_has_its_row_below_titles_and_empty_rows():
    content = workbook([["Orders of March"], [], ["id", "qty"], [1, 2], [], [], [3, None]], at=(1, 1))
    assert records(content) == [{"id": 1, "qty": 2}, {"id": 3, "qty": None}]
    assert lines(content) == lines(content, Excel(skip_rows=3)) == [5, 8]


def test_a_header_in_doubt_is_settled_by_skip_rows():
    content = workbook([["Exported", "today"], ["id", "qty", "note"], [1, 2, "a"]])
    with pytest.raises(Reject, match=r"Excel\(skip_rows=1\)"):
        records(content)
    assert records(content, Excel(skip_rows=1)) == [{"id": 1, "qty": 2, "note": "a"}]


def test_blank_and_repeated_headers_lose_no_cell():
    content = workbook([["a", None, "a", None, 2024], [1, 2, 3, None, 4], [5, None, 6, None, 7, 8]])
    assert records(content) == [
        {"a": 1, "column_2": 2, "a_2": 3, "2024": 4},
        {"a": 5, "a_2": 6, "2024": 7, "column_6": 8},
    ]


def test_a_sheet_is_chosen_only_where_there_is_no_doubt():
    assert records(workbook([], Data=[["a"], [1]], Old=[["a"], [2]], hidden=["Old"])) == [{"a": 1}]
    assert records(workbook([])) == []
    content = workbook([["a"], [1]], Notes=[["b"], [2]])
    assert records(content, Excel(sheet="Notes")) == [{"b": 2}]
    with pytest.raises(Reject, match="Several sheets have cells: Orders, Notes"):
        records(content)
    with pytest.raises(Reject, match="Did you mean 'Notes'"):
        records(content, Excel(sheet="notes"))


def test_a_rejected_record_names_its_row():
    class Order(BaseModel):
        qty: int

    content = workbook([["id", "qty"], [1, 2], [], [2, "many"]])
    (invalid,) = run(ValidateRecord(Order), [FlowFile(content, {"filename": "a.xlsx"})])["invalid"]
    assert [json.loads(invalid.text)[key] for key in ("source", "position", "line")] == ["a.xlsx", 2, 4]


def test_xls_is_read_by_its_name_and_comes_out_as_csv():
    xlwt = pytest.importorskip("xlwt")
    book, stamp = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    sheet = book.add_sheet("a")
    for row, (id, moment) in enumerate([("id", "at"), (1, datetime(2024, 1, 2)), (2.5, datetime(2024, 1, 2, 3))]):
        sheet.write(row, 0, id)
        sheet.write(row, 1, moment, stamp)
    book.save(stream := io.BytesIO())
    (out,) = run(ConvertRecord(), [FlowFile(stream.getvalue(), {"filename": "a.xls"})])["success"]
    assert (out.attributes["filename"], out.text) == (
        "a.csv",
        "id,at\n1,2024-01-02T00:00:00\n2.5,2024-01-02T03:00:00\n",
    )


def test_ods_is_read_with_its_repeated_rows():
    day, empty = '<table:table-cell office:value-type="date" office:date-value="1850-01-02"/>', "<table:table-cell/>"
    rows = [ods_row(empty, times=2), ods_row(ods_text("a"), ods_text("b")), ods_row(ods_text("007"), day, times=2)]
    content = open_document("".join([*rows, ods_row(empty, times=1_000_000)]))
    assert FlowFile(content, {"filename": "a.ods"}).records() == [{"a": "007", "b": date(1850, 1, 2)}] * 2
    assert lines(content) == [4, 5]


def test_ods_keeps_its_tabs_durations_and_midnights():
    def typed(kind, value):
        return f'<table:table-cell office:value-type="{kind}" office:{kind}-value="{value}"/>'

    rows = [
        ods_row(*map(ods_text, "abc")),
        ods_row(ods_text("x<text:tab/>y"), typed("time", "PT36H00M00S"), typed("date", "2024-01-02")),
        ods_row(ods_text("x<text:line-break/>y"), typed("time", "-PT06H00M00S"), typed("date", "2024-01-02T03:00:00")),
    ]
    assert records(open_document("".join(rows))) == [
        {"a": "x\ty", "b": timedelta(hours=36), "c": datetime(2024, 1, 2)},
        {"a": "x\ny", "b": timedelta(hours=-6), "c": datetime(2024, 1, 2, 3)},
    ]


def test_a_wrongly_stated_extent_counts_for_nothing():
    with zipfile.ZipFile(io.BytesIO(workbook([["a", "b"], [1, 2]]))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for extent in (b"A1", b"A1:XFD1048576"):
        content = zipped({name: part.replace(b"A1:B2", extent) for name, part in parts.items()})
        assert records(content) == [{"a": 1, "b": 2}]


@pytest.mark.parametrize(
    "content",
    [
        spelled_out('<row><c r="A1"><v>1</v></c></row><row><c r="XFD1048576"><v>1</v></c></row>'),
        spelled_out('<row><c r="A1"><v>1</v></c></row><row><c r="BZ1048576"><v>1</v></c></row>'),
        spelled_out('<row><c t="s"><v>0</v></c></row>' * 1000, texts=f"<si><t>{'x' * 2**20}</t></si>"),
        open_document(ods_row(ods_text("x" * 2**20), times=1000)),
    ],
    ids=["farthest cell", "far cell", "shared text", "repeated text"],
)
def test_a_small_workbook_that_needs_huge_memory_is_refused(content):
    with pytest.raises(Reject, match=r"needs more than 512\.0 MB of memory"):
        records(content)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"\xd0\xcf\x11\xe0" + bytes(600), zipped({"a.txt": "a"})])
def test_what_is_no_workbook_is_refused(content):
    with pytest.raises(Reject, match="cannot be read as xlsx, xls or ods"):
        records(content)


def test_a_workbook_that_was_left_half_read_gives_no_rows_to_the_next():
    next(iter(read(FlowFile(workbook([["a"], [1]])), "xlsx")))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(records, [workbook([["b"], [number]]) for number in range(12)]))
    assert found == [[{"b": number}] for number in range(12)]


def test_a_sheet_with_no_header_does_not_lose_its_first_row():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([[17, "Ada", 2.5], [18, "Bo", 4.5]]):
            sheet.write_row(at, 0, row)
    content = stream.getvalue()
    with pytest.raises(Reject, match=r"Excel\(header=False\)"):
        records(content)
    assert records(content, Excel(header=False))[0] == {"column_1": 17, "column_2": "Ada", "column_3": 2.5}
    assert [each["id"] for each in records(content, Excel(header=False, columns=["id", "name", "price"]))] == [17, 18]
