"""Workbooks, Parquet and gzip."""

import datetime
import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vocaleval
from support.calls import PROMPT, call_rows, hears_mood, write_calls
from vocaleval import InputError
from vocaleval.evaluation.models.label_maps import Labels
from vocaleval.loaders.tables import read_table

HEADER = ["id", "reply"]
CELLS = [["007", 'café, "no"'], ["1e5", "NA"], ["NA", "one\ntwo"]]
ROWS = [dict(zip(HEADER, cells, strict=True)) for cells in CELLS]
CSV = pd.DataFrame(ROWS).to_csv(index=False)
SHEET = "xl/worksheets/sheet1.xml"


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def edited(data, part, old, new):
    """Change a workbook's XML to what another program writes."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        assert old in source.read(part)
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, content.replace(old, new) if name == part else content)
    return file.getvalue()


def parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table").write_bytes(content)
        return read_table(tmp_path / "table", [["id"], ["reply"]], **options)

    return read


def hide_first(book):
    book.worksheets[0].sheet_state = "hidden"
    book.active = 1


PLAIN = workbook(A=[HEADER, *CELLS])
FORMULA = workbook(A=[HEADER, ["a", "b"], ["c", "=B2"]])
SAME = {
    "csv.gz": gzip.compress(CSV.encode()),
    "utf-16 csv.gz": gzip.compress(CSV.encode("utf-16")),
    "joined jsonl.gz": b"".join(gzip.compress(json.dumps(row).encode() + b"\n") for row in ROWS),
    "parquet": parquet(ROWS),
    "delta parquet": parquet(ROWS, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
    "unmarked text": parquet([{k: v.encode() for k, v in row.items()} for row in ROWS]),
    "xlsx": PLAIN,
    "xlsx.gz": gzip.compress(PLAIN),
    "title": workbook(A=[["Results"], [], [" ID", "Reply "], CELLS[0], [], [" "], *CELLS[1:]]),
    "margins": workbook(A=[[None, *HEADER], *([None, *cells, "a note"] for cells in CELLS)]),
    "repeated header": workbook(A=[HEADER, CELLS[0], HEADER, *CELLS[1:]]),
    "other sheets": workbook(Notes=[["id"], [1]], Empty=[], Form=[HEADER], A=[HEADER, *CELLS]),
    "hidden sheet": workbook(hide_first, Old=[HEADER, [1, 2]], A=[HEADER, *CELLS]),
    "wrong dimensions": edited(PLAIN, SHEET, b'ref="A1:B4"', b'ref="A1:A2"'),
}


@pytest.mark.parametrize("kind", SAME)
def test_every_format_gives_the_same_rows(read, kind):
    assert [row.values for row in read(SAME[kind])] == ROWS


def test_a_workbooks_cells_are_text(read):
    def pad(book):
        book["A"]["A2"].number_format = "000"

    day = datetime.datetime(2024, 3, 1)
    cells = [[7, 0.25], [7.0, True], [12345678901, day], [0, day.replace(hour=9)], [1, "a_x000D_"]]
    assert [list(row.values.values()) for row in read(workbook(pad, A=[HEADER, *cells]))] == [
        ["007", "0.25"],
        ["7", "TRUE"],
        ["12345678901", "2024-03-01"],
        ["0", "2024-03-01 09:00:00"],
        ["1", "a\r"],
    ]


def test_a_formula_gives_its_stored_value(read):
    computed = edited(FORMULA, SHEET, b"<v />", b"<v>0</v>")
    computed = edited(computed, "xl/workbook.xml", b'fullCalcOnLoad="1"', b"")
    assert read(computed)[1].values == {"id": "c", "reply": "0"}


def test_parquet_keeps_lists_and_objects(read):
    rows = [{"id": n, "reply": {"top": ["a", str(n)]}} for n in (7.0, float("nan"), 8.5)]
    found = read(parquet(rows, row_group_size=2))
    assert [row.text("id") for row in found] == ["7", "", "8.5"]
    assert [row.values["reply"] for row in found] == [row["reply"] for row in rows]


def test_rows_are_numbered_as_their_user_sees_them(read):
    assert [row.place for row in read(SAME["title"])] == [f"sheet 'A', row {n}" for n in (4, 7, 8)]
    assert read(parquet([dict.fromkeys(HEADER), *ROWS]))[0].place == "row index 1"


FAULTS = {
    "is truncated or damaged": SAME["csv.gz"][:-9],
    "line 2: 3 cells": gzip.compress(b"id,reply\n1,2,3\n"),
    "cannot be read as Parquet": SAME["parquet"][:-9],
    "has no column 'reply'": parquet([{"id": 1}]),
    ": two columns are 'id'": parquet([{"id": 1, "ID": 2}]),
    "cannot be read as a workbook .BadZipFile": PLAIN[:-99],
    "cannot be read as a workbook .ParseError": edited(PLAIN, SHEET, b"</row>", b""),
    "an old .xls workbook": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504),
    "has no rows": workbook(A=[]),
    "sheet 'B', row 1 has no column 'reply'. Found: 'id'": workbook(A=[["x"]], B=[["id"], [1]]),
    "row 1: two columns are 'id'": workbook(A=[[*HEADER, "ID"], [1, 2, 3]]),
    "several sheets that fit: 'A' and 'B'": workbook(A=[HEADER, *CELLS], B=[HEADER, *CELLS]),
    "row 3: B3 is a formula with no stored value": FORMULA,
    "B3 is a formula": edited(FORMULA, SHEET, b"<v />", b"<v>0</v>"),  # As XlsxWriter stores it.
    "row 2: a cell was cut": workbook(A=[HEADER, [1, "x" * 40_000]]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_name_the_file_and_the_row(read, message):
    with pytest.raises(InputError, match=f"table.*{message}"):
        read(FAULTS[message])


@pytest.mark.parametrize(
    "pack",
    [
        lambda text: gzip.compress(b"id,reply\n" + f"1,{text}\n".encode() * 200),
        lambda text: workbook(A=[HEADER, *[[1, text]] * 200]),
        lambda text: parquet([{"id": 1, "reply": text}] * 200),
        lambda text: parquet([{"id": 1, "reply": {"parts": [text] * 200}}]),
    ],
)
def test_the_limit_on_size_applies_after_unpacking(read, pack):
    data = pack("x" * 10_000)
    assert len(data) < 50_000
    assert read(data, most_bytes=3_000_000)
    with pytest.raises(InputError, match="larger than the limit of 1 MB"):
        read(data, most_bytes=1_000_000)


@pytest.mark.parametrize("kind", ["csv.gz", "joined jsonl.gz", "parquet", "xlsx"])
def test_the_limit_on_rows(read, monkeypatch, kind):
    monkeypatch.setattr("vocaleval.loaders.tables.limits.MAX_ROWS", 3)
    assert len(read(SAME[kind])) == 3
    monkeypatch.setattr("vocaleval.loaders.tables.limits.MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than the limit of 2 rows"):
        read(SAME[kind])


@pytest.mark.parametrize("kind", ["csv.gz", "parquet", "xlsx"])
def test_the_limit_on_cells(read, monkeypatch, kind):
    monkeypatch.setattr("vocaleval.loaders.tables.limits.MAX_CELLS", 5)
    with pytest.raises(InputError, match="more than the limit of 5 cells"):
        read(SAME[kind])


def save(rows, path):
    frame = pd.DataFrame(rows)
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    elif ".jsonl" in path.name:
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "names",
    [
        ["labels.xlsx"],
        ["labels.csv.gz"],
        ["metadata.jsonl.gz"],
        ["metadata.csv", "metadata.csv.gz", "metadata.xlsx"],
        ["final.csv", "draft.xlsx"],
    ],
)
def test_a_folders_table_of_labels(tmp_path, names):
    folder = write_calls(tmp_path, rows := call_rows(2)).parent / "calls"
    (folder / "labels.csv").unlink()
    (folder / "~$labels.xlsx").write_bytes(b"\x03ann\xff")
    for name in names:
        save(rows, folder / name)
    task = vocaleval.choice_task("calls", folder, prompt=PROMPT, label="mood")
    table = vocaleval.run(task, hears_mood).to_pandas()
    assert table["correct"].all()
    assert sorted(table["caller"]) == ["000"] * 4 + ["001"] * 4


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.jsonl.gz"])
def test_predictions_and_label_maps(tmp_path, name):
    task = write_calls(tmp_path, rows := call_rows(2))
    replies = save([{"id": row["file"], "response": "calm"} for row in rows], tmp_path / name)
    assert vocaleval.score(task, replies).metrics["accuracy"] == 0.5
    labels = Labels(save([{"from": 0, "to": "calm"}, {"from": 1, "to": "angry"}], tmp_path / name))
    assert labels.to("1", ["calm", "angry"]) == "angry"
