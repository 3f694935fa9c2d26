"""Published metrics, where only evaluate is installed, and beside the installed ones."""

import json
from importlib import metadata

import evaluate
import pytest
from packaging.requirements import Requirement

import vocaleval
from support import cli, python
from support.coaching import judge, template

TRIPLET = {"triplet_id": "t", "reference_orders": [["x", "y", "z"]]}
PAIRS = [TRIPLET | {"audio_a_id": a, "audio_b_id": b} for a, b in ("xy", "xz", "yz")]
TAKES = [{"audio_id": name, "triplets": [TRIPLET]} for name in "xyz"]
ROWS = [{"label": "up", "tier": "low"}, {"label": "down", "tier": "high"}]
FEEDBACK = {"predictions": [template(None), None], "references": [["Airy tone."], ["Flat."]]}

LOAD = """
import importlib.util, json, sys
import evaluate

cases, feedback = json.loads(sys.argv[1])
found = {"importable": list(filter(importlib.util.find_spec, ["vocaleval", "scipy", "torch"]))}
found["scores"] = [
    evaluate.load(f"lab/{name}", config).compute(**given) for name, config, given in cases
]
combined = evaluate.combine(["lab/vocalgrad_accuracy", "lab/vocalaffect_accuracy"])
for metric, names in zip(combined.evaluation_modules, (["up", "down"], ["sad", "happy"])):
    metric.add_batch(predictions=[0, 0], references=[0, 1], label_names=names)
found["combined"] = combined.compute()
try:
    evaluate.load("lab/vocalcoach_claims").compute(**feedback, judge="openai:judge")
except ValueError as error:
    found["judge"] = str(error)
print(json.dumps(found))
"""


def only_evaluate(site):
    """Link the files of evaluate and its dependencies, and nothing else, into a new folder."""
    site.mkdir()
    pending, seen = [Requirement("evaluate")], set()
    while pending:
        wanted = pending.pop()
        if (key := (wanted.name, frozenset(wanted.extras))) in seen:
            continue
        seen.add(key)
        package = metadata.distribution(wanted.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for needed in map(Requirement, package.requires or ()):
            extras = ("", *wanted.extras)
            if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in extras):
                pending.append(needed)
    return site


def case(name, predictions, references, config=None, **options):
    return name, config, {"predictions": predictions, "references": references, **options}


def test_every_metric_scores_where_only_evaluate_is_installed(hub, tmp_path):
    verdicts = str(tmp_path / "verdicts")
    judged = evaluate.load("vocalcoach_claims").compute(**FEEDBACK, judge=judge, verdicts=verdicts)
    cases = [
        case("vocalcoach_claims", **FEEDBACK, verdicts=verdicts),
        case("vocalgrad_accuracy", ["It increases.", None], ROWS),
        case("vocalgrad_accuracy", [1, 1], [1, 0], label_names=["down", "up"], flat=True),
        case("vocalaffect_accuracy", ["<think>angry</think>sad"], ["sad"], strip_reasoning=True),
        case("vocalcoach_top3", ["Breath, tone, diction"], [["BREATH", "TONE", "PITCH"]]),
        case("vocalcoach_segment", ['{"category": "tone"}', None], ["VOCALIZATION", "PITCH"]),
        case("vocalcoach_ranking", ["A", "Winner: A", "B"], PAIRS),
        case("vocalcoach_ranking", ["4", "3/5", "1"], TAKES, "score", protocol="simple"),
    ]
    assert cli("publish", "metrics", "lab").exit_code == 0
    assert {f"lab/{name}" for name, _, _ in cases} == set(hub.repos)

    site = only_evaluate(tmp_path / "site-packages")  # dill knows a library by this name.
    env = hub.environment(tmp_path / "hf") | {"PYTHONPATH": str(site)}
    done = python("-S", "-c", LOAD, json.dumps([cases, FEEDBACK]), cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["importable"] == []
    installed = [evaluate.load(name, config).compute(**given) for name, config, given in cases]
    assert found["scores"] == installed
    assert found["scores"][0] == judged
    assert found["combined"]["vocalgrad_accuracy_accuracy"] == 0.5
    assert found["combined"]["vocalaffect_accuracy_accuracy"] == 0.5
    assert "judge needs the vocaleval package" in found["judge"]


def test_a_published_metric_beside_the_installed_one(hub):
    cli("publish", "metrics", "lab", "vocalcoach_claims")
    folder = hub.repos["lab/vocalcoach_claims"][0]
    assert "once the `vocaleval` package is installed" not in (folder / "README.md").read_text()
    published = evaluate.load(str(folder))
    combined = evaluate.combine({"published": published, "installed": "vocalcoach_claims"})
    scores = combined.compute(**FEEDBACK, judge=judge)
    assert (scores["published_dx_strict"], scores["installed_dx_strict"]) == (0.5, 0.5)
    with pytest.raises(vocaleval.InputError, match="nothing to score"):
        published.compute()
    with pytest.raises(vocaleval.RunError, match="no valid verdict"):
        published.compute(**FEEDBACK, judge=lambda request: "?")
