"""VocalGrad's files as its authors write them: source rows, several files, few-shot wording."""

import csv
import json

import pytest

import vocaleval
from support import cli, read_rows, shared, write_rows
from support.releases import CATEGORIES, listener, release_rows, write_release
from vocaleval import InputError
from vocaleval.evaluation.benchmarks.vocalgrad.published import PUBLISHED

PARAPHRASES = {
    "rise_fall": ("rise", "fall"),
    "intensity_increase_decrease": ("increase", "decrease"),
    "intensity_increasing_decreasing": ("increasing", "decreasing"),
}
QUESTION = (
    "Does the volume of this audio clip increase or decrease over time?\n\n"
    'Answer with only one word: "increase" or "decrease".'
)


@pytest.fixture
def data(tmp_path):
    return write_release(tmp_path / "data", release_rows(("volume",)))


@pytest.fixture
def train(tmp_path):
    return write_release(tmp_path / "examples", release_rows(("volume",), [("c_01", "c_001")]))


def clip_rows(reply, **fields):
    return [
        {
            "model_id": "m",
            "category": "volume",
            "benchmark_clip_id": row["benchmark_clip_id"],
            "gold_label": row["label"],
            "raw_response": reply(row),
        }
        | fields
        for row in release_rows(("volume",))
    ]


def paraphrase_files(top):
    """The first paraphrase is always right. The others always say up, and so are half right."""
    paths = []
    for name, (up, down) in PARAPHRASES.items():
        said = {"up": up, "down": down if name == "rise_fall" else up}
        rows = clip_rows(
            lambda row, said=said: said[row["direction"]],
            prompt_variant=name,
            answer_words=[up, down],
        )
        paths.append(write_rows(top / "volume" / name / "m.jsonl", rows))
    return paths


@pytest.mark.parametrize(
    ("variant", "metric", "rows"),
    [
        ("ternary", "macro_f1", 2),
        ("variation-detection", "macro_f1", 2),
        ("source-bias", "increase_ratio_parsed", 1),
    ],
)
def test_the_authors_row_shapes(variant, metric, rows):
    path = shared(f"cases/authors_files/vocalgrad/{variant}.jsonl")
    result = vocaleval.score("vocalgrad", path, variant=variant, partial=True)
    assert (result.metrics[metric], result.metrics["n_rows"]) == (1, rows)
    assert not any("no clip ids" in warning for warning in result.warnings)


def test_a_source_is_named_by_its_item_id(data, tmp_path):
    rows = clip_rows(lambda row: row["label"], sample_origin="augmented")
    source = rows[0] | {
        "gold_label": "constant",
        "raw_response": "constant",
        "sample_origin": "source",
    }
    rows += [source | {"benchmark_clip_id": name} for name in ("a_01", "b_010")]

    def score():
        path = write_rows(tmp_path / "r.jsonl", rows)
        return vocaleval.score("vocalgrad", path, data, variant="ternary")

    assert (score().metrics["macro_f1"], score().details["n_absent"]) == (1, 0)
    rows[-1] |= {"benchmark_clip_id": "b_01", "metadata": {"clip_id": "a_007"}}
    with pytest.raises(InputError, match="line 50: its ids disagree"):
        score()


def test_source_bias_rows_are_matched_to_the_data(release, tmp_path):
    rows = [
        {"category": category, "test_item_id": item, "clip_id": clip, "raw_response": reply}
        for category, item, clip, reply in (
            ("volume", "a_01", "a_007", "increase"),
            ("volume", "b_01", "b_010", "decrease"),
            ("echo", "a_01", "a_007", "increase"),
        )
    ]
    path = write_rows(tmp_path / "r.jsonl", rows)
    result = vocaleval.score("vocalgrad", path, release, variant="source-bias")
    assert result.metrics["increase_ratio_parsed"] == pytest.approx(2 / 3)
    assert result.details["n_absent"] == 1
    with pytest.raises(InputError, match='Pass variant="source-bias"'):
        vocaleval.score("vocalgrad", path, release)
    with pytest.raises(InputError, match="line 4: duplicate id"):
        vocaleval.score("vocalgrad", write_rows(path, rows * 2), release, variant="source-bias")


def test_paraphrases_as_a_list_a_folder_or_one_file(data, tmp_path):
    paths = paraphrase_files(tmp_path / "raw")
    write_rows(tmp_path / "raw/_runs/1/manifest.json", [{"seed": 1}])
    for given in (paths, tmp_path / "raw", [paths[0].parent, *paths[1:]]):
        result = vocaleval.score("vocalgrad", given, data, variant="paraphrases")
        assert (result.metrics["n_correct"], result.metrics["n_rows"]) == (48 + 24 + 24, 144)
    done = cli("score", "vocalgrad", *paths, "--data", data, "--variant", "paraphrases", "--json")
    assert json.loads(done.stdout)["metrics"] == result.metrics

    alone = vocaleval.score("vocalgrad", paths[0], data, variant="paraphrases")
    assert alone.metrics["accuracy"] == 1
    assert "The score covers a sample: 48 of the data's 144 clips." in alone.warnings[0]
    with pytest.raises(InputError, match='Pass variant="paraphrases"'):
        vocaleval.score("vocalgrad", paths, data)


def test_cross_attribute_files(data, tmp_path):
    for asked in CATEGORIES:
        rows = clip_rows(
            lambda row, asked=asked: row["label"] if asked == "volume" else "increase",
            actual_attribute="volume",
            prompt_attribute=asked,
        )
        write_rows(tmp_path / "raw/volume" / asked / "m.jsonl", rows)
    result = vocaleval.score("vocalgrad", tmp_path / "raw", data, variant="cross-attribute")
    assert (result.metrics["diagonal_mean"], result.metrics["off_diagonal_mean"]) == (1, 0.5)


def test_a_folder_with_two_models_gives_two_results(data, tmp_path):
    write_rows(tmp_path / "raw/volume/m.jsonl", clip_rows(lambda row: row["label"]))
    write_rows(tmp_path / "raw/volume/n.jsonl", clip_rows(lambda _: "increase", model_id="n"))
    results = vocaleval.score("vocalgrad", tmp_path / "raw", data)
    assert {name: r.metrics["accuracy"] for name, r in results.items()} == {"m": 1, "n": 0.5}
    assert vocaleval.score("vocalgrad", tmp_path / "raw", data, model="n") == results["n"]


def test_files_that_do_not_belong_together_are_refused(data, tmp_path):
    rows = clip_rows(lambda row: row["label"])
    first, second = (write_rows(tmp_path / name, rows) for name in ("a.jsonl", "b.jsonl"))
    other = write_rows(tmp_path / "c.jsonl", [{"id": "x", "prediction": "increase"}])
    vocaleval.run("vocalgrad", listener, data=data, limit=2, out=tmp_path / "run")
    (tmp_path / "empty").mkdir()
    for given, message in (
        ([first, second], r"b\.jsonl, line 1: duplicate id .* first at .*a\.jsonl, line 1"),
        ([first, other], r"c\.jsonl has the columns"),
        ([tmp_path / "run", first], "is a stored run"),
        (tmp_path / "empty", "holds no run of vocalgrad"),
        ([], "No file was given"),
    ):
        with pytest.raises(InputError, match=message):
            vocaleval.score("vocalgrad", given, data)


@pytest.mark.parametrize(
    ("variant", "folder", "names"),
    [
        ("paraphrases", "rebuttal/paraphrase_questions/default/volume", PARAPHRASES),
        ("cross-attribute", "vocalgrad_cross_attribute/default/volume", CATEGORIES),
    ],
)
def test_export_writes_a_file_for_each_question(data, tmp_path, variant, folder, names):
    vocaleval.run("vocalgrad", "baseline:majority", data=data, variant=variant, out=tmp_path / "r")
    cli("export", tmp_path / "r", "--out", tmp_path / "x")
    top = tmp_path / f"x/vocalgrad@{variant}/outputs/raw" / folder
    paths = list((tmp_path / "x").rglob("*.jsonl"))
    assert {path.parent for path in paths} == {top / name for name in names}
    expected = sorted(row["benchmark_clip_id"] for row in release_rows(("volume",)))
    for path in paths:
        assert sorted(row["benchmark_clip_id"] for row in read_rows(path)) == expected


def few_shot_text(data, train, variant="few-shot", **options):
    """Return the result, and each request with a mark in place of each clip."""
    texts = []

    def model(request):
        texts.append("".join(p if isinstance(p, str) else "<audio>" for p in request.parts))
        return "increase"

    results = vocaleval.run(
        "vocalgrad", model, data=data, variant=variant, examples=train, **options
    )
    return results["vocalgrad"], texts


def test_few_shot_has_the_authors_wording(data, train, tmp_path):
    wording = json.loads(shared("cases/authors_files/vocalgrad/fewshot_wording.json").read_text())
    result, (text,) = few_shot_text(data, train, limit=1)
    labels = [part[:8] for part in text.split(" label: ")[1:]]
    examples = "".join(
        "".join(wording["each_example"]).format(i=i, label=label)
        for i, label in enumerate(labels, 1)
    )
    words = {"attribute": "volume", "audio_reference_prompt": QUESTION}
    assert text == (wording["intro"] + examples + "".join(wording["query"])).format(**words)
    assert "|prompt:official|" in result.signature

    between = "\n".join(f"Example {i}: audio -> decrease" for i in (2, 3))
    outline = wording["row_prompt_field"].replace("...", between).format(label="increase", **words)
    for prompt, origin in ((outline, "official"), (QUESTION, "other")):
        path = write_rows(tmp_path / "r.jsonl", clip_rows(lambda _: "increase", prompt=prompt))
        assert (
            vocaleval.score("vocalgrad", path, data, variant="few-shot").details["prompt"] == origin
        )


def test_every_published_count_is_listed():
    with shared("cases/authors_files/vocalgrad/published_counts.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        name = row.pop("run")
        accuracies = {category: int(count) / 2400 for category, count in row.items()}
        (score,) = (score for score in PUBLISHED if score.by_category == accuracies)
        assert score.name[:4] == name[:4]
        assert (score.kind == "tuned") == ("LoRA" in name)
        assert ("head" in score.name) == ("head" in name)


def test_the_best_published_mean():
    best = max(PUBLISHED, key=lambda score: score.metrics["accuracy"])
    assert best.name.startswith("Audio Flamingo 3")
    assert round(best.metrics["accuracy"], 3) == 0.994
