"""A set or a stream as ``data``, and a table in memory as the replies."""

import datasets
import pandas as pd
import pytest

import vocaleval
from support.calls import hears_mood, write_calls
from support.other_releases import empath
from support.releases import listener, release_rows, row_id, write_release
from vocaleval import InputError, read_audio

ROWS = release_rows(("volume",))
both_kinds = pytest.mark.parametrize("streaming", [False, True], ids=["set", "stream"])


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("release"), ROWS)


def run(data, **options):
    return vocaleval.run("vocalgrad", listener, data=data, **options)["vocalgrad"]


def backwards(row):
    samples = read_audio(row["audio"])[::-1].copy()
    return {"audio": row["audio"] | {"array": samples, "sampling_rate": 8000}}


@both_kinds
def test_unchanged_rows_are_their_release(release, streaming):
    rows = vocaleval.load_dataset("vocalgrad", release, streaming)
    assert run(rows.shuffle(seed=1).map(lambda row: {"note": 1})) == run(release)


def test_saved_rows_are_still_their_release(release, tmp_path):
    vocaleval.load_dataset("vocalgrad", release).save_to_disk(tmp_path)
    assert run(datasets.load_from_disk(tmp_path)) == run(release)


@both_kinds
def test_filtered_rows_are_custom_and_open_without_them(release, streaming, tmp_path):
    rows = vocaleval.load_dataset("vocalgrad", release, streaming)
    result = run(rows.filter(lambda row: row["tier"] == "low"), out=tmp_path)
    assert (result.metrics["n_rows"], result.metrics["accuracy"]) == (16, 1)
    assert result.signature != run(release).signature
    assert not result.official
    assert set(vocaleval.load_results(tmp_path)["vocalgrad"].to_pandas()["tier"]) == {"low"}
    assert vocaleval.score("vocalgrad", tmp_path).metrics == result.metrics
    assert vocaleval.report(tmp_path, tmp_path / "report.html").is_file()


@both_kinds
def test_changed_audio_is_what_the_model_hears(release, streaming, tmp_path):
    rows = vocaleval.load_dataset("vocalgrad", release, streaming)
    result = run(rows.map(backwards), out=tmp_path)
    assert result.metrics["accuracy"] == 0
    assert result.signature != run(release).signature
    assert run(rows.map(backwards), out=tmp_path, accept_changes=True).metrics == result.metrics
    with pytest.raises(InputError, match="data"):
        run(rows, out=tmp_path)


def test_a_transform_is_applied(release):
    def reverse(batch):
        return batch | {"audio": [backwards({"audio": cell})["audio"] for cell in batch["audio"]]}

    rows = vocaleval.load_dataset("vocalgrad", release).with_transform(reverse)
    assert run(rows).metrics["accuracy"] == 0


def test_changed_labels_are_the_references(release):
    rows = vocaleval.load_dataset("vocalgrad", release)
    assert run(rows.map(lambda row: {"label": "increase"})).metrics["accuracy"] == 0.5
    assert run(rows.class_encode_column("label")) == run(release)
    with pytest.raises(InputError, match=r"The label of .* is 1"):
        run(
            rows.map(lambda row: {"answer": 1})
            .remove_columns("label")
            .rename_column("answer", "label")
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.filter(lambda row: False), "no rows"),
        (lambda rows: rows.remove_columns("audio"), "no column 'audio'"),
        (lambda rows: rows.select([0, 0]), "row 1: the id .* is repeated"),
        (lambda rows: rows.map(lambda row: {"prompt": "Louder?"}), "prompt_template="),
        (lambda rows: vocaleval.training_data(synthetic_voices=1), "endless"),
    ],
)
def test_rows_that_cannot_be_run(release, change, message):
    with pytest.raises(InputError, match=message):
        run(change(vocaleval.load_dataset("vocalgrad", release)))


def test_a_part_of_the_training_stream():
    rows = vocaleval.training_data(synthetic_voices=1, category="volume").take(4)
    assert run(rows).metrics["n_rows"] == 4


def test_an_audit_of_rows(release):
    rows = vocaleval.load_dataset("vocalgrad", release, True).take(24)
    found = vocaleval.audit("vocalgrad", listener, data=rows)
    assert found.items == 24


def test_another_benchmarks_rows(affect, release):
    rows = vocaleval.load_dataset("vocalaffect", affect).filter(lambda row: row["label"] == "sad")
    result = vocaleval.run("vocalaffect", empath, data=rows)["vocalaffect"]
    assert list(result.to_pandas()["correct"]) == [True, True]
    with pytest.raises(InputError, match="those of vocalaffect"):
        run(rows)


@both_kinds
def test_your_own_tasks_rows_keep_its_choices(tmp_path, streaming):
    def model(request):
        asked.add(request.text)
        return hears_mood(request)

    task, asked = write_calls(tmp_path), set()
    rows = vocaleval.load_dataset(task, streaming=streaming).filter(lambda r: r["label"] == "calm")
    result = vocaleval.run(task, model, data=rows)["complaints"]
    assert (len(result.to_pandas()), result.metrics["accuracy"]) == (16, 1)
    assert all("very angry" in prompt for prompt in asked)


@pytest.mark.parametrize(
    "form",
    [
        list,
        iter,
        pd.DataFrame,
        datasets.Dataset.from_list,
        lambda r: pd.DataFrame(r).set_index("id"),
    ],
    ids=["list", "iterator", "frame", "set", "indexed frame"],
)
def test_a_table_of_replies(release, form):
    replies = [{"id": row_id(row), "response": row["label"]} for row in ROWS]
    replies[0]["response"], replies[1]["response"] = None, "increase"  # The second decreases.
    assert vocaleval.score("vocalgrad", form(replies), release).metrics["accuracy"] == 46 / 48


def test_replies_added_to_our_rows_or_read_from_a_result(release):
    rows = vocaleval.load_dataset("vocalgrad", release).map(lambda row: {"response": "increase"})
    assert vocaleval.score("vocalgrad", rows, release).metrics["accuracy"] == 0.5
    assert vocaleval.score("vocalgrad", run(release).to_pandas(), release).metrics["accuracy"] == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [([{"id": "a"}], "no column 'response'"), ([3], "row 0: found 3"), ({"a": "up"}, "are a dict")],
)
def test_a_table_that_cannot_be_scored(release, table, message):
    with pytest.raises(InputError, match=message):
        vocaleval.score("vocalgrad", table, release)


@pytest.mark.parametrize(
    "variant", ["paraphrases", "ternary", "variation-detection", "cross-attribute", "beep"]
)
def test_rows_that_were_not_loaded_for_a_variant_are_refused(release, variant):
    rows = vocaleval.load_dataset("vocalgrad", release)
    untraceable = datasets.Dataset(rows.data.table.replace_schema_metadata())
    for data in (rows, untraceable):
        with pytest.raises(InputError, match=f'load_dataset.*variant="{variant}"'):
            run(data, variant=variant)


def test_a_new_task_on_loaded_rows_keeps_its_own_keys(tmp_path):
    silence = {"array": [0.0] * 8000, "sampling_rate": 8000}
    rows = vocaleval.load_dataset(write_calls(tmp_path)).map(lambda row: {"muted": silence})
    choices, asked = ["calm", "angry", "very angry", "silent"], set()
    task = vocaleval.choice_task(
        "complaints", rows, prompt="Pick: {choices}", label="mood", audio="muted", choices=choices
    )

    def model(request):
        asked.add((request.text, bool(request.audio[0].samples.any())))
        return "calm"

    vocaleval.run(task, model)
    vocaleval.run(task, model, data=rows.remove_columns("prompt").select(range(4)))
    assert asked == {("Pick: calm, angry, very angry, silent", False)}


def test_a_transform_that_makes_a_models_inputs_is_ignored(tmp_path):
    rows = vocaleval.load_dataset(write_calls(tmp_path))
    training = rows.with_transform(lambda batch: {"labels": [0] * len(batch["id"])})
    task = vocaleval.choice_task("own", training, prompt="{choices}?", label="mood", audio="audio")
    assert vocaleval.run(task, hears_mood)["own"].metrics["accuracy"] == 1


def test_to_pandas_shows_the_prompt_that_was_sent(release):
    sent = set()
    results = vocaleval.run(
        "vocalgrad",
        lambda request: sent.add(request.text) or "increase",
        data=release,
        variant="order-swap",
    )
    assert set(results.to_pandas()["prompt"]) == sent


@pytest.mark.parametrize("replies", [pd.Series([1, 2]), 7])
def test_replies_that_are_no_rows(release, replies):
    with pytest.raises(InputError, match=r"must be a dict|Give a file, a DataFrame"):
        vocaleval.score("vocalgrad", replies, release)


def test_a_run_on_rows_with_a_new_description_opens_again(tmp_path):
    task = write_calls(tmp_path)
    rows = vocaleval.load_dataset(task)
    rows.info.description = "Our calls."
    vocaleval.run(task, hears_mood, data=rows, out=tmp_path / "run")
    assert len(vocaleval.load_results(tmp_path / "run")["complaints"].to_pandas()) == 32
