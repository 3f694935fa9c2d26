"""Text tables as people save them, seen through the replies that `score` finds in them."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vocaleval
from support.releases import write_csv
from vocaleval import InputError
from vocaleval.loaders.tables import csv_bytes, from_text_cell

IDS = ["007", "1e5", "NA", "1.1", "1.10", "12345678901234567891", "0", "1", "2", "3", "4"]
CLEAN = 'id,raw_response\n007,"café, ""no"""\n1e5,NA\nNA,song (2)\n'
REPLIES = {"007": 'café, "no"', "1e5": "NA", "NA": "song (2)"}
ROWS = [{"id": name, "raw_response": reply} for name, reply in REPLIES.items()]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Return a function from a file's content to its replies by id."""
    folder = tmp_path_factory.mktemp("tables")
    rows = [{"id": n, "file": f"{at}.wav", "label": "ab"[at % 2]} for at, n in enumerate(IDS)]
    task = vocaleval.choice_task("own", write_csv(folder / "labels.csv", rows), prompt="{choices}")

    def read(content):
        path = folder / "table.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = vocaleval.score(task, path, strip_reasoning=False).to_pandas()
        return found.set_index("id")["response"].dropna().to_dict()

    return read


def delimited(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"é{delimiter}", "é,")


SAME = {
    "clean": CLEAN,
    "utf-8-sig": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "letter case": CLEAN.replace("id,raw_response", " ID ,Raw Response"),
    "title": "Results, final\n\n" + CLEAN,
    "title in brackets": "[1] Results\n" + CLEAN,
    "semicolons": "sep=;\n" + delimited(";"),
    "comma in a name": delimited(";").replace("response", "response;Length, in s"),
    "semicolons in a name": CLEAN.replace("response", "response,Notes (a; b; c; d)"),
    "tabs": delimited("\t"),
    "bars": delimited("|"),
    "padding": delimited(", "),
    "repeated header": CLEAN.replace("1e5", "id,raw_response\n1e5"),
    "jsonl": LINES,
    "jsonl utf-8-sig": LINES.encode("utf-8-sig"),
    "jsonl empty lines": LINES.replace("\n", "\r\n\r\n"),
    "json": json.dumps(ROWS, indent=2),
}


@pytest.mark.parametrize("kind", SAME)
def test_files_as_people_save_them(read, kind):
    assert read(SAME[kind]) == REPLIES


@pytest.mark.parametrize(
    ("reply", "encoding"),
    [
        ("¿está cariñoso, señor?", "cp1252"),  # Windows-1250 would give ń for ñ.
        ("größer – “très” 5 €", "cp1252"),
        ("° × µ", "utf-8"),
        ("coding: cp1252 é", "utf-8"),
        ("生气\ufffd", "utf-8"),
    ],
)
def test_letters_outside_ascii_keep_their_meaning(read, reply, encoding):
    assert read(f'id,reply\n1,"{reply}"\n'.encode(encoding)) == {"1": reply}


def test_only_a_newline_ends_a_json_row(read):
    assert read('{"id": "1", "reply": "one\u2028two\x85"}\n') == {"1": "one\u2028two\x85"}


@pytest.mark.parametrize("name", ["1.1", "1.10", "1e5", "12345678901234567891"])
def test_an_id_that_is_a_json_number_stays_as_written(read, name):
    assert read(f'{{"id": {name}, "reply": "a"}}') == {name: "a"}


def test_a_json_number_in_any_spelling_is_still_a_number(read):
    assert read('{"id": 1, "reply": "a", "choice_scores": {"a": -1e-5, "b": -1.50}}') == {"1": "a"}


FAULTS = {
    "has no rows": "",
    " has no rows": "id,reply\n",
    "no column 'response' or .* Found: 'answer', 'id'": "id,answer\n1,2\n",
    "line 1: the header 'id reply' has only one column": "id reply\n1 a\n",
    "line 1: two columns are 'id'": "id,reply,ID\n1,2,3\n",
    "line 3: this is not UTF-8": "id,reply\n1,fröhlich\n".encode() + b"2,fr\xf6hlich\n",
    "line 4: 3 cells under 2 columns": 'id,reply\n1,"a\nb"\n2,yes, it does\n',
    "line 3: 4 cells under 3 columns": "id,reply,error\n1,a,\n2,yes, it does,\n",
    "line 2: invalid CSV": 'id,reply\n1,"open\n2,b\n',
    "line 2: a quote opens a cell": 'id\treply\tnote\n1\t"One\n2\tTwo\tx\n3\tThree"\n',
    "line 5: unknown id 'Total'.* If the row holds totals": CLEAN + "Total,3\n",
    "line 2: the id is empty.* units": "id,reply\n,(text)\n1,a\n",
    "line 4: invalid JSON": LINES + '{"id": "x", "raw_re',
    "line 4: found 3": LINES + "3\n",
    "line 1: the key 'reply' is given twice": '{"id": 1, "reply": "a", "reply": "b"}',
    "line 1: two columns are 'reply'": '{"id": 1, "reply": "a", "Reply": "b"}',
    "line 1: the JSON is nested deeper than the limit of 100": '{"id":' + "[" * 100_000,
    "line 4: the JSON is nested": LINES + '{"id":' + "[" * 100 + "]" * 100 + "}",
    "line 1: other text comes before the JSON": "// notes\n" + LINES,
    "is not text in UTF-8": "id,reply\n1,怒っている、\n".encode("shift_jis"),
    "UTF-16 with a byte-order mark": CLEAN.encode("utf-16-le"),
    "is a Git LFS pointer": "version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_name_the_file_and_the_line(read, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read(FAULTS[message])


@settings(max_examples=40, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_survives_a_csv(read, replies, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "reply"), *enumerate(replies)])
    assert list(read(text.getvalue()).values()) == replies


@given(st.text("'=+-@\ta1", max_size=5))
def test_a_written_cell_is_no_formula_and_reads_back(text):
    _, (cell,) = csv.reader(io.StringIO(csv_bytes([{"cell": text}]).decode()))
    assert not cell.startswith(tuple("=+-@\t"))
    assert from_text_cell(cell) == text


@pytest.mark.parametrize(
    "replies",
    [
        ["One.", '"The ferry left.', "Two.", 'Nobody saw it go."', "Three."],
        ['"Is it far?" she asked.', 'A 5" disk'],
    ],
)
def test_in_an_unquoted_tsv_as_common_voice_writes_a_quote_is_text(read, replies):
    text = "id\treply\n" + "".join(f"{at}\t{reply}\n" for at, reply in enumerate(replies))
    assert list(read(text).values()) == replies


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("reply", ['"Far?" she asked.', "Two\nlines", "A\ttab", '"'])
def test_a_tsv_as_excel_quotes_it(read, reply, quoting):
    rows, text = [["id", "reply"], ["1", reply], ["2", "plain"]], io.StringIO()
    csv.writer(text, "excel-tab", quoting=quoting).writerows(rows)
    assert read(text.getvalue()) == dict(rows[1:])
