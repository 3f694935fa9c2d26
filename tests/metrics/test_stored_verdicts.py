import evaluate
import pytest

from support.coaching import harsh_judge, judge, template
from vocaleval import InputError

FEEDBACK = {"predictions": [template(None)], "references": [["Airy tone. It is weak."]]}


def test_the_last_judge_to_finish_is_read(tmp_path):
    metric = evaluate.load("vocalcoach_claims", flat=True)
    for asked, hit_rate in ((judge, 1), (harsh_judge, 0)):
        metric.compute(**FEEDBACK, judge=asked, verdicts=tmp_path)
        assert metric.compute(**FEEDBACK, verdicts=tmp_path)["dx_hit"] == hit_rate


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("judge.json", '"format_version": 2', '"format_version": 99', "format version 99"),
        ("judge.json", "{", "[", "cannot be read"),
        ("judge.json", '"started"', '"begun"', "does not describe a judge"),
        ("verdicts.jsonl", "COARSE_HIT", "HIT", r"line 1: .*invalid_label"),
        ("verdicts.jsonl", '"reply"', '"other"', "a field is missing"),
        ("verdicts.jsonl", "}", "", "not JSON"),
    ],
)
def test_damaged_verdicts_are_refused(tmp_path, name, old, new, message):
    metric = evaluate.load("vocalcoach_claims")
    metric.compute(**FEEDBACK, judge=judge, verdicts=tmp_path)
    (path,) = tmp_path.glob(f"judges/*/{name}")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        metric.compute(**FEEDBACK, verdicts=tmp_path)
