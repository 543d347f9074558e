import csv
import datetime
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.core.values import UntypedText
from goldgate.files.tables.reading import read_table
from goldgate.records.errors import BadInput

PLAIN = "id,input,expected\n007,café,no\nb,x,\n"
ROWS = [
    {"id": "007", "input": "café", "expected": "no"},
    {"id": "b", "input": "x", "expected": None},
]
WANTED = ["ID", "input", "expected"]


def read(folder, content, name="a.csv", wanted=WANTED):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [row.data for row in read_table(folder / name, wanted=wanted)]


@pytest.mark.parametrize("wanted", [WANTED, []])
@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(PLAIN.replace(",", delimiter) for delimiter in (";", "\t", "|", " , ")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,,\n", ",,\n")),
        "sep=:\n" + PLAIN.replace(",", ":"),
        "Support cases,,\n\n" + PLAIN,
        PLAIN.removesuffix(",\n"),
        PLAIN + "id,input,expected\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content, wanted):
    rows = read(tmp_path, content, wanted=wanted)
    assert rows == ROWS and type(rows[0]["id"]) is UntypedText


def test_data_that_looks_like_a_header_drops_no_rows(tmp_path):
    assert len(read(tmp_path, "q,a\none,two\nwhich key?,id\n")) == 2


def test_one_column_may_hold_commas(tmp_path):
    assert read(tmp_path, "input\nyes, please\nno\n") == [{"input": "yes, please"}, {"input": "no"}]


def test_a_row_is_placed_where_it_starts(tmp_path):
    (tmp_path / "a.csv").write_text(f'id,input\na,"one\n\ntwo"\n\nb,{"x" * 300_000}\n')
    rows = list(read_table(tmp_path / "a.csv"))
    assert [(row.place, len(row.data["input"])) for row in rows] == [
        ("line 2", 8),
        ("line 6", 300_000),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('id,input\na,"open\nb,x\n', "line 2: a quote in this row is not closed"),
        ('id,input\na,"open\nb,"x"\n', "line 2: a quote in this row is not closed"),
        ('id,input\na,"Hi" she said\n', "line 2: text follows a closing quote"),
        ('id,input,expected\na,"x,1\nb,y,2\nc,5",3\n', "line 2: a quote joins this row"),
        ("id,input\na,x\nb,one, two\n", "line 3: the row has more cells"),
        ("id,input,\na,one, two\n", "line 2: the row has more cells"),
        ("id,input,input\na,b,c\n", "columns 2 and 3 are both named"),
        ("id,input\n<<<<<<< HEAD\na,b\n", "line 2: a merge conflict"),
        ("\n,,\n", "the table is empty"),
        (b"PK\x03\x04", "a workbook or an archive"),
    ],
)
def test_bad_tables(tmp_path, content, words):
    with pytest.raises(BadInput, match=f"a.csv.*{words}"):
        read(tmp_path, content)


def test_an_open_quote_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("GOLDGATE_MAX_RECORD_MIB", "1")
    with pytest.raises(BadInput, match=r"line 2: the row.*past the limit"):
        read(tmp_path, 'id,input\na,"open\n' + f"b,{'x' * 999}\n" * 2000)


@pytest.mark.parametrize("cells", [['"Hi" she said', '"Title"'], ['"open', 'six"'], ['"open', "x"]])
def test_bare_quotes_in_tsv_are_text(tmp_path, cells):
    content = "id\tinput\n" + "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells))
    assert [row["input"] for row in read(tmp_path, content, "a.tsv")] == cells


cell_text = st.text('ab,;|" \né', min_size=1, max_size=8).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(cell_text, cell_text), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_saves_comes_back(tmp_path_factory, rows, delimiter):
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows([("id", "input"), *rows])
    got = read(tmp_path_factory.getbasetemp(), saved.getvalue())
    assert [(row["id"], row["input"]) for row in got] == rows


def test_public_tables_lose_no_row(shared_data):
    for name in ("NQ301_human.tsv", "NQ301_gpt-4.tsv"):
        assert sum(1 for _ in read_table(shared_data / "nq301" / name)) == 1490
    answers = shared_data / "opstower" / "ReleaseAi-2023-09-17-aws_services.csv"
    assert sum(1 for _ in read_table(answers)) == 25


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_values(tmp_path):
    rows = [[], ["Title"], [None, *"abcde"], [None, 7.0, "007", datetime.date(2026, 1, 17), False]]
    [row] = read_table(workbook(tmp_path / "a.xlsx", Cases=rows), wanted="ab")
    assert row.place == "row 4"
    assert row.data == {"a": 7, "b": "007", "c": "2026-01-17", "d": False, "e": None}
    assert type(row.data["a"]) is int


def test_choosing_a_sheet(tmp_path):
    notes, one, two = [["Read me"], ["x"]], [["id"], ["one"]], [["id"], ["two"]]
    path = workbook(tmp_path / "a.xlsx", Notes=notes, One=one)
    assert [row.data for row in read_table(path, wanted=WANTED)] == [{"id": "one"}]
    workbook(path, One=one, Two=two)
    assert [row.data for row in read_table(path, sheet="two")] == [{"id": "two"}]
    with pytest.raises(BadInput, match="several sheets could be meant: One, Two"):
        list(read_table(path, wanted=WANTED))
    with pytest.raises(BadInput, match="Did you mean 'Two'"):
        list(read_table(path, sheet="Twoo"))


def test_bad_workbooks(tmp_path):
    with pytest.raises(BadInput, match="not a workbook"):
        read(tmp_path, PLAIN, "a.xlsx")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD2000"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(BadInput, match="reaches cell XFD2000 is past the limit"):
        list(read_table(tmp_path / "a.xlsx"))


@pytest.mark.parametrize(
    "row",
    ["Total,,,10", ",Grand total:,,$10.00", "Average,,,50%", "Total (2),,,", "SUMME,2,2,10"],
)
def test_a_row_of_totals_is_refused(tmp_path, row):
    (path := tmp_path / "a.csv").write_text(f"id,input,expected,n\na,x,y,4\nb,x,y,6\n{row}")
    with pytest.raises(BadInput, match=r"line 4: .*looks like a total"):
        list(read_table(path))


@pytest.mark.parametrize("row", ["total,What is 4 + 6?,,10", "sum,3,3,7", "c,Total,,10"])
def test_a_record_may_be_about_totals(tmp_path, row):
    (path := tmp_path / "a.csv").write_text(f"id,input,expected,n\na,x,y,4\nb,x,y,6\n{row}")
    assert len(list(read_table(path))) == 3


def test_a_code_fence_is_no_row(tmp_path):
    (path := tmp_path / "a.csv").write_text("```csv\nprompt\nHello\n```\n")
    assert [row.data for row in read_table(path)] == [{"prompt": "Hello"}]


@pytest.mark.parametrize("delimiter", ";\t")
def test_commas_in_a_quoted_cell_are_no_delimiter(tmp_path, delimiter):
    text = 'story;turns\nHello;"[""a"", ""b"", ""c""]"\n'.replace(";", delimiter)
    (path := tmp_path / "a.csv").write_text(text)
    assert [row.data["turns"] for row in read_table(path)] == ['["a", "b", "c"]']


def test_a_total_may_count_in_words(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,input,expected\na,x,y\nb,z,y\nTotal,2 cases,")
    with pytest.raises(BadInput, match="total"):
        list(read_table(path))
