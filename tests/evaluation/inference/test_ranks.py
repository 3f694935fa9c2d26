"""Work that real processes share. Each launcher is started once, and plays many scenarios."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import vocaleval
from support import ROOT, cli, ranks_job, read_rows, tiny_models
from support.calls import MOODS, call_rows, write_calls
from support.hub import StandInHub
from support.other_releases import write_tone
from support.releases import release_rows, row_id, write_release

ON_ONE_NODE = (
    *("extended", "failed_request", "resumed", "stopped", "different_commands"),
    *("different_items", "unshared_folder", "task_file", "slow", "killed"),
)
ON_TWO_NODES = ("resumed_after_kill", "checkpoint", "probe", "lost_node")


def launch(top, *jobs):
    """Run each job's arguments and variables at once, and return their exit statuses."""
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=top,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])}
            | env,
        )
        for arguments, env in jobs
    ]
    try:
        return [process.wait(600) for process in processes]
    finally:
        for process in processes:
            process.terminate()
            process.wait(60)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def torchrun(tmp_path_factory):
    """The folder in which three ranks have played, until one of them was killed."""
    top = tmp_path_factory.mktemp("ranks")
    (top / "job.py").write_text("from support.ranks_job import main\nmain()\n")
    write_release(top / "whole")
    write_release(top / "eight", release_rows()[:8])
    write_calls(top / "calls")
    write_tone(top / "calls/calls/audio/0_0.wav", MOODS["calm"], 40)
    launcher = ("-m", "torch.distributed.run", "--nproc-per-node", 3)
    address = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    assert launch(top, ((*launcher, *address, "job.py", *ON_ONE_NODE), {})) == [1]
    return top


@pytest.fixture(scope="module")
def accelerate(torchrun):
    """The same folder, once two launchers have played in it as two machines."""
    top, hub = torchrun, StandInHub()
    hub.serve("some/set", top / "eight")
    write_calls(top / "few", call_rows(callers=2))
    for take in (2, 3):  # Each rank gets one of these.
        (top / f"few/calls/audio/0_{take}.wav").write_bytes(b"not audio")
    for part in tiny_models.build("qwen2_audio", top):
        part.save_pretrained(top / "model")
    launcher = ("-m", "accelerate.commands.launch", "--multi_gpu", "--num_machines", 2)
    address = ("--main_process_ip", "127.0.0.1", "--main_process_port", free_port())
    nodes = [
        (
            (
                *launcher,
                *address,
                "--num_processes=2",
                f"--machine_rank={n}",
                "job.py",
                *ON_TWO_NODES,
            ),
            hub.environment(top / f"node{n}"),
        )
        for n in (0, 1)
    ]
    try:
        assert launch(top, *nodes) == [1, 1]
    finally:
        hub.close()
    return top


def outcomes(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("rank*.json"))]


def asked(folder):
    return [line.split() for line in (folder / "asked.log").read_text().splitlines()]


def invocations(folder, task="vocalgrad"):
    return json.loads((folder / "out" / task / "run.json").read_text())["invocations"]


def shard_sizes(invocation):
    return sorted(rank["requests"] for rank in invocation["ranks"])


def test_only_rank_0_gets_results(torchrun):
    assert outcomes(torchrun / "extended") == [[[2], [7], [7]], [[], [], []], [[], [], []]]


def test_an_extended_run_asks_each_clip_once(torchrun):
    assert list(Counter(clip for _, clip in asked(torchrun / "extended")).values()) == [1] * 7


def test_what_is_left_is_shared_even_if_a_rank_gets_nothing(torchrun):
    assert list(map(shard_sizes, invocations(torchrun / "extended"))) == [[0, 1, 1], [1, 2, 2]]


def test_a_run_resumes_after_a_failed_request(torchrun):
    assert outcomes(torchrun / "resumed") == [[8], [], []]
    assert len(asked(torchrun / "failed_request")) == 8 + 7  # Rank 0 checks the stored replies.


@pytest.mark.parametrize(
    ("scenario", "kind", "message"),
    [
        ("failed_request", "failed", "1 of 8 clips got no reply"),
        ("stopped", "failed", "No more."),
        ("different_commands", "refused", "max_new_tokens was 3 and is now 4"),
        ("different_items", "refused", "Rank 2 differs from rank 0: it has other vocalgrad items"),
        ("unshared_folder", "refused", "does not see what rank 0 wrote"),
    ],
)
def test_every_rank_raises_the_error_of_one(torchrun, scenario, kind, message):
    errors = outcomes(torchrun / scenario)
    assert [error.partition(":")[0] for error in errors] == [kind] * 3
    for error in errors:
        assert message in error


def test_ranks_that_differ_ask_nothing(torchrun):
    assert not list(torchrun.glob("different_*/asked.log"))


def test_the_command_prints_once(torchrun):
    first, *others = outcomes(torchrun / "task_file")
    assert json.loads(first["stdout"])["complaints"]["metrics"]["n_correct"] == 24
    assert others == [{"status": 0, "stdout": "", "stderr": ""}] * 2


def test_shards_are_balanced_by_duration(torchrun):
    """One clip is longer than the other 31 together."""
    (invocation,) = invocations(torchrun / "task_file", "complaints")
    assert shard_sizes(invocation) == [1, 15, 16]


def test_a_slow_rank_times_nobody_out(torchrun):
    assert outcomes(torchrun / "slow") == [[8], [], []]


def test_killed_on_three_ranks_it_resumes_on_two(accelerate):
    assert outcomes(accelerate / "resumed_after_kill") == [[96], []]
    assert [entry["num_processes"] for entry in invocations(accelerate / "killed")] == [3, 2]
    # The spot check asks for 20 again, and two ranks may have had a request in flight.
    assert len(asked(accelerate / "killed")) <= 96 + 20 + 2


def test_the_ranks_leave_one_journal_in_the_datas_order(accelerate):
    (journal,) = (accelerate / "killed/out/vocalgrad").glob("*.jsonl")
    assert [row["id"] for row in read_rows(journal)] == list(map(row_id, release_rows()))


def test_a_checkpoint_gives_the_replies_of_one_process(accelerate, tmp_path):
    options = {"data": accelerate / "eight", "out": tmp_path, "max_new_tokens": 4}
    vocaleval.run("vocalgrad", accelerate / "model", **options)
    shared, alone = (
        [row["response"] for row in read_rows(out / "vocalgrad/responses.jsonl")]
        for out in (accelerate / "checkpoint/out", tmp_path)
    )
    assert shared == alone


def stored_features(folder):
    """Return the last layer's features by key, for each file that holds any."""
    shards = []
    for path in folder.glob("out/complaints@probe/features/test/*.npz"):
        with np.load(path) as arrays:
            values = arrays["values.decoder_audio-2"] * arrays["scales.decoder_audio-2"]
            shards.append(dict(zip(arrays["keys"], values, strict=True)))
    return shards


def test_a_probe_gives_the_result_of_one_process(accelerate, monkeypatch):
    (accelerate / "alone").mkdir()
    monkeypatch.chdir(accelerate / "alone")
    expected = json.loads(ranks_job.probe()["stdout"])
    first, second = outcomes(accelerate / "probe")
    assert json.loads(first["stdout"]) == expected
    assert (second["status"], second["stdout"]) == (0, "")

    (alone,), shared = map(stored_features, (accelerate / "alone", accelerate / "probe"))
    assert list(map(len, shared)) == [3, 3]
    for key, values in (shared[0] | shared[1]).items():
        np.testing.assert_allclose(values, alone[key], rtol=2e-3, atol=1e-5)  # A step of float16.


def test_each_node_fetches_only_its_own_audio(accelerate):
    first, second = ({p.name for p in (accelerate / f"node{n}").rglob("*.wav")} for n in (0, 1))
    assert [len(first), len(second), len(first | second)] == [4, 4, 8]


def test_a_rank_dies_on_another_node_and_one_process_resumes(accelerate, monkeypatch):
    folder = accelerate / "lost_node"
    (error,) = outcomes(folder)
    assert error.startswith("failed: Another rank has died.")
    assert Counter(rank for rank, _ in asked(folder)) == {"0": 48, "1": 4}
    assert vocaleval.score("vocalgrad", folder / "out", partial=True).metrics["n_correct"] == 52

    monkeypatch.chdir(folder)
    assert ranks_job.run("../whole") == [96]
    assert len(asked(folder)) == 96 + 20  # With the spot check.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "Pass --out DIR"),
        (("--out=run",), "Start the run with torchrun"),
        (("--out=run", "--device-map=auto"), "would all take the same devices"),
        (("--out=run", "--device-map=cuda:0"), "would all take the same devices"),
    ],
)
def test_what_a_shared_run_needs(options, message, tmp_path, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    done = cli("run", "vocalgrad", "--model=lab/model", *options)
    assert done.exit_code == 2
    assert message in done.stderr


def test_one_process_on_each_machine_may_spread_its_model(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    done = cli("run", "vocalgrad", "--model=lab/model", "--device-map=auto", "--out", tmp_path)
    assert "no launcher seems to have set it" in done.stderr


def test_local_rank_alone_starts_no_process_group(release, tmp_path, monkeypatch):
    from torch import distributed

    monkeypatch.setenv("LOCAL_RANK", "1")
    results = vocaleval.run(
        "vocalgrad",
        lambda _: "decrease" if distributed.is_initialized() else "increase",
        data=release,
        out=tmp_path / "run",
        limit=4,
    )
    assert set(results["vocalgrad"].to_pandas().response) == {"increase"}
