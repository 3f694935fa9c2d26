"""Time ``vocaleval.run`` against plain ``generate``, and against the machine's limit.

The methods take turns in one process, on the same loaded model and clips, and each reads and
decodes its own audio. The limit is the time that the needed products would take at the device's
matrix rate, which is measured before and after each of our turns.
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import arithmetic
import psutil
import torch
from methods import PLAIN_BATCH, Turn, ours, plain, timed
from workloads import WORKLOADS, Workload, write_data

import vocaleval
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.families import family_of
from vocaleval.evaluation.models.transformers.fast import onednn
from vocaleval.evaluation.models.transformers.fast.prompts import PromptBuilder, TokenizedPrompt
from vocaleval.evaluation.models.transformers.inputs import Encoder
from vocaleval.evaluation.models.transformers.small_lm import small_audio_lm
from vocaleval.loaders.audio import decode_clip

OURS = "vocaleval"


def load(spec: str | None, dtype: str) -> tuple[Any, Any]:
    """Load a model. The small one's projector is scaled, so that replies differ between clips."""
    model, processor = Checkpoint(spec or str(small_audio_lm()), dtype=dtype).load()
    if spec is None:
        model.model.multi_modal_projector.linear.weight.data *= 200
    return model, processor


def use_cores(cores: list[int]) -> None:
    """Confine every thread, so that work in the background gets no core of its own."""
    torch.set_num_threads(len(cores))
    for thread in psutil.Process().threads() if hasattr(os, "sched_setaffinity") else ():
        os.sched_setaffinity(thread.id, cores)


def preparer(model: Any, processor: Any) -> Callable[[Any], TokenizedPrompt]:
    """Return the host's work for one row on the fast path: read, decode, resample and encode."""
    prompts = PromptBuilder(model, Encoder(processor, family_of(model.config)))

    def prepare(row: Any) -> TokenizedPrompt:
        path = row["audio"]["path"]
        clip = decode_clip(Path(path).read_bytes(), path)
        return prompts.of(Request((row["prompt"], clip), Decoding(1)))

    return prepare


def measure(
    model: Any, processor: Any, work: Workload, data: Path, limit: int, arguments: Any
) -> None:
    """Let each method take its turns on one workload, and print the results as Markdown."""
    rows = list(vocaleval.load_dataset(work.task, data, limit=limit))
    options = {"data": data, "limit": limit, "max_new_tokens": work.new_tokens}
    sizes = {} if arguments.no_plain else {"plain loop": 1, "plain batches": PLAIN_BATCH}
    on_gpu = model.device.type == "cuda"
    plain(model, processor, rows[:1], 2, 1)  # The first call pays for page faults.
    turns: dict[str, list[Turn]] = {name: [] for name in (*sizes, OURS)}
    rates = []
    for _ in range(arguments.rounds):
        for name, size in sizes.items():
            method = partial(plain, model, processor, rows, work.new_tokens, size)
            turns[name].append(timed(method, on_gpu))
        before = arithmetic.matrix_rate(model.dtype, model.device)
        turns[OURS].append(timed(partial(ours, work.task, model, processor, **options), on_gpu))
        rates.append((before + arithmetic.matrix_rate(model.dtype, model.device)) / 2)

    show_methods(turns)
    show_stages(turns[OURS])
    if model.config.model_type in arithmetic.COUNTED:
        prepare, answered = preparer(model, processor), turns[OURS][-1].outcome.rows
        flops = sum(
            arithmetic.needed_flops(model, prepare(r), answered[r["id"]]["usage"]["output_tokens"])
            for r in rows
        )
        show_share(turns[OURS], flops, rates)
        show_preparation(prepare, rows)


def show_methods(turns: dict[str, list[Turn]]) -> None:
    """Compare each method's loop with that of the first."""
    first = next(iter(turns.values()))
    replies = [row["response"] for row in first[0].outcome.rows.values()]
    print(f"{len(replies)} clips, {len(set(replies))} distinct replies\n")
    print("| Method | ms per clip | Against the first | Replies that differ | Peak GB |")
    print("|---|---|---|---|---|")
    for name, own in turns.items():
        ratios = [a.loop_seconds / b.loop_seconds for a, b in zip(first, own, strict=True)]
        differing = max(turn.outcome.share_differing(first[0].outcome) for turn in own)
        print(
            f"| {name} | {spread((t.loop_seconds / len(replies) * 1e3 for t in own), ',.0f')} "
            f"| {spread(ratios, '.2f')} | {differing:.1%} "
            f"| {max(turn.peak_bytes for turn in own) / 1e9:.1f} |"
        )


def show_stages(turns: list[Turn]) -> None:
    """Say where our time went."""
    record = turns[-1].outcome.record
    stages = dict(record.get("stage_seconds", {}))
    stages["the rest"] = record["seconds"] - sum(stages.values())
    print("\nUsed:", {key: record["model"][key] for key in ("fast_path", "kernels", "precision")})
    print("Start-up and scoring, in seconds:", spread(t.seconds - t.loop_seconds for t in turns))
    print("The loop:", ", ".join(f"{k} {v / record['seconds']:.0%}" for k, v in stages.items()))


def show_share(turns: list[Turn], flops: float, rates: list[float]) -> None:
    """Say how near our loop came to the limit."""
    shares = [flops / rate / turn.loop_seconds for turn, rate in zip(turns, rates, strict=True)]
    print(f"Needed: {flops / len(turns[0].outcome.rows) / 1e9:.1f} GFLOP a clip")
    print("Matrix rate, in GFLOP/s:", spread(rate / 1e9 for rate in rates))
    print("Share of the limit:", spread(shares, ".0%"))


def show_preparation(prepare: Callable[[Any], TokenizedPrompt], rows: list[Any]) -> None:
    """Time the host's work alone, on wordings that it has met."""
    milliseconds = []
    for _ in range(5):
        started = time.perf_counter()
        for row in rows:
            prepare(row)
        milliseconds.append((time.perf_counter() - started) / len(rows) * 1e3)
    print("Decoding and preparing a clip, in ms:", spread(milliseconds, ".2f"), flush=True)


def spread(values: Iterable[float], style: str = ".1f") -> str:
    """Give the median, and the range."""
    found = sorted(values)
    return f"{statistics.median(found):{style}} ({found[0]:{style}} to {found[-1]:{style}})"


def main() -> None:
    """Measure each workload in each dtype, on one thread or on the GPU."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, required=True, help="a folder of real speech")
    parser.add_argument("--model", help="a Hub id or folder; by default the small audio-LM")
    parser.add_argument("--dtype", action="append", help="by default, those that the device has")
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--threads", action="append", choices=("one", "all"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, help="of the clips; 1 on a CPU and 8 on a GPU")
    parser.add_argument("--no-plain", action="store_true", help="skip the slow plain methods")
    arguments = parser.parse_args()
    if not arguments.speech.is_dir():
        parser.error(f"{arguments.speech} is not a folder. Use make bench SPEECH=DIR.")
    logging.getLogger("vocaleval").addFilter(lambda entry: "judge" not in entry.getMessage())

    on_gpu = torch.cuda.is_available()
    own_dtypes = ["bfloat16"] if on_gpu else ["float32"]
    if not on_gpu and onednn.is_native(torch.bfloat16):
        own_dtypes.append("bfloat16")
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = sorted(os.sched_getaffinity(0)) if has_affinity else list(range(os.cpu_count() or 1))
    scale = arguments.scale or (8 if on_gpu else 1)
    limits = {n: max(2, round(WORKLOADS[n].clips * scale)) for n in arguments.workload or WORKLOADS}
    with tempfile.TemporaryDirectory() as scratch:
        for name, limit in limits.items():
            write_data(name, arguments.speech, Path(scratch, name), limit)
        for dtype in arguments.dtype or own_dtypes:
            model, processor = load(arguments.model, dtype)
            for threads in arguments.threads or (["all"] if on_gpu else ["one"]):
                use_cores(cores[-1:] if threads == "one" else cores)
                place = model.device if on_gpu else f"{torch.get_num_threads()} thread(s)"
                for name, limit in limits.items():
                    print(f"\n## {name}, in {dtype} on {place}\n")
                    data = Path(scratch, name)
                    measure(model, processor, WORKLOADS[name], data, limit, arguments)


if __name__ == "__main__":
    main()
