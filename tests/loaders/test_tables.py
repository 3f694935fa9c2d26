import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocaleval import InputError
from vocaleval.loaders.tables import as_text_cell, from_text_cell, read_table

CLEAN = 'id,the_reply\n007,"café, ""no"""\n1e5,NA\nNA,song (2)\n'
ROWS = [
    {"id": "007", "the_reply": 'café, "no"'},
    {"id": "1e5", "the_reply": "NA"},
    {"id": "NA", "the_reply": "song (2)"},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(tmp_path, content):
    path = tmp_path / "table.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, [["id"], ["the_reply"]])


def delimited(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"é{delimiter}", "é,")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("id,the_reply", " ID ,The Reply"),
        "Results, final\n\n" + CLEAN,
        "[1] Results\n" + CLEAN,
        "sep=;\n" + delimited(";"),
        delimited("\t"),
        delimited(", "),
        CLEAN.replace("1e5", "id,the_reply\n1e5"),
        LINES,
        LINES.encode("utf-8-sig"),
        LINES.replace("\n", "\r\n\r\n"),
        json.dumps(ROWS, indent=2),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert [row.values for row in read(tmp_path, content)] == ROWS


@pytest.mark.parametrize(
    ("reply", "encoding"),
    [
        ("¿está cariñoso, señor?", "cp1252"),  # Windows-1250 would give ń for ñ.
        ("größer – “très” 5 €", "cp1252"),
        ("° × µ", "utf-8"),
        ("coding: cp1252 é", "utf-8"),
        ("生气", "utf-8"),
    ],
)
def test_letters_outside_ascii_keep_their_meaning(tmp_path, reply, encoding):
    (row,) = read(tmp_path, f'id,the_reply\n1,"{reply}"\n'.encode(encoding))
    assert row.values["the_reply"] == reply


def test_only_a_newline_ends_a_json_row(tmp_path):
    rows = read(tmp_path, '{"id": "a", "the_reply": "one\u2028two\x85"}\n\n{"id": "b"}\n')
    assert rows[0].values["the_reply"] == "one\u2028two\x85"
    assert rows[1].place == "line 3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("id,the_reply\n", "has no rows"),
        ("id,answer\n1,2\n", "no column 'the_reply'. Found: 'answer', 'id'"),
        ("id,the_reply,ID\n1,2,3\n", "line 1: two columns are 'id'"),
        ('id,the_reply\n1,"a\nb"\n2,yes, it does\n', "line 4: 3 cells under 2 columns"),
        ('id,the_reply\n1,"open\n2,b\n', "line 2: invalid CSV"),
        (LINES + '{"id": "x", "the_re', "line 4: invalid JSON"),
        (LINES + "3\n", "line 4: found 3"),
        ('{"id":' + "[" * 100_000, "line 1: the JSON is nested deeper than the limit of 100"),
        (LINES + '{"id":' + "[" * 100 + "]" * 100 + "}", "line 4: the JSON is nested"),
        (b"id,the_reply\n1," + b"x" * 2**26, "line 2: it is longer than the limit of 64 MiB"),
        (CLEAN.encode() + b"x,\xff\n", "line 5: the text is not valid utf-8"),
        ("// notes\n" + LINES, "line 1: other text comes before the JSON"),
        ("id,the_reply,error\n1,a,\n2,yes, it does,\n", "line 3: 4 cells under 3 columns"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=range(15),
)
def test_faults_name_the_file_and_the_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read(tmp_path, content)


@given(st.lists(st.text(), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_survives_a_csv(tmp_path_factory, replies, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "the_reply"), *enumerate(replies)])
    rows = read(tmp_path_factory.getbasetemp(), text.getvalue())
    assert [row.values["the_reply"] for row in rows] == replies


@given(st.text("'=+-@\ta1", max_size=5))
def test_a_guarded_cell_is_no_formula_and_reads_back(text):
    assert not as_text_cell(text).startswith(tuple("=+-@\t"))
    assert from_text_cell(as_text_cell(text)) == text


@pytest.mark.parametrize(
    "replies",
    [
        ["One.", '"The ferry left.', "Two.", 'Nobody saw it go."', "Three."],
        ['"Is it far?" she asked.', 'A 5" disk'],
    ],
)
def test_in_an_unquoted_tsv_a_quote_is_text(tmp_path, replies):
    text = "id\tthe_reply\n" + "".join(f"{at}\t{reply}\n" for at, reply in enumerate(replies))
    assert [row.values["the_reply"] for row in read(tmp_path, text)] == replies


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("reply", ['"Far?" she asked.', "Two\nlines", "A\ttab", '"', ""])
def test_a_tsv_as_excel_quotes_it(tmp_path, reply, quoting):
    rows, text = [["id", "the_reply"], ["1", reply], ["2", "plain"]], io.StringIO()
    csv.writer(text, "excel-tab", quoting=quoting).writerows(rows)
    assert [[*row.values.values()] for row in read(tmp_path, text.getvalue())] == rows[1:]


def test_a_stray_quote_in_a_ragged_tsv_loses_no_rows_in_silence(tmp_path):
    with pytest.raises(InputError, match="line 2: a quote opens a cell"):
        read(tmp_path, 'id\tthe_reply\tnote\n1\t"One\n2\tTwo\tx\n3\tThree"\n')
