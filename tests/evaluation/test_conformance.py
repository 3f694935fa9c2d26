"""Every registered task goes through every command, so that a new task cannot miss one."""

import html
import pickle

import pytest

import vocaleval
from support import coaching
from support.calls import write_calls
from support.other_releases import affect_release, coach_release
from support.releases import release_rows, write_release
from vocaleval import InputError
from vocaleval.evaluation.models.baselines import RandomBaseline
from vocaleval.evaluation.tasks.registry import get_task, registered_names


def vocalcoach(folder):
    data = coaching.add_claims(coach_release(folder / "data", folder / "extra"))
    return {"data": data, "audio_dir": folder / "extra"}


# By benchmark: a function that writes a little data, and returns the options that find it.
DATA = {
    "vocalgrad": lambda folder: {"data": write_release(folder, release_rows()[::7])},
    "vocalaffect": lambda folder: {"data": affect_release(folder)},
    "vocalcoach": vocalcoach,
    "complaints": lambda folder: {},
}


class Counting:
    """Guesses as ``baseline:random`` does, and counts its requests."""

    def __init__(self):
        self.calls = 0

    def __call__(self, request):
        self.calls += 1
        return RandomBaseline().generate([request])[0].text


@pytest.mark.parametrize("name", [*registered_names(), "a task file"])
def test_every_command(name, tmp_path):
    spec = write_calls(tmp_path / "own") if name == "a task file" else name
    task = get_task(spec)
    assert task.benchmark in DATA, f"Add some data for {task.name} to DATA."
    data = DATA[task.benchmark](tmp_path / "data")
    options = data | ({"judge": coaching.judge} if task.judge else {})
    out, metric = tmp_path / "run", task.scorer.primary[0]

    # Run, and resume.
    in_memory = vocaleval.run(spec, once := Counting(), **options)
    vocaleval.run(spec, model := Counting(), out=out, limit=1, **options)
    assert 0 < (checked := model.calls) < once.calls
    result = vocaleval.run(spec, model, out=out, **options)[task.name]
    assert model.calls == once.calls + checked
    assert result == in_memory[task.name]
    assert result.signature.startswith(f"{task.name}|data:custom-")

    with pytest.raises(InputError, match="already holds this work, finished"):
        vocaleval.run(spec, model, out=out, **options)

    # Score, load and export.
    assert vocaleval.score(task.name, out) == result
    loaded = vocaleval.load_results(out)[task.name]
    assert loaded == result
    rows = result.to_pandas()
    assert list(rows.columns[:5]) == ["id", "response", "prediction", "label", "correct"]
    assert (len(rows), rows.id.is_unique, rows.prediction.notna().all()) == (once.calls, True, True)
    for copy in (loaded, pickle.loads(pickle.dumps(result))):
        assert copy.to_pandas().iloc[:, :5].equals(rows.iloc[:, :5])
    assert len(vocaleval.load_dataset(spec, **data)) == len(rows)

    # Compare.
    majority = vocaleval.run(spec, "baseline:majority", **options)
    first = vocaleval.compare(majority, out).comparisons[0]
    assert first.metric == metric
    assert first.candidate_value == pytest.approx(result.metrics[metric])
    assert first.baseline_value == pytest.approx(majority[task.name].metrics[metric])

    # Audit. A task with a judge has a control of its own.
    if task.judge:
        with pytest.raises(InputError, match="mismatched=True"):
            vocaleval.audit(spec, "baseline:majority", **data)
    else:
        audit = vocaleval.audit(spec, "baseline:majority", out=out, **data)
        assert vocaleval.audit(spec, "baseline:majority", out=out, **data) == audit  # It resumes.
        assert not audit.uses_audio
        assert audit.conditions["silence"]["changed_answers"] == 0

    # Report.
    page = vocaleval.report([out, majority], tmp_path / "page.html").read_text()
    assert html.escape(result.signature) in page
    assert page.count(f"{result.metrics[metric]:.1%}") >= 2
    assert page.count("<audio") >= 1 or "--all-audio embeds it" in page
    assert ("Listening audit" in page) == (task.judge is None)
    assert f"{result.metrics[metric]:.1%}" in result._repr_html_()
