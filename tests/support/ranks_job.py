"""The program that a launcher starts on each rank. It plays the scenarios that it is named.

A scenario's value or error goes to ``SCENARIO/rankN.json``, and ``SCENARIO/out`` is its folder.
"""

import json
import os
import signal
import sys
import time
import zlib
from datetime import timedelta
from pathlib import Path

import vocaleval
from support import cli
from support.releases import listener

RANK = int(os.environ.get("RANK", "0"))
PROBE_OPTIONS = ("--model=../model", "--answer=choices", "--segments=1", "--batch-size=4")
#: What this rank does before its next requests, one action a request.
faults = []


def answer(request):
    """A perfect listener, which logs each request that it answers."""
    if faults and (fault := faults.pop(0)):
        fault()
    with open("asked.log", "a") as log:
        log.write(f"{RANK} {zlib.crc32(request.audio[0].samples.tobytes())}\n")
    return listener(request)


def on_rank(rank, fault, after=0):
    faults[:] = [None] * after + [fault] if rank == RANK else []


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def run(data="../eight", **options):
    results = vocaleval.run("vocalgrad", answer, data=data, out="out", **options)
    return [result.metrics["n_correct"] for result in results.values()]


def command(*arguments):
    done = cli(*arguments, "--out", "out", "--json")
    return {"status": done.exit_code, "stdout": done.stdout, "stderr": done.stderr}


def extended():
    return [run(limit=limit, accept_changes=True) for limit in (2, 7, 7)]


def failed_request():
    on_rank(1, lambda: 1 / 0)
    return run()


def resumed():
    os.chdir("../failed_request")
    return run()


def stopped():
    on_rank(2, lambda: sys.exit("No more."))
    return run()


def different_commands():
    return run(max_new_tokens=4 if RANK == 1 else 3)


def different_items():
    return run(limit=4 if RANK == 2 else 6)


def unshared_folder():
    Path(f"machine{RANK}").mkdir()
    os.chdir(f"machine{RANK}")
    return run("../../eight")


def task_file():
    return command("run", "../calls/complaints.yaml", "--model=python:support.calls:misses_degree")


def slow():
    """The program has a group of its own, and a rank is slower than any timeout that is set."""
    from torch import distributed
    from torch.distributed import distributed_c10d as c10d

    distributed.init_process_group("gloo")
    usual, c10d.default_pg_timeout = c10d.default_pg_timeout, timedelta(seconds=0.2)
    c10d._set_pg_timeout(c10d.default_pg_timeout)
    on_rank(2, lambda: time.sleep(1))
    correct = run(distributed=True)
    c10d.default_pg_timeout = usual
    c10d._set_pg_timeout(usual)
    distributed.barrier()
    distributed.destroy_process_group()
    return correct


def killed():
    on_rank(1, die, after=4)
    return run("../whole")


def resumed_after_kill():
    os.chdir("../killed")
    return run("../whole")


def lost_node():
    return killed()


def checkpoint():
    return command("run", "vocalgrad", "--model=../model", "--data=some/set", "--max-new-tokens=4")


def probe():
    return command("probe", "../few/complaints.yaml", *PROBE_OPTIONS, "--partial")


def main():
    top = Path.cwd()
    for name in sys.argv[1:]:
        (top / name).mkdir(exist_ok=True)
        os.chdir(top / name)
        try:
            outcome = globals()[name]()
        except (vocaleval.InputError, vocaleval.RunError) as error:
            outcome = f"{'refused' if isinstance(error, ValueError) else 'failed'}: {error}"
        (top / name / f"rank{RANK}.json").write_text(json.dumps(outcome))
    sys.exit(isinstance(outcome, str))  # After a success, a launcher waits for the other machines.
