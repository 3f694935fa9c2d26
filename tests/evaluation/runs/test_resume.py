import errno
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import soundfile

import vocaleval
from support import cli, python, read_rows, write_rows
from support.releases import listener, ramp, release_rows, write_release
from vocaleval import InputError, RunError

STALLING_MODEL = """
import os, pathlib, time

def answer(request):
    print("chatter")
    with open("calls", "a") as calls:
        calls.write(".")
    if os.environ.get("STALL") and os.path.getsize("calls") == 11:
        pathlib.Path("stalled").touch()
        time.sleep(120)
    return "increase"
"""
COMMAND = "-m vocaleval run vocalgrad --model python:mine:answer --data release --out run --json"


@pytest.fixture
def run(run, flaky):
    """Runs a model that counts its requests. No spot check adds to them."""
    return functools.partial(run, model=flaky, accept_changes=True)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_repeats_only_the_request_in_flight(release, journal, tmp_path, blow):
    (tmp_path / "mine.py").write_text(STALLING_MODEL)
    job = subprocess.Popen(
        [sys.executable, *COMMAND.split()],
        cwd=tmp_path,
        env=os.environ | {"STALL": "1"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "stalled").exists():
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.02)

    twin = python(*COMMAND.split(), cwd=tmp_path)
    job.send_signal(blow)
    said = job.communicate(timeout=30)[1]
    assert twin.returncode == 2
    assert "in use by another running job" in twin.stderr
    if blow == signal.SIGINT:
        assert job.returncode == 1
        assert "Repeat the same command to resume" in said
        assert "Traceback" not in said
    assert len(read_rows(journal)) == 10
    assert vocaleval.score("vocalgrad", journal).details["n_absent"] == 86

    resumed = python(*COMMAND.split(), cwd=tmp_path)
    assert json.loads(resumed.stdout)["vocalgrad"]["metrics"]["n_correct"] == 48
    assert (tmp_path / "calls").stat().st_size == 97 + 10  # The stored replies are checked.
    assert len({row["id"] for row in read_rows(journal)}) == 96

    (tmp_path / "mine.py").write_text(STALLING_MODEL.replace('"increase"', '"decrease!"'))
    assert "your code's source was" in python(*COMMAND.split(), cwd=tmp_path).stderr


@pytest.mark.parametrize("tail", [b'{"id": "x", "response": "\xe2\x80', b"\0" * 64, b""])
def test_a_last_line_cut_short_costs_that_row_alone(run, flaky, journal, tail):
    run(limit=6)
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:5]) + tail)
    assert vocaleval.score("vocalgrad", journal).metrics["n_correct"] == 5
    assert run(limit=8).metrics["n_correct"] == 8
    assert flaky.calls == 6 + 3
    assert len(read_rows(journal)) == 8


def test_a_row_that_lacks_only_its_newline_is_kept(run, flaky, journal):
    run(limit=3)
    journal.write_bytes(journal.read_bytes()[:-1])
    run(limit=4)
    assert flaky.calls == len(read_rows(journal)) == 4


def test_damage_in_the_middle_is_named(run, journal):
    run(limit=3)
    journal.write_bytes(journal.read_bytes().replace(b"\n{", b"\n?", 1))
    with pytest.raises(InputError, match=r"responses\.jsonl, line 2"):
        run(limit=3)


def test_a_full_disk_keeps_every_complete_row(run, flaky, journal, monkeypatch):
    class Filling:
        def __init__(self, file):
            self.file, self.fileno, self.close = file, file.fileno, file.close

        def write(self, data):
            if not (room := 2000 - self.file.tell()):
                raise OSError(errno.ENOSPC, "No space left on device")
            return self.file.write(data[:room])

    def opener(path, mode="r", *args, original=Path.open, **kwargs):
        file = original(path, mode, *args, **kwargs)
        return Filling(file) if path == journal and mode == "ab" else file

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", opener)
        with pytest.raises(RunError, match=r"No space left.*rerun to resume"):
            run()
    assert journal.stat().st_size == 2000
    assert run().metrics["n_correct"] == 96
    assert flaky.calls == 97


def test_raising_the_limit_extends_and_lowering_it_loses_nothing(run, flaky, journal, caplog):
    caplog.set_level("INFO", "vocaleval")
    run(limit=10)
    first = {row["id"] for row in read_rows(journal)}
    assert run(limit=25, batch_size=3).metrics["n_rows"] == flaky.calls == 25
    assert first < {row["id"] for row in read_rows(journal)}
    assert vocaleval.score("vocalgrad", journal).metrics["n_rows"] == 25

    assert run(limit=4).metrics["n_rows"] == 4
    assert "21 replies outside this selection" in caplog.text
    assert vocaleval.score("vocalgrad", journal).metrics["n_rows"] == 4
    assert run().metrics["n_rows"] == flaky.calls == 96


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": listener, "accept_changes": False}, "your code's source"),
        ({"model": "baseline:majority"}, "the model's fingerprint"),
        ({"max_new_tokens": 5}, "max_new_tokens was 128 and is now 5"),
        ({"temperature": 0.5}, "temperature was 0.0 and is now 0.5"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(run, stored, change, named):
    run(limit=4)
    before = stored()
    with pytest.raises(InputError, match=named):
        run(limit=8, **change)
    assert stored() == before


def test_another_prompt_is_refused(run, monkeypatch):
    run(limit=4)
    monkeypatch.setattr(
        "vocaleval.evaluation.benchmarks.vocalgrad.variants.instruction", lambda _: "Up or down?"
    )
    with pytest.raises(InputError, match="the prompt's hash"):
        run(limit=4)


def test_data_may_move_but_not_change(run, flaky, release, journal, tmp_path):
    run(limit=90)
    moved = shutil.move(release, tmp_path / "moved")
    assert vocaleval.score("vocalgrad", journal).metrics["n_rows"] == 90
    assert vocaleval.score("vocalgrad", journal, moved).metrics["n_rows"] == 90
    assert run(data=moved).metrics["n_rows"] == flaky.calls == 96

    other = write_release(tmp_path / "other", release_rows(["echo"]))
    with pytest.raises(InputError, match=r"the data was .*96 items"):
        run(data=other)
    soundfile.write(moved / release_rows()[0]["file_name"], ramp(1.0, rising=False), 8000)
    with pytest.raises(InputError, match=r"the audio of .*linear__low__up\.wav has changed"):
        run(data=moved)


def move_a_segment(data):
    """Start a segment that has no clip of its own earlier, and keep its length."""
    (path,) = data.rglob("*segment*.jsonl")
    rows = read_rows(path)
    rows[1] |= {"overlap_start": 0.25, "overlap_end": 1.35}
    write_rows(path, rows)


def test_changed_segment_times_are_refused(singing, tmp_path):
    options = {"out": tmp_path / "run", **singing}
    vocaleval.run("vocalcoach-segment", "baseline:majority", **options)
    move_a_segment(singing["data"])
    with pytest.raises(InputError, match="the segment of"):
        vocaleval.run("vocalcoach-segment", "baseline:majority", **options)


def test_cut_audio_is_found_whatever_the_order(provider, tmp_path):
    provider.window_seconds = 10
    rows = [{"file": f"{seconds}.wav", "label": "ab"[seconds % 2]} for seconds in (20, 18, 3, 5, 8)]
    for row in rows:
        soundfile.write(tmp_path / row["file"], ramp(int(row["file"][:-4])), 8000)
    task = vocaleval.choice_task(
        "cut", write_rows(tmp_path / "rows.jsonl", rows), prompt="{choices}"
    )
    for limit in range(1, 6):  # Each launch sees one clip, and so learns no rate of its own.
        options = {"out": tmp_path / "run", "base_url": f"{provider.url}/v1", "limit": limit}
        result = vocaleval.run(task, "openai:m", **options)["cut"]
    assert result.details["n_cut_clips"] == 2


def test_a_folder_that_is_not_ours_or_is_newer_is_left_alone(run, release, journal):
    run(limit=2)
    record = journal.with_name("run.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 3}))
    with pytest.raises(InputError, match="Upgrade vocaleval"):
        run(limit=2)
    record.unlink()
    with pytest.raises(InputError, match=r"no run\.json of ours"):
        run(limit=2)
    done = cli(
        "run", "vocalgrad", "--model", "baseline:random", "--data", release, "--out", journal
    )
    assert done.exit_code == 2
    assert len(read_rows(journal)) == 2
