import csv
import json
import pickle

import numpy as np
import pytest
import soundfile
import torch
from scipy import stats
from sklearn import metrics as sklearn
from sklearn.preprocessing import MultiLabelBinarizer

import vocaleval
from support import cli
from vocaleval import InputError
from vocaleval.evaluation.models.transformers.choices import _without_longer
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.evaluation.tasks.task_files import task_file_text

QUESTIONS = [
    ("What rings?", ["Phone", "Bell", "Alarm"], "Bell"),
    ("Which animal?", ["Goat", "Crow, far off", "Frog", "Owl"], "Owl"),
    ("Where?", ["Station", "Beach"], "Station"),
    ("Which note?", ["C", "A", "B"], "A"),
    ("Who?", ["A child", "A crowd", "A child", "A choir"], "A child"),
]


@pytest.fixture
def table(tmp_path):
    """Write rows with a clip each. A clip's length tells a scripted listener its row."""

    def write(rows, name="rows.csv"):
        rows = [{"id": f"r{at}", "file": f"{at}.wav", **row} for at, row in enumerate(rows)]
        for at in range(len(rows)):
            noise = np.random.default_rng(at).normal(0, 0.1, 16_000 + at)
            soundfile.write(tmp_path / f"{at}.wav", noise, 16_000)
        with (tmp_path / name).open("w", newline="") as file:
            if name.endswith(".json"):
                json.dump(rows, file)
            else:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
        return str(tmp_path / name)

    return write


def row_of(request):
    return len(request.audio[0].samples) - 16_000


def saying(replies):
    return lambda request: replies[row_of(request)]


def result_of(task, model, **options):
    return vocaleval.run(task, model, **options)[task.name]


def quiz(table, name="rows.json", write=list, answer=lambda options, text: text, **keys):
    rows = [{"question": q, "choices": write(o), "label": answer(o, a)} for q, o, a in QUESTIONS]
    keys = {"prompt": "{question}\n{choices}", **keys}
    return vocaleval.choice_task("quiz", table(rows, name), **keys)


def knows_the_text(request):
    """Answer with the letter that the prompt gives the right option."""
    question, *lines = request.text.splitlines()
    right = next(text for asked, _, text in QUESTIONS if asked == question)
    return next(line[0] for line in lines if line[3:] == right)


def test_each_row_offers_its_own_options(table):
    rows = vocaleval.load_dataset(quiz(table))
    assert rows[0]["prompt"] == "What rings?\nA. Phone\nB. Bell\nC. Alarm"
    assert rows[2]["prompt"] == "Where?\nA. Station\nB. Beach"


def test_options_are_added_to_a_prompt_that_lacks_them(table):
    rows = vocaleval.load_dataset(quiz(table, prompt="{question}"))
    assert rows[2]["prompt"] == "Where?\nA. Station\nB. Beach"


def test_a_reply_gives_the_letter_or_the_text(table):
    result = result_of(quiz(table), saying(["(B)", "An owl.", "C", "B. A", "C"]))
    assert list(result.to_pandas().sort_values("id")["correct"]) == [True, True, False, True, True]
    assert result.metrics["n_unparsed"] == 1
    assert result.details["chance"] == pytest.approx((1 / 3 + 1 / 4 + 1 / 2 + 1 / 3 + 2 / 4) / 5)
    assert result.details["majority_baseline"] == {"accuracy": 2 / 5}


@pytest.mark.parametrize(
    ("name", "write", "keys"),
    [
        ("rows.csv", json.dumps, {}),
        ("rows.csv", repr, {}),
        ("rows.csv", lambda options: json.dumps(dict(zip("ABCD", options, strict=False))), {}),
        ("rows.json", lambda options: dict(zip("abcd", options, strict=False)), {}),
        ("rows.csv", lambda options: str(np.array(options)), {}),
        ("rows.csv", " | ".join, {"options": "choices"}),
        ("rows.json", lambda own: [f"({a}) {o}" for a, o in zip("ABCD", own, strict=False)], {}),
    ],
)
def test_options_as_tables_hold_them(table, name, write, keys):
    rows = vocaleval.load_dataset(quiz(table, name, write, **keys))
    assert list(rows["options"]) == [options for _, options, _ in QUESTIONS]


@pytest.mark.parametrize(
    "answer",
    [
        lambda options, text: "ABCD"[options.index(text)],
        lambda options, text: options.index(text),
        lambda options, text: options.index(text) + 1,
        lambda options, text: f"{text.upper()}.",
    ],
)
def test_the_label_is_a_text_a_letter_or_a_position(table, answer):
    rows = vocaleval.load_dataset(quiz(table, answer=answer))
    assert list(rows["label"]) == [text for *_, text in QUESTIONS]


def test_options_in_several_columns(table):
    rows = [
        dict(zip(("choice_a", "choice_b", "choice_c"), own, strict=True)) | {"label": own[1]}
        for own in (("Rain", "None", "Wind"), ("Up", "Down", ""))
    ]
    with pytest.raises(InputError, match=r"`options: \[choice_a, choice_b, choice_c\]`"):
        vocaleval.choice_task("t", table(rows), prompt="{choices}")
    columns = ["Choice_A", "choice_b", "choice_c"]
    task = vocaleval.choice_task("t", table(rows), prompt="{choices}", options=columns)
    assert list(vocaleval.load_dataset(task)["prompt"]) == [
        "A. Rain\nB. None\nC. Wind",
        "A. Up\nB. Down",
    ]


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["Up", "Left"], r"2.*'Left', which is none of the row's options"), ([1, 1], "0 or from 1")],
)
def test_a_label_that_is_no_option(table, labels, message):
    rows = [{"choices": ["Up", "Down"], "label": label} for label in labels]
    with pytest.raises(InputError, match=message):
        vocaleval.choice_task("t", table(rows, "rows.json"), prompt="?")


@pytest.mark.parametrize("labels", ["AB", ("Up", "Wind")])
@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda own: dict(zip("AB", own, strict=True)), "a, b"),
        (lambda own: {"picks": own}, "picks"),
    ],
)
def test_options_that_the_model_would_never_see_are_refused(table, labels, write, named):
    offers = (["Up", "Down"], ["Rain", "Wind"])
    rows = [write(own) | {"label": label} for own, label in zip(offers, labels, strict=True)]
    with pytest.raises(InputError, match=rf"`options: \[{named}\]`"):
        vocaleval.choice_task("t", table(rows), prompt="Which of {choices}?")


def test_a_prompt_may_show_options_itself(table):
    rows = [{"A": "Up", "B": "Down", "label": label} for label in "ABB"]
    task = vocaleval.choice_task("t", table(rows), prompt="A: {a}, or B: {b}?")
    assert vocaleval.load_dataset(task)[0]["prompt"] == "A: Up, or B: Down?"


def test_a_task_file_takes_back_its_rows_with_options(table, tmp_path):
    quiz(table)
    (file := tmp_path / "quiz.yaml").write_text("name: quiz\ndata: rows.json\nprompt: '{question}'")
    results = vocaleval.run(file, knows_the_text, data=vocaleval.load_dataset(file))
    assert results["quiz"].metrics["accuracy"] == 1


def test_a_row_without_its_system(table):
    data = table([{"label": 2, "system": "a"}, {"label": 3, "system": ""}])
    with pytest.raises(InputError, match="line 3: system is empty"):
        vocaleval.rating_task("t", data, scale=(1, 5), prompt="?")
    task = vocaleval.rating_task("t", data, scale=(1, 5), prompt="?", system="none")
    assert "system_mae" not in result_of(task, "baseline:majority").metrics


def test_a_list_that_only_repeats_the_labels_is_no_column_of_options(table):
    rows = [{"choices": ["up", "down"], "label": label} for label in ("up", "down")]
    task = vocaleval.choice_task("t", table(rows, "rows.json"), prompt="{choices}")
    assert vocaleval.load_dataset(task)[0]["prompt"] == "down, up"


def test_the_audit_reorders_options_and_its_run_reopens(table, tmp_path):
    found = vocaleval.audit(quiz(table), knows_the_text, out=tmp_path / "audit")
    assert found.conditions["other_order"]["value"] == 1
    stored = vocaleval.score("quiz", tmp_path / "audit/quiz@audit/other_order")
    assert stored.metrics["accuracy"] == 1
    assert vocaleval.audit(quiz(table), lambda request: "A").first_option_share == 1


def test_lettered_choices(table):
    data = table([{"label": label} for label in ("joy", "anger", "joy")])
    task = vocaleval.choice_task("t", data, prompt="Options:\n{lettered_choices}")
    assert vocaleval.load_dataset(task)[0]["prompt"] == "Options:\nA. anger\nB. joy"
    metrics = result_of(task, saying(["B", "Angry.", "A"])).metrics
    assert metrics["confusion_matrix"]["counts"] == [[1, 0], [1, 1]]
    with pytest.raises(InputError, match=r"needs \{prompt\}"):
        vocaleval.run(task, "baseline:random", prompt_template="Pick one.")


def test_a_rating(table):
    labels, answers = [1.5, 2, 4.25, 5, 3, 3.5], [2, 1, 4, 4, 3.5, 3]
    rows = [
        {"mos": str(label).replace(".", ","), "System": "abc"[at // 2]}
        for at, label in enumerate(labels)
    ]
    task = vocaleval.rating_task("t", table(rows), label="mos", scale=(1, 5), prompt="1 to 5?")
    result = result_of(task, saying(["2", "1/5", "4 out of 5", "Rating: 4", "3.5", "three"]))
    assert result.metrics["mae"] == pytest.approx(sklearn.mean_absolute_error(labels, answers))
    assert result.metrics["spearman"] == pytest.approx(stats.spearmanr(labels, answers)[0])
    means = [np.reshape(values, (3, 2)).mean(axis=1) for values in (labels, answers)]
    assert result.metrics["system_pearson"] == pytest.approx(stats.pearsonr(*means)[0])
    least = min(sklearn.mean_absolute_error(labels, [guess] * 6) for guess in labels)
    assert result.details["majority_baseline"]["mae"] == pytest.approx(least)
    assert result_of(task, "baseline:majority").metrics["mae"] == pytest.approx(least)


def test_a_rating_that_is_off_by_one_beats_a_reversed_one(table):
    data = table([{"label": 1 + at % 5} for at in range(10)])
    task = vocaleval.rating_task("t", data, scale=[1, 5], prompt="One of {choices}.")
    near = result_of(task, saying(["2", "3", "4", "5", "4"] * 2))
    reverse = result_of(task, saying(["5", "4", "3", "2", "1"] * 2))
    assert (near.metrics["mae"], reverse.metrics["mae"]) == pytest.approx((1, 2.4))


@pytest.mark.parametrize("label", ["6", "good", "nan"])
def test_a_rating_off_the_scale(table, label):
    data = table([{"label": 2}, {"label": label}])
    with pytest.raises(InputError, match=r"rows\.csv, line 3: label is .* from 1 to 5"):
        vocaleval.rating_task("t", data, scale=(1, 5), prompt="?")


TAGS = [["dog", "rain"], [], ["rain"], ["dog", "siren", "rain"]]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.json", list),
        ("rows.json", ", ".join),
        ("rows.csv", repr),
        ("rows.csv", lambda tags: repr(set(tags))),
        ("rows.csv", lambda tags: ";".join(tags) or "-"),
        ("rows.csv", lambda tags: "|".join(tags).title() or "none"),
    ],
)
def test_several_labels(table, name, write):
    data = table([{"label": write(tags)} for tags in TAGS], name)
    task = vocaleval.multilabel_task("t", data, prompt="Which of {choices}?")
    replies = ["A dog, and rain.", "None.", '["rain", "siren"]', "Rain, but no dog."]
    encode = MultiLabelBinarizer().fit(TAGS).transform
    pair = encode(TAGS), encode([["dog", "rain"], [], ["rain", "siren"], ["rain"]])
    metrics = result_of(task, saying(replies)).metrics
    assert metrics["micro_f1"] == pytest.approx(sklearn.f1_score(*pair, average="micro"))
    assert metrics["macro_f1"] == pytest.approx(sklearn.f1_score(*pair, average="macro"))
    assert metrics["exact_match"] == 0.5


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("dog, rain", "one label or several"),
        ("dog + rain", "one label or several"),
        ("#N/A", "label is empty"),
    ],
)
def test_doubtful_cells_of_several_labels(table, cell, message):
    data = table([{"label": label} for label in ("dog; siren", cell)])
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        vocaleval.multilabel_task("t", data, prompt="?")


@pytest.mark.parametrize("aliases", [{"exc": "happy", "Hap": "happy"}, {"happy": ["exc", "hap"]}])
def test_aliases_merge_labels(table, aliases):
    data = table([{"label": label} for label in ("hap", "EXC", "sad", "sad", "sad")])
    task = vocaleval.choice_task("t", data, prompt="{choices}", aliases=aliases, metric="UAR")
    result = result_of(task, saying(["exc", "sad", "sad", "sad", "sad"]))
    assert result.metrics["confusion_matrix"]["labels"] == ["happy", "sad"]
    assert result.metrics["uar"] == 0.75
    assert "|metric:uar|" in result.signature


@pytest.mark.parametrize(("name", "tie"), [("rows.csv", "A:N"), ("rows.json", ["A", "N"])])
def test_a_row_accepts_several_labels(table, name, tie):
    data = table([{"label": label} for label in (tie, tie, tie, "S")], name)
    with pytest.raises(InputError, match="multilabel"):
        vocaleval.choice_task(
            "t", table([{"label": x} for x in (tie, "A")], f"2{name}"), prompt="?"
        )
    aliases = {"A": "angry", "N": "neutral", "S": "sad"}
    task = vocaleval.choice_task(
        "t", data, prompt="?", choices=list(aliases.values()), aliases=aliases
    )
    result = result_of(task, saying(["angry", "neutral", "sad", "sad"]))
    assert result.metrics["accuracy"] == 0.75
    assert result.details["chance"] == pytest.approx((3 * 2 / 3 + 1 / 3) / 4)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["1", "2", "5"], "rating"),
        (["2.5", "3,75", "4"], "rating"),
        (["dog; rain", "siren"], "multilabel"),
        (["dog, rain", "rain"], "multilabel"),
    ],
)
def test_labels_of_another_type_are_refused_unless_listed(table, labels, kind):
    data = table([{"label": label} for label in labels])
    with pytest.raises(InputError, match=f"`type: {kind}`"):
        vocaleval.choice_task("t", data, prompt="?")
    task = vocaleval.choice_task("t", data, prompt="?", choices=labels)
    assert list(vocaleval.load_dataset(task)["label"]) == labels


@pytest.mark.parametrize("labels", [["0", "1"], ["yes, clearly", "yes, a bit"], ["[noise]", "[x]"]])
def test_labels_that_only_resemble_another_type(table, labels):
    task = vocaleval.choice_task("t", table([{"label": label} for label in labels]), prompt="?")
    assert list(vocaleval.load_dataset(task)["label"]) == labels


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("scale: [1, 5]", "line 4: scale needs `type: rating`"),
        ("type: rating", "line 4: A rating needs its scale"),
        ("type: rating\nscale: [5, 1]", "line 5: scale is .* as in"),
        ("type: regression", "choice, rating or multilabel"),
        ("metric: mae", "Unknown metric 'mae'"),
        ("aliases: {a: b, b: c}", "'b' is both a label and an alias"),
        ("choices: [a, b]\naliases: {x: c}", "'c' has an alias, but is not among the choices"),
    ],
)
def test_keys_that_do_not_fit(table, tmp_path, lines, message):
    table([{"label": "a"}, {"label": "b"}])
    (tmp_path / "t.yaml").write_text(f"name: t\ndata: rows.csv\nprompt: Which?\n{lines}\n")
    with pytest.raises(InputError, match=message):
        vocaleval.run(tmp_path / "t.yaml", "baseline:random")


def every_type(table):
    labels = {
        "rated": [1, 2.5, 4, 5, 3],
        "tagged": ["a1;b1", "b1", "", "a1", "a1"],
        "tied": ["up/down", "up", "down", "up", "up"],
    }
    data = {n: table([{"label": x} for x in own], f"{n}.csv") for n, own in labels.items()}
    return [
        quiz(table),
        vocaleval.rating_task("rated", data["rated"], scale=(1, 5), prompt="{choices}"),
        vocaleval.multilabel_task("tagged", data["tagged"], prompt="{choices}"),
        vocaleval.choice_task("tied", data["tied"], prompt="{choices}", choices=["up", "down"]),
    ]


def test_every_type_reopens_and_scores_its_own_export_and_rows(table, tmp_path):
    for task in every_type(table):
        result = result_of(task, "baseline:random", out=tmp_path / "run")
        assert result.metrics["n_unparsed"] == 0
        assert (
            result_of(pickle.loads(pickle.dumps(task)), "baseline:random").metrics == result.metrics
        )
        assert vocaleval.score(task.name, tmp_path / "run").metrics == result.metrics
        cli("export", tmp_path / "run" / task.name, "--out", tmp_path / task.name)
        (file,) = (tmp_path / task.name).rglob("predictions.csv")
        assert vocaleval.score(task, file).metrics == result.metrics
        again = result_of(task, "baseline:random", data=vocaleval.load_dataset(task))
        assert again.metrics == result.metrics


def test_every_type_is_described_and_checked(table, tmp_path):
    files = {}
    for task in every_type(table):
        files[task.name] = tmp_path / f"{task.name}.yaml"
        files[task.name].write_text(task_file_text(Definition.from_stored(task.info.definition)))
        assert cli("data", "check", files[task.name]).exit_code == 0
    described = {n: json.loads(cli("data", "stats", f, "--json").stdout) for n, f in files.items()}
    assert described["rated"]["rating"] == {"least": 1, "median": 3, "mean": 3.1, "most": 5}
    assert described["tagged"]["by_label"] == {"a1": 3, "b1": 2}
    assert described["tied"]["by_label"] == {"up": 4, "down": 2}


def test_choice_scoring_of_each_type(table, qwen):
    options, rated, tagged, _ = every_type(table)
    model, processor = qwen
    settings = {"processor": processor, "answer": "choices"}
    result = result_of(options, model, **settings)
    rows = result.to_pandas().sort_values("id")
    assert [len(scores) for scores in rows["choice_scores"]] == [len(q[1]) for q in QUESTIONS]
    assert "auc" not in result.metrics
    assert 0.25 <= result.metrics["mean_confidence"] <= 1
    assert result_of(rated, model, **settings).metrics["n_unparsed"] == 0
    with pytest.raises(InputError, match="does not apply"):
        vocaleval.run(tagged, model, **settings)


def test_an_answer_does_not_get_the_probability_of_a_longer_one():
    starts = torch.tensor([[0.6, 0.3, 0.5, 0.1]]).log()
    own = _without_longer(starts, [[1], [2], [1, 0], [1, 0, 0]])
    assert own.exp()[0].tolist() == pytest.approx([0.1, 0.3, 0.4, 0.1])


def test_the_signature_covers_each_rows_question(table):
    def signature(question):
        rows = [{"q": q, "label": label} for q, label in ((question, "up"), ("Why?", "down"))]
        task = vocaleval.choice_task("t", table(rows), prompt="{q}")
        return result_of(task, "baseline:majority").signature

    assert signature("Which?") == signature("Which?")
    assert signature("Which?") != signature("How?")
