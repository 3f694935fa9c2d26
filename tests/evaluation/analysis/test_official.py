"""Which results are official. A 96-clip release, on a stand-in Hub, is the official data."""

import json
import shutil

import pandas as pd
import pytest
import soundfile

import vocaleval
from support import cli, read_rows, write_rows
from support.releases import (
    listener,
    make_official,
    official_prompt,
    ramp,
    release_rows,
    write_release,
)
from vocaleval import InputError

GREEDY = {"do_sample": False, "max_new_tokens": 128}


@pytest.fixture(autouse=True)
def _official_release(hub, tmp_path, monkeypatch):
    make_official(write_release(tmp_path / "published"), hub, monkeypatch)


def authors_rows():
    return [
        {
            "category": row["category"],
            "benchmark_clip_id": row["benchmark_clip_id"],
            "raw_response": row["label"],
            "prompt": official_prompt(row["category"]),
        }
        for row in release_rows()
    ]


def run_and_export(release, top, **options):
    """Return a run's result, and its exported rows."""
    result = vocaleval.run("vocalgrad", listener, data=release, out=top / "run", **options)
    assert cli("export", top / "run", "--out", top / "x").exit_code == 0
    rows = [row for path in (top / "x").rglob("*.jsonl") for row in read_rows(path)]
    return result["vocalgrad"], rows


def score(rows, top, **options):
    return vocaleval.score("vocalgrad", write_rows(top / "joined.jsonl", rows), **options)


def shorten_a_clip(release):
    soundfile.write(release / release_rows()[50]["file_name"], ramp(0.5), 8000)


def test_an_official_run_stays_official_through_export(release, tmp_path):
    result, rows = run_and_export(release, tmp_path)
    assert result.official
    assert score(rows, tmp_path).signature == result.signature
    assert score(rows, tmp_path).official
    assert vocaleval.score("vocalgrad", tmp_path / "x", release).official


@pytest.mark.parametrize(
    "options",
    [
        {"variant": "audio-first"},
        {"variant": "order-swap"},
        {"temperature": 0.7},
        {"max_new_tokens": 4},
    ],
)
def test_no_other_run_becomes_official_through_export(release, tmp_path, options):
    result, rows = run_and_export(release, tmp_path, **options)
    assert not result.official
    assert not score(rows, tmp_path).official
    # The authors' own fields and the decoding are enough, without our list of deviations.
    assert not score([row | {"deviations": None} for row in rows], tmp_path).official


def test_a_run_on_generated_data_with_the_official_ids(release, tmp_path):
    (release / "metadata").mkdir()
    summary = {"generator": "vocaleval", "format_version": 1}
    (release / "metadata/summary.json").write_text(json.dumps(summary))
    _, rows = run_and_export(release, tmp_path)
    again = score(rows, tmp_path)
    assert not again.official
    assert "made by `vocaleval data generate`" in again.warnings[0]


@pytest.mark.parametrize("at", [0, 50, 95])
@pytest.mark.parametrize("form", ["json", "csv", "flat csv"])
@pytest.mark.parametrize(
    ("change", "signed"),
    [
        ({"decoding": GREEDY | {"do_sample": True}}, "|decoding:do_sample=mixed|"),
        ({"prompt_settings": {"audio_before_text": True}}, "|prompt:other|"),
        ({"prompt": "Louder?"}, "|prompt:other|"),
    ],
)
def test_every_row_counts(tmp_path, at, form, change, signed):
    def scored(rows):
        if form == "json":
            return score(rows, tmp_path)
        frame = pd.DataFrame(rows) if form == "csv" else pd.json_normalize(rows)
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return vocaleval.score("vocalgrad", tmp_path / "rows.csv")

    settings = {"decoding": GREEDY, "prompt_settings": {"audio_before_text": False}}
    rows = [row | settings for row in authors_rows()]
    assert scored(rows).official
    rows[at] |= change
    assert not scored(rows).official
    assert signed in scored(rows).signature


def test_unreadable_settings_are_refused(tmp_path):
    rows = authors_rows()
    rows[3]["decoding"] = "sampled"
    with pytest.raises(InputError, match=r"line 4: decoding is 'sampled'\. Give a JSON object"):
        score(rows, tmp_path)


def test_audio_of_the_wrong_length_is_custom_data(release, tmp_path):
    assert score(authors_rows(), tmp_path, data=release).official
    shorten_a_clip(release)
    check = json.loads(cli("data", "check", "vocalgrad", "--data", release, "--json").stdout)
    assert not check["official"]
    assert not score(authors_rows(), tmp_path, data=release).official

    result, rows = run_and_export(release, tmp_path)
    assert not result.official
    assert "|data:custom-" in result.signature
    assert vocaleval.score("vocalgrad", tmp_path / "run") == result
    assert not score(rows, tmp_path).official
    shutil.rmtree(release)
    assert vocaleval.score("vocalgrad", tmp_path / "run").signature == result.signature


@pytest.mark.parametrize(("task", "data"), [("vocalgrad", "release"), ("vocalaffect", "affect")])
def test_an_export_still_shows_a_cut_clip(request, tmp_path, task, data):
    data = request.getfixturevalue(data)
    vocaleval.run(task, "baseline:majority", data=data, out=tmp_path / "run")
    journal = tmp_path / "run" / task / "responses.jsonl"
    *rows, last = read_rows(journal)
    write_rows(journal, [*rows, last | {"heard_seconds": 0.01}])
    cli("export", tmp_path / "run", "--out", tmp_path / "x")
    again = vocaleval.score(task, tmp_path / "x", data)
    assert "|audio:cut-1-to-0s|" in again.signature
    assert not again.official


@pytest.mark.parametrize(
    ("fields", "official"),
    [({"temperature": 0.3}, False), ({"do_sample": "true"}, False), ({"temperature": 0}, True)],
)
def test_sampling_in_a_column_of_its_own(tmp_path, fields, official):
    rows = authors_rows()
    rows[-1] |= fields
    assert score(rows, tmp_path).official == official
