"""``make gpu-check`` in miniature, which on a CPU runs the same script."""

import json

import pytest

from support import ROOT, python


def passed_checks(tmp_path, *options):
    script, out = ROOT / "perf/gpu_check.py", tmp_path / "report.json"
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    done = python(script, "--miniature", "--out", out, *options, env=env)
    assert out.exists(), done.stderr[-3000:]
    checks = json.loads(out.read_text())["checks"]
    assert {name: check for name, check in checks.items() if not check["passed"]} == {}
    assert done.returncode == 0
    return checks


def test_the_quick_checks_pass_without_downloading(tmp_path):
    checks = passed_checks(tmp_path, "--only", "choices", "--only", "sampling")
    assert checks.keys() == {"choices", "sampling"}


@pytest.mark.slow
def test_every_gpu_check_passes_without_downloading(tmp_path):
    checks = passed_checks(tmp_path)
    assert checks.keys() == {
        *("families", "two_ranks", "speed", "busy"),
        *("choices", "sampling", "out_of_memory"),
    }
    assert [rank["requests"] for rank in checks["two_ranks"]["ranks"]] == [4, 4]
