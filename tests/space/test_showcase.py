"""What a visitor sees of the owner's warnings."""

import json
import shutil

from support import ROOT
from vocaleval.evaluation.publishing.showcase import panels_of
from vocaleval.space.voice import Answerer


def test_warnings_are_shown_without_the_owners_files_and_errors(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/v1/experiments/out", tmp_path / "why")
    (path,) = tmp_path.rglob("thresholds.json")
    warnings = [
        "--partial leaves out 3 failed requests. The first error: secret is down.\nAsk secret.",
        "The speakers of 2 recordings, such as secret person, take 2.wav, are unknown.",
        "See /home/secret/run or C:\\secret\\run or http://secret:8000/v1.",
        "volume: accuracy passes 75%, and falls again above 12.5 dB.",
    ]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"warnings": warnings}))
    shown = panels_of([tmp_path / "why"])[0].html
    assert "secret" not in shown
    assert "--partial leaves out 3 failed requests. [hidden]" in shown
    assert "such as [hidden], are unknown." in shown
    assert warnings[-1] in shown


def test_the_voice_tab_names_a_served_model_without_its_folders():
    assert Answerer("openai:/home/someone/secret/ckpt-7").description == "openai:ckpt-7"
