import pytest

import vocaleval
from support import cli
from support.calls import hears_mood, write_calls
from vocaleval import InputError
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.journal import Journal

NESTED = {
    "open": "[" * 100_000,
    "in an object": '{"id": "a", "response": "b", "usage": ' + "[" * 100_000,
    "valid": '{"id": "a", "response": "b", "usage": ' + "[" * 500 + "]" * 500 + "}",
}
nested = pytest.mark.parametrize("text", NESTED.values(), ids=NESTED)


@pytest.fixture
def folder(tmp_path):
    vocaleval.run(write_calls(tmp_path), hears_mood, out=tmp_path / "run")
    return tmp_path / "run/complaints"


@nested
@pytest.mark.parametrize("name", layout.FORMAT_VERSIONS)
def test_deep_nesting_in_any_stored_document(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} .*nested deeper than the limit of 100"):
        layout.read_document(tmp_path / name)


@pytest.mark.parametrize("name", ["run.json", "items.json", "responses.jsonl"])
def test_commands_name_the_nested_file(folder, name):
    path = folder / name
    path.write_text(NESTED["in an object"] + "\n" + path.read_text())
    for command in (("score", "complaints", folder), ("compare", folder, folder)):
        result = cli(*command)
        assert result.exit_code == 2
        assert name in result.stderr


@nested
def test_a_nested_journal_row_is_named_and_no_reply_is_lost(folder, text):
    path = folder / "responses.jsonl"
    first, rest = path.read_text().split("\n", 1)
    path.write_text(damaged := f"{first}\n{text}\n{rest}")
    with pytest.raises(InputError, match=r"responses\.jsonl, line 2: .*Delete the line"):
        vocaleval.run(folder.parents[1] / "complaints.yaml", hears_mood, out=folder.parent)
    assert path.read_text() == damaged


def test_a_runs_own_journal_opens_past_every_limit_on_tables(folder, monkeypatch):
    for limit in ("MAX_LINES", "MAX_LINE_BYTES", "MAX_ROWS"):
        monkeypatch.setattr(f"vocaleval.loaders.tables.limits.{limit}", 1)
    assert len(Journal(folder / "responses.jsonl").rows) == 32
    assert vocaleval.score("complaints", folder).metrics["accuracy"] == 1


def test_running_out_of_memory_is_a_message(folder, monkeypatch):
    def exhausted(path):
        raise MemoryError

    monkeypatch.setattr("vocaleval._util.files.read_json", exhausted)
    result = cli("score", "complaints", folder)
    assert result.exit_code == 1
    assert "Out of memory" in result.stderr
