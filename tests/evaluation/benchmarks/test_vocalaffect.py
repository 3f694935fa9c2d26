import csv
import json

import pytest
import torch
import transformers

import vocaleval
from support import cells, cli, read_rows, tiny_models
from support.other_releases import EMOTIONS, affect_release, empath
from support.releases import write_csv
from vocaleval import InputError, RunError


def run(model, data, **options):
    return vocaleval.run("vocalaffect", model, data=data, **options)["vocalaffect"]


def test_a_run_and_its_table(affect):
    prompts = set()
    result = run(lambda request: prompts.add(request.text) or empath(request), affect)
    assert (result.metrics["accuracy"], result.official) == (1, False)
    assert any("reconstruction" in warning for warning in result.warnings)
    rows = vocaleval.load_dataset("vocalaffect", affect)
    assert prompts == set(rows["prompt"])
    assert rows[0]["prompt"].startswith(
        "Choose exactly one primary expressed emotion from the allowed label set. Base your answer "
        "only on the expressed vocal tone, prosody, pace, intensity, pauses, and wording. Do not "
        "infer the speaker's private internal state."
    )
    assert ", ".join(EMOTIONS) in rows[0]["prompt"]
    assert (rows[0]["id"], rows[0]["label"], rows[0]["sample_rate"]) == ("010", "angry", 8000)
    assert sorted(vocaleval.load_dataset("vocalaffect", affect, limit=7)["label"]) == list(EMOTIONS)

    table = cli("run", "vocalaffect", "--model", "baseline:majority", "--data", affect).stdout
    lines = cells(table)
    for key, value in (("accuracy", "14.3%"), ("accuracy_all", "14.3%"), ("coverage", "100.0%")):
        assert [key, value, value] in lines


def test_the_pinned_release_on_the_hub(hub, tmp_path):
    data = affect_release(tmp_path / "data", seconds=[0.1] * 40)
    hub.serve("besimple-ai/vocal-affect-bench", data, "8d4165f514befc282dc20360b2d28522d9523413")
    assert "280 audio files" in cli("data", "download", "vocalaffect").stdout
    assert json.loads(cli("data", "check", "vocalaffect", "--json").stdout)["official"] is True
    signature = run("baseline:random", None).signature
    assert "|data:8d4165f|items:all|" in signature
    assert "|prompt:ours|" in signature
    assert sum(method == "HEAD" and ".wav" in path for method, path in hub.requests) == 280


def test_whole_and_cut_clips_are_scored_apart(tmp_path):
    model, processor = tiny_models.build("qwen2_audio", tmp_path)
    data = affect_release(tmp_path / "data", seconds=(2, 3, 31))
    result = run(model, data, processor=processor, max_new_tokens=1, out=tmp_path / "run")
    assert result.details["n_cut_clips"] == 7
    path = tmp_path / "run/vocalaffect/responses.jsonl"
    text = path.read_text()
    for row in read_rows(path):
        reply = EMOTIONS[int(row["id"][1]) - 1] if row["id"][2] != "2" else "sad"
        text = text.replace(json.dumps(row), json.dumps(row | {"response": reply}))
    path.write_text(text)
    parts = vocaleval.score("vocalaffect", path).breakdowns["by_audio"]
    assert {k: (v["n_rows"], v["n_correct"]) for k, v in parts.items()} == {
        "whole": (14, 14),
        "cut": (7, 1),
    }
    assert ["accuracy", "71.4%", "14.3%", "100.0%", "14.3%"] in cells(
        cli("score", "vocalaffect", path).stdout
    )


def predictions(model, answer):
    return [
        {
            "audio_id": f"0{number}{take}",
            "required_emotion": emotion,
            "model_name": model,
            "predicted_label": "angry",
            "mapped_label": answer(emotion, take),
            "correct": "true",
            "error": "",
        }
        for number, emotion in enumerate(EMOTIONS, 1)
        for take in range(2)
    ]


def test_the_releases_predictions_give_a_leaderboard(affect, tmp_path):
    """The order is by accuracy over all clips. A model with a failed request comes last."""
    shy = predictions("shy", lambda emotion, take: emotion.upper() if take else "")
    shy[1] |= {"model_name": "Shy"}
    keen = predictions("keen", lambda emotion, take: "sad" if take else emotion)
    lost = predictions("lost", lambda emotion, take: emotion)
    lost[1] |= {"error": "timeout"}
    path = write_csv(tmp_path / "p.csv", lost + shy + keen, delimiter=";")
    board = vocaleval.score("vocalaffect", path, affect)
    keys = ("accuracy", "n_scored", "n_unmapped", "n_error")
    assert [(name, *map(result.metrics.get, keys)) for name, result in board.items()] == [
        ("keen", 8 / 14, 14, 0, 0),
        ("shy", 1, 7, 7, 0),
        ("lost", 1, 13, 0, 1),
    ]
    assert vocaleval.score("vocalaffect", path, affect, model="keen") == board["keen"]
    lines = cells(cli("score", "vocalaffect", path, "--data", affect).stdout)
    assert lines[3] == ["shy", "100.0%", "50.0%", "50.0%", "14"]
    document = json.loads(cli("score", "vocalaffect", path, "--data", affect, "--json").stdout)
    assert [entry["model"] for entry in document["leaderboard"]] == ["keen", "shy", "lost"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"audio_id": "10"}, "unknown id '10'"),
        ({"audio_id": "010"}, "duplicate id"),
        ({"required_emotion": "sad"}, "'sad' here, but 'angry' in the data"),
        ({"mapped_label": "calm"}, "unknown emotion 'calm'"),
        ({"model_name": ""}, "model_name is empty"),
    ],
)
def test_a_wrong_row_is_named(affect, tmp_path, change, message):
    rows = predictions("m", lambda emotion, take: emotion)
    rows[1] |= change
    with pytest.raises(InputError, match=f"p.csv, line 3: .*{message}"):
        vocaleval.score("vocalaffect", write_csv(tmp_path / "p.csv", rows), affect)


def save_classifier(folder, labels=("neu", "hap", "ANG", "sadness", "calm")):
    """Like wav2vec2-base: group normalisation and no attention mask, so padding changes it."""
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        **dict.fromkeys(("hidden_size", "intermediate_size", "classifier_proj_size"), 16),
        **dict.fromkeys(("num_hidden_layers", "num_attention_heads"), 1),
        conv_dim=[8] * 7,
        initializer_range=1.0,
        id2label=dict(enumerate(labels)),
    )
    model = transformers.Wav2Vec2ForSequenceClassification(config).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=False)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model, extractor


def test_a_classifier_gives_the_labels_of_one_clip_at_a_time(tmp_path):
    model, extractor = save_classifier(tmp_path / "model")
    data = affect_release(tmp_path / "data", seconds=(0.5, 4))
    result = run(tmp_path / "model", data, out=tmp_path / "run", batch_size=4)
    rows = read_rows(tmp_path / "run/vocalaffect/responses.jsonl")
    mapped = ("neutral", "happy", "angry", "sad", "(unmapped)")
    for row in rows:
        samples = vocaleval.read_audio(data / f"audio/{row['id']}.wav", 16_000)
        logits = model(**extractor(samples, sampling_rate=16_000, return_tensors="pt")).logits[0]
        assert row["response"] == mapped[logits.argmax()]
        assert list(row["scores"].values()) == pytest.approx(logits.softmax(0).tolist(), abs=1e-5)
    lacking = "The model cannot produce these classes: disgusted, fearful, surprised."
    assert lacking in " ".join(result.warnings)
    assert any("map to no class" in w and "calm" in w for w in result.warnings)
    assert vocaleval.score("vocalaffect", tmp_path / "run") == result
    assert run(model, data, processor=extractor).metrics == result.metrics


def test_a_pipeline_gives_its_own_labels(tmp_path):
    save_classifier(tmp_path / "model")
    pipeline = transformers.pipeline("audio-classification", str(tmp_path / "model"))
    data = affect_release(tmp_path / "data", seconds=(0.5, 1))
    run(pipeline, data, out=tmp_path / "run", label_map={"calm": "neutral"})
    mapped = {"neu": "neutral", "hap": "happy", "ANG": "angry", "sadness": "sad", "calm": "neutral"}
    rows = read_rows(tmp_path / "run/vocalaffect/responses.jsonl")
    assert len(rows) == 14
    for row in rows:
        best = pipeline(vocaleval.read_audio(data / f"audio/{row['id']}.wav", 16_000))[0]
        assert row["response"] == mapped[best["label"]]
        assert row["scores"][best["label"]] == pytest.approx(best["score"], abs=1e-5)

    class Mine(transformers.AudioClassificationPipeline):
        pass

    with pytest.raises(InputError, match=r"Mine is not .* a function that calls it"):
        run(Mine(pipeline.model, feature_extractor=pipeline.feature_extractor), data)


def test_a_classifier_with_a_window_reports_its_cut_clips(tmp_path):
    sizes = {"d_model": 8, "encoder_layers": 1, "encoder_attention_heads": 1, "encoder_ffn_dim": 8}
    config = transformers.WhisperConfig(**sizes, id2label=dict(enumerate(EMOTIONS)))
    model = transformers.WhisperForAudioClassification(config)
    data = affect_release(tmp_path / "data", seconds=(29.9, 30.1))
    result = run(model, data, processor=transformers.WhisperFeatureExtractor())
    assert (result.details["n_cut_clips"], result.metrics["coverage"]) == (7, 1)


@pytest.mark.parametrize(
    "content",
    [
        '{"LABEL_0": "Sad", "LABEL_1": "sad"}',
        "My map\r\nFrom;To\r\nlabel_0;SAD\r\n\r\nLABEL_1;sad\r\n",
        '{"label": "LABEL_0", "emotion": "sad"}\n{"label": "LABEL_1", "emotion": "sad"}',
    ],
)
def test_a_label_map(affect, tmp_path, content):
    model, out = tmp_path / "model", tmp_path / "run"
    save_classifier(model, ("LABEL_0", "LABEL_1"))
    (tmp_path / "map.txt").write_text(content, encoding="utf-8-sig")
    result = run(model, affect, label_map=tmp_path / "map.txt", out=out)
    assert result.metrics["per_class"]["sad"]["n_predicted"] == 14
    for label_map, message in [
        (None, "none of its labels .*label_map="),
        ({"LABEL_0": "happy"}, "the model's fingerprint .*label map"),
        ({"LABEL_0": "glad"}, "unknown label 'glad'"),
        ({"LABEL_7": "sad"}, "has no label 'label_7'"),
    ]:
        with pytest.raises(InputError, match=message):
            run(model, affect, label_map=label_map, out=out)


def test_an_export_keeps_text_as_text_and_scores_the_same(affect, tmp_path):
    def model(request):
        if request.audio[0].duration_seconds > 1.2 and "angry" in empath(request):
            raise TimeoutError
        return f'=HYPERLINK("x"), {empath(request)}'

    with pytest.raises(RunError, match="1 of 14 clips got no reply"):
        run(model, affect, out=tmp_path / "run")
    result = vocaleval.score("vocalaffect", tmp_path / "run")
    assert cli("export", tmp_path / "run", "--out", tmp_path / "out").exit_code == 0
    path = tmp_path / "out/vocalaffect/data/predictions.csv"
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    columns = "audio_id required_emotion model_name provider_model predicted_label mapped_label"
    assert list(rows[0]) == [*columns.split(), "confidence", "correct", "error"]
    assert rows[0]["predicted_label"].startswith("'=HYPERLINK")
    assert [(row["correct"], row["error"]) for row in rows[:2]] == [
        ("true", ""),
        ("false", "TimeoutError"),
    ]
    assert vocaleval.score("vocalaffect", path, affect).metrics == result.metrics

    path.write_text("mine")
    assert cli("export", tmp_path / "run", "--out", tmp_path / "out").exit_code == 2
    assert path.read_text() == "mine"
