"""One run on several real processes, started by the real launchers."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter

import pytest

import vocaleval
from support import ROOT, cli, read_rows
from support.calls import write_calls
from support.releases import release_rows, row_id, write_release
from vocaleval.evaluation.inference.ranks.shards import balanced_shards

# It logs each request, and then does as the variable FAULT says: RANK:REQUEST:ACTION.
MODEL = """
import os, time, zlib
from support.releases import listener

def answer(request, seen=[]):
    rank = os.environ.get("RANK", "0")
    seen.append(1)
    if os.environ.get("FAULT", "").startswith(f"{rank}:{len(seen)}:"):
        if os.environ["FAULT"].endswith("fail"):
            raise ConnectionError
        os.kill(os.getpid(), 9) if os.environ["FAULT"].endswith("die") else time.sleep(11)
    time.sleep(float(os.environ.get("PAUSE", 0)))
    with open("asked.log", "a") as log:
        log.write(f"{rank} {zlib.crc32(request.audio[0].samples.tobytes())}\\n")
    return listener(request)
"""
TORCHRUN = ("-m", "torch.distributed.run", "--monitor-interval", 0.1)


@pytest.fixture
def launch(tmp_path):
    """Starts a Python process in the test's folder. None outlives the test."""
    (tmp_path / "mine.py").write_text(MODEL)
    processes = []

    def start(*arguments, **env):
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT / "tests")} | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.terminate()
        process.wait(60)


def command(data, *more, model="python:mine:answer"):
    task = ("run", "vocalgrad", "--model", model, "--data", data)
    return ("-m", "vocaleval", *task, "--out", "run", "--json", *more)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_one_node(count):
    address = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    return (*TORCHRUN, *address, "--nproc-per-node", count)


def finished(process):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed, errors


def asked(folder):
    return [line.split() for line in (folder / "asked.log").read_text().splitlines()]


def test_few_items_on_three_ranks_and_one_that_is_slow(launch, tmp_path):
    data = write_release(tmp_path / "seven", release_rows()[:7])
    script = (
        "import json, mine, vocaleval\n"
        "for limit in (2, 7, 7):\n"
        f"    results = vocaleval.run('vocalgrad', mine.answer, data={str(data)!r}, out='run', "
        "limit=limit, accept_changes=True)\n"
        "    results and print(json.dumps(results['vocalgrad'].metrics['n_correct']))\n"
    )
    (tmp_path / "script.py").write_text(script)
    printed, _ = finished(launch(*on_one_node(3), "script.py", FAULT="2:1:sleep"))
    assert printed.split() == ["2", "7", "7"]
    assert sorted(Counter(clip for _, clip in asked(tmp_path)).values()) == [1] * 7
    record = json.loads((tmp_path / "run/vocalgrad/run.json").read_text())
    shares = [sorted(r["requests"] for r in entry["ranks"]) for entry in record["invocations"]]
    assert shares == [[0, 1, 1], [1, 2, 2]]
    assert [entry["num_processes"] for entry in record["invocations"]] == [3, 3]


@pytest.mark.slow
def test_killed_on_three_ranks_it_resumes_on_two(launch, release, tmp_path):
    killed = launch(*on_one_node(3), *command(release), FAULT="1:9:die", PAUSE="0.1")
    _, errors = killed.communicate(timeout=300)
    assert killed.returncode != 0
    assert "Rerun to resume" in errors
    partial = vocaleval.score("vocalgrad", tmp_path / "run", partial=True).metrics["n_correct"]
    assert len(asked(tmp_path)) - 2 <= partial < 96  # The other two had a request in flight.

    before = len(asked(tmp_path))
    printed, errors = finished(launch(*on_one_node(2), *command(release)))
    assert json.loads(printed)["vocalgrad"]["metrics"]["n_correct"] == 96
    assert len(asked(tmp_path)) - before == 96 - partial + min(partial, 20)  # With a spot check.
    assert "96/96" in errors
    folder = tmp_path / "run/vocalgrad"
    assert [r["id"] for r in read_rows(folder / "responses.jsonl")] == list(
        map(row_id, release_rows())
    )
    assert {path.name for path in folder.glob("[!.]*")} == {
        "items.json",
        "responses.jsonl",
        "results.json",
        "run.json",
    }


def test_a_rank_dies_on_another_node_and_one_process_resumes(launch, release, tmp_path):
    port = free_port()
    address = ("--nnodes", 2, "--master-addr", "127.0.0.1", "--master-port", port)
    first, second = (
        launch(*TORCHRUN, *address, "--node-rank", node, *command(release), FAULT="1:5:die")
        for node in (0, 1)
    )
    _, errors = first.communicate(timeout=300)
    assert "Error: Rank 1 has died." in errors
    assert (first.returncode != 0, second.wait(60) != 0) == (True, True)
    assert Counter(rank for rank, _ in asked(tmp_path)) == {"0": 48, "1": 4}

    printed, _ = finished(launch(*command(release)))
    assert json.loads(printed)["vocalgrad"]["metrics"]["n_correct"] == 96
    assert len(asked(tmp_path)) == 96 + 20  # With the spot check.


def test_a_failure_on_one_rank_leaves_no_score_and_the_run_resumes(launch, tmp_path):
    data = write_release(tmp_path / "eight", release_rows()[:8])

    def on_two_ranks(**env):
        env |= {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        ranks = [launch(*command(data), RANK=str(rank), **env) for rank in (0, 1)]
        (printed, errors), _ = (process.communicate(timeout=300) for process in ranks)
        return ranks[0].returncode, printed, errors

    status, printed, errors = on_two_ranks(FAULT="1:2:fail")
    assert (status, printed) == (1, "")
    assert "1 of 8 clips got no reply" in errors
    status, printed, errors = on_two_ranks()
    assert status == 0, errors
    assert json.loads(printed)["vocalgrad"]["metrics"]["n_correct"] == 8
    assert len(asked(tmp_path)) == 8 + 7  # Rank 0 checks the stored replies.


def test_two_nodes_of_accelerate_each_fetch_only_their_own_audio(launch, hub, qwen, tmp_path):
    hub.serve("some/set", write_release(tmp_path / "set", release_rows()[:10]))
    for part in qwen:
        part.save_pretrained(tmp_path / "model")
    accelerate = ("-m", "accelerate.commands.launch", "--multi_gpu", "--num_machines", 2)
    address = ("--main_process_ip", "127.0.0.1", "--main_process_port", free_port())
    job = command("some/set", "--max-new-tokens", 4, model="model")
    nodes = [
        launch(
            *(*accelerate, "--num_processes", 2, *address, "--machine_rank", node, *job),
            **hub.environment(tmp_path / f"node{node}"),
        )
        for node in (0, 1)
    ]
    (printed, _), (silent, quiet) = map(finished, nodes)
    assert (json.loads(printed)["vocalgrad"]["metrics"]["n_rows"], silent) == (10, "")
    assert "clip/s" not in quiet
    fetched = [{p.name for p in (tmp_path / f"node{n}").rglob("*.wav")} for n in (0, 1)]
    assert [len(names) for names in (*fetched, fetched[0] | fetched[1])] == [5, 5, 10]

    model, processor = qwen
    options = {"data": tmp_path / "set", "out": tmp_path / "alone", "max_new_tokens": 4}
    vocaleval.run("vocalgrad", model, processor=processor, **options)
    shared, alone = (
        read_rows(tmp_path / f"{n}/vocalgrad/responses.jsonl") for n in ("run", "alone")
    )
    assert [row["response"] for row in shared] == [row["response"] for row in alone]


def test_ranks_that_would_ask_differently_are_refused(launch, release, tmp_path):
    env = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    ranks = [
        launch(*command(release, "--max-new-tokens", 3 + rank), RANK=str(rank), **env)
        for rank in (0, 1)
    ]
    for process in ranks:
        _, errors = process.communicate(timeout=300)
        assert "max_new_tokens was 3 and is now 4" in errors
        assert "Traceback" not in errors
    assert [process.returncode for process in ranks] == [1, 2]
    assert not (tmp_path / "asked.log").exists()


@pytest.mark.parametrize(("more", "message"), [((), "Pass --out DIR"), (("--out",), "torchrun")])
def test_what_a_shared_run_needs(release, tmp_path, monkeypatch, more, message):
    monkeypatch.setenv("WORLD_SIZE", "2")
    options = ("--model", "baseline:random", "--data", release, *more, *[tmp_path] * len(more))
    done = cli("run", "vocalgrad", *options)
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_shares_are_balanced_by_duration():
    seconds = [1, 30, 2, 3, 29, 25, 4, 0, 0]
    shares = balanced_shards(seconds, 3)
    assert sorted(at for share in shares for at in share) == list(range(9))
    assert sorted(sum(seconds[at] for at in share) for share in shares) == [31, 31, 32]
    assert [len(share) for share in balanced_shards([0] * 7, 3)] == [3, 2, 2]


def test_a_task_file_on_two_ranks(launch, tmp_path):
    task = write_calls(tmp_path / "project")
    job = ("run", task, "--model", "python:support.calls:misses_degree", "--out", "run", "--json")
    process = launch(*TORCHRUN, "--standalone", "--nproc-per-node", 2, "-m", "vocaleval", *job)
    printed, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    assert json.loads(printed)["complaints"]["metrics"]["n_correct"] == 24
    (invocation,) = json.loads((tmp_path / "run/complaints/run.json").read_text())["invocations"]
    assert [rank["requests"] for rank in invocation["ranks"]] == [16, 16]
