"""What a user's own task takes as independent, in its intervals, its tests and its samples."""

import shutil
from collections import Counter

import datasets
import pytest
from scipy import stats

import vocaleval
from support.calls import PROMPT, call_rows, hears_mood, write_calls
from support.releases import write_csv
from vocaleval.evaluation.report.comparison import comparison_table


def write_table(folder, column="caller", name=lambda caller, take: f"{caller}_{take}.wav"):
    """Write four calls from each of eight callers, whom a column names unless that is None."""
    rows = [
        {"file": name(at // 4, at % 4), "mood": row["mood"], column or "note": f"c{at // 4}"}
        for at, row in enumerate(call_rows())
    ]
    return write_calls(folder, rows).parent / "calls/labels.csv"


def librispeech(caller, take):
    return f"{caller + 19}-198-000{take}.wav"


def run(data, model=hears_mood, limit=None, **keys):
    task = vocaleval.choice_task("calls", data, label="mood", prompt=PROMPT, **keys)
    return vocaleval.run(task, model, limit=limit)["calls"]


def clusters(result):
    return result.details["interval"]["clusters"], result.details["interval"]["unit"]


def deaf_to_three_callers(request):
    return "I cannot tell." if request.audio[0].duration_seconds < 1.115 else hears_mood(request)


@pytest.mark.parametrize(
    ("column", "unit"),
    [("speaker", "speakers"), ("Speaker ID", "speakers"), ("Patient-ID", "values of patient_id")],
)
def test_a_column_of_speakers_needs_no_cluster_by(tmp_path, column, unit):
    result = run(write_table(tmp_path, column), deaf_to_three_callers)
    low, _ = stats.ttest_1samp([0] * 3 + [1] * 5, 0).confidence_interval()
    assert clusters(result) == (8, unit)
    assert result.intervals["accuracy"][0] == pytest.approx(low)


@pytest.mark.parametrize(("cluster_by", "differences"), [(None, 3), ("none", 12)])
def test_compare_counts_speakers_unless_it_is_told_not_to(tmp_path, cluster_by, differences):
    data = write_table(tmp_path, "speaker")
    runs = (
        run(data, model, cluster_by=cluster_by) for model in (hears_mood, deaf_to_three_callers)
    )
    (found,) = vocaleval.compare(*runs).comparisons
    assert found.p_value == pytest.approx(stats.binomtest(0, differences).pvalue)
    unit = "recordings" if cluster_by else "speakers"
    assert f"a paired test over {unit}." in comparison_table([found], with_runs=False).note


@pytest.mark.parametrize(("cluster_by", "unit"), [(None, "speakers"), ("None", "recordings")])
def test_the_signature_names_the_unit(tmp_path, cluster_by, unit):
    result = run(write_table(tmp_path, "speaker"), cluster_by=cluster_by)
    assert f"|unit:{unit}|" in result.signature


def test_a_corpus_file_names_give_the_speakers(tmp_path):
    result = run(write_table(tmp_path, None, librispeech))
    assert clusters(result) == (8, "speakers in the file names")


@pytest.mark.parametrize("form", ["dataset", "parquet"])
def test_embedded_audio_keeps_the_speakers_in_its_paths(tmp_path, form):
    folder = write_table(tmp_path, None, librispeech).parent
    names = [librispeech(at // 4, at % 4) for at in range(32)]
    cells = [{"bytes": (folder / name).read_bytes(), "path": name} for name in names]
    data = datasets.Dataset.from_dict({"audio": cells, "mood": [r["mood"] for r in call_rows()]})
    if form == "parquet":
        data.to_parquet(tmp_path / "calls.parquet")
        data = tmp_path / "calls.parquet"
    assert clusters(run(data)) == (8, "speakers in the file names")


def test_copies_of_one_recording_count_once(tmp_path):
    table = write_table(tmp_path, None)
    for caller in range(1, 8):
        shutil.copyfile(table.parent / "0_0.wav", table.parent / f"{caller}_0.wav")
    assert clusters(run(table)) == (32 - 7, "recordings")


def test_a_stored_run_has_the_same_clusters_without_its_data(tmp_path):
    table = write_table(tmp_path, None, librispeech)
    task = vocaleval.choice_task("calls", table, label="mood", prompt=PROMPT)
    result = vocaleval.run(task, deaf_to_three_callers, out=tmp_path / "run")["calls"]
    shutil.rmtree(table.parent)
    assert vocaleval.score("calls", tmp_path / "run") == result


def test_a_sample_is_spread_over_the_speakers(tmp_path):
    rows = run(write_table(tmp_path), limit=16).to_pandas()
    assert rows.caller.nunique() == 8


@pytest.fixture(scope="module")
def mostly_calm(tmp_path_factory):
    """Ninety calm calls, and then ten angry ones."""
    rows = [{"file": f"{n}.wav", "mood": "calm" if n < 90 else "angry"} for n in range(100)]
    return write_calls(tmp_path_factory.mktemp("calm"), rows).parent / "calls/labels.csv"


@pytest.mark.parametrize("limit", [10, 20, 50])
def test_a_sample_of_a_90_10_task_scores_as_the_whole_does(mostly_calm, limit):
    result = run(mostly_calm, lambda request: "calm", limit)
    assert Counter(result.to_pandas().label) == {"calm": limit * 9 // 10, "angry": limit // 10}
    assert result.metrics["accuracy"] == 0.9


def test_a_sample_is_nested_and_ignores_the_tables_order(mostly_calm):
    header, *lines = mostly_calm.read_text().splitlines()
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines[::-1]]
    backwards = write_csv(mostly_calm.with_name("backwards.csv"), rows)
    small, large = run(backwards, limit=15), run(mostly_calm, limit=40)
    assert set(small.to_pandas().id) < set(large.to_pandas().id)
