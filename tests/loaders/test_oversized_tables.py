import csv
import json

import pytest

from vocaleval import InputError
from vocaleval.loaders.tables import read_table

ROWS = [{"id": str(number), "reply": "one\ntwo\n{three}"} for number in range(11)]


def read(path, content=None, **options):
    if content is not None:
        path.write_text(content, newline="")
    return read_table(path, [["id"]], **options)


def as_csv(rows, ending="\n"):
    lines = ["id,reply", *(f'{row["id"]},"{row["reply"]}"' for row in rows)]
    return ending.join(lines) + ending


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.txt"


@pytest.mark.parametrize(
    "write",
    [
        as_csv,
        lambda rows: as_csv(rows, "\r"),
        lambda rows: as_csv(rows, "\r\n"),
        as_lines,
        lambda rows: "".join(map(json.dumps, rows)),
        json.dumps,
        lambda rows: json.dumps(rows, indent=2),
    ],
)
def test_the_row_limit_counts_rows_and_not_lines(path, monkeypatch, write):
    monkeypatch.setattr("vocaleval.loaders.tables.limits.MAX_ROWS", 10)
    assert [row.values for row in read(path, write(ROWS[:10]))] == ROWS[:10]
    with pytest.raises(InputError, match=r"table\.txt has more than the limit of 10 rows"):
        read(path, write(ROWS))


def test_too_many_columns(path):
    names = ["id", *(f"c{number}" for number in range(100_000))]
    for content in (",".join(names) + "\n1\n", as_lines([dict.fromkeys(names, 1)])):
        with pytest.raises(InputError, match="line 1 has more than the limit of 20,000 col"):
            read(path, content)


def test_a_sheet_saved_with_all_its_columns_is_read(path):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([cell, *[""] * 16383] for cell in ("id", "007"))
    assert [row.values for row in read(path)] == [{"id": "007"}]


def test_short_rows_under_a_wide_header_count_as_full(path):
    header = ",".join(["id", *(f"c{number}" for number in range(9_999))])
    with pytest.raises(InputError, match="limit of 50,000,000 cells"):
        read(path, header + "\n1" * 5001)


def test_too_many_blank_lines(path):
    with pytest.raises(InputError, match=r"limit of 20,000,000 lines. Remove blank lines"):
        read(path, "id\n1" + "\n" * 20_000_001)


def test_a_huge_file_is_refused_unread(path):
    with path.open("wb") as file:
        file.write(b"id\n" * 2**19)
        file.truncate(2**31 + 1)
    with pytest.raises(InputError, match="larger than the limit of 2 GiB"):
        read(path)


def test_too_long_a_line(path):
    with pytest.raises(InputError, match="line 2: it is longer than the limit of 64 MiB"):
        read(path, "id,reply\n1," + "x" * 2**26)


def test_a_quoted_cell_may_span_blocks(path):
    rows = [{"id": "1", "reply": ("x" * 99 + "\r\n") * 25_000}, {"id": "2", "reply": "y"}]
    found = read(path, as_csv(rows, "\r\n"))
    assert [row.values for row in found] == rows
    assert found[1].place == "line 25003"
