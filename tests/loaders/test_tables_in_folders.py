"""Packed tables that are found by their names."""

import pandas as pd
import pytest

import vocaleval
from support.calls import PROMPT, call_rows, hears_mood, write_calls


@pytest.mark.parametrize(
    "names",
    [["a.csv", "b.csv.gz"], ["a.xlsx", "b.xlsx"], ["a.csv", "b.csv", "a.csv.gz", "b.xlsx"]],
)
def test_a_folder_of_predictions_gives_each_row_once(tmp_path, names):
    task = write_calls(tmp_path, rows := call_rows(2))
    replies = pd.DataFrame({"id": row["file"], "response": row["mood"]} for row in rows)
    (folder := tmp_path / "replies").mkdir()
    for name in names:
        half = replies[:4] if name.startswith("a") else replies[4:]
        write = half.to_excel if name.endswith(".xlsx") else half.to_csv
        write(folder / name, index=False)
    assert vocaleval.score(task, folder).metrics["accuracy"] == 1


def test_a_packed_tables_name_is_its_split(tmp_path):
    folder = write_calls(tmp_path, rows := call_rows(2)).parent / "calls"
    (folder / "labels.csv").unlink()
    pd.DataFrame(rows[:4]).to_excel(folder / "train.xlsx", index=False)
    pd.DataFrame(rows[4:]).to_csv(folder / "test.csv.gz", index=False)
    task = vocaleval.choice_task("calls", folder, prompt=PROMPT, label="mood")
    assert set(vocaleval.run(task, hears_mood).to_pandas()["caller"]) == {"001"}


def test_a_text_table_wins_over_a_workbook_called_metadata(tmp_path):
    folder = write_calls(tmp_path, rows := call_rows(2)).parent / "calls"
    pd.DataFrame(rows).assign(mood="sad").to_excel(folder / "metadata.xlsx", index=False)
    task = vocaleval.choice_task("calls", folder, prompt=PROMPT, label="mood")
    assert vocaleval.run(task, hears_mood)["calls"].metrics["accuracy"] == 1


def test_a_workbook_of_notes_leaves_subfolders_as_the_labels(tmp_path, caplog):
    rows = [row | {"file": f"{row['mood']}/{at}.wav"} for at, row in enumerate(call_rows(2))]
    folder = write_calls(tmp_path, rows).parent / "calls"
    (folder / "labels.csv").unlink()
    pd.DataFrame(rows)[["file", "topic"]].to_excel(folder / "notes.xlsx", index=False)
    task = vocaleval.choice_task("calls", folder, prompt=PROMPT)
    assert vocaleval.run(task, hears_mood)["calls"].metrics["accuracy"] == 1
    assert "has no column 'label', so it is not read" in caplog.text


def test_a_semicolon_in_a_heading_does_not_make_subfolders_the_labels(tmp_path):
    rows = [
        {"file": f"{row['caller']}/{at}.wav", "mood": row["mood"], "notes (free; optional)": "-"}
        for at, row in enumerate(call_rows(2))
    ]
    folder = write_calls(tmp_path, rows).parent / "calls"
    task = vocaleval.choice_task("calls", folder, prompt=PROMPT, label="mood")
    assert vocaleval.run(task, hears_mood)["calls"].metrics["accuracy"] == 1
    with pytest.raises(vocaleval.InputError, match="has no column 'label'"):
        vocaleval.choice_task("calls", folder, prompt=PROMPT)
