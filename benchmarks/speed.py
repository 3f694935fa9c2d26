"""Time ``vocaleval.run`` against plain ``generate``, one clip at a time and in batches.

All three take turns in one process, on the same loaded model and clips. Each reads and decodes
its own audio. Our time includes the start-up checks, the journal and scoring.
"""

import argparse
import json
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from memory import peak_resident
from workloads import WORKLOADS, write_data

import vocaleval
from vocaleval.evaluation.messages import Decoding, Request
from vocaleval.evaluation.models.options import ModelOptions
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.families import family_of
from vocaleval.evaluation.models.transformers.inputs import Encoder, collate
from vocaleval.evaluation.models.transformers.small_lm import small_audio_lm
from vocaleval.loaders.audio import Clip

BATCH = 16
Replies = dict[str, str]


@dataclass(frozen=True)
class Timing:
    """One method's turn."""

    seconds: float
    peak_bytes: int
    replies: Replies


def load(spec: str | None, dtype: str | None) -> tuple[Any, Any]:
    """Load a model. The small one's projector is scaled, so that replies differ between clips."""
    model, processor = Checkpoint(spec or str(small_audio_lm()), ModelOptions(dtype=dtype)).load()
    if spec is None:
        model.model.multi_modal_projector.linear.weight.data *= 200
    return model, processor


def plain(model: Any, processor: Any, rows: list[Any], tokens: int, size: int) -> Replies:
    """Call ``generate`` on each batch of so many clips, in the order given."""
    encoder, tokenizer = Encoder(processor, family_of(model.config)), processor.tokenizer
    rate, replies = encoder.sample_rate, {}
    pad = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        parts = [(r["prompt"], Clip(vocaleval.read_audio(r["audio"], rate), rate)) for r in batch]
        inputs = collate([encoder.encode(Request(p, Decoding(tokens))) for p in parts], pad)
        output = model.generate(
            **transformers.BatchFeature(inputs).to(model.device, dtype=model.dtype),
            max_new_tokens=tokens,
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=model.generation_config.eos_token_id or tokenizer.eos_token_id,
            pad_token_id=pad,
        )
        for row, new in zip(batch, output[:, inputs["input_ids"].shape[1] :], strict=True):
            replies[row["id"]] = tokenizer.decode(new, skip_special_tokens=True)
    return replies


def ours(task: str, records: list[Any], **options: Any) -> Replies:
    """Run with default options, and keep the run's own record of its time."""
    with tempfile.TemporaryDirectory() as out:
        vocaleval.run(task, out=out, **options)
        records += json.loads(Path(out, task, "run.json").read_text())["invocations"]
        rows = map(json.loads, Path(out, task, "responses.jsonl").read_text().splitlines())
        return {row["id"]: row["response"] for row in rows}


def timed(method: Callable[[], Replies], on_gpu: bool) -> Timing:
    """Measure a turn. The memory is the GPU's if there is one, and else the process's."""
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with peak_resident() as peak:
        started = time.perf_counter()
        replies = method()
        seconds = time.perf_counter() - started
    return Timing(seconds, torch.cuda.max_memory_allocated() if on_gpu else peak[0], replies)


def use_cores(cores: list[int]) -> None:
    """Confine every thread, so that work in the background gets no core of its own."""
    torch.set_num_threads(len(cores))
    for thread in psutil.Process().threads() if hasattr(os, "sched_setaffinity") else ():
        os.sched_setaffinity(thread.id, cores)


def show(title: str, turns: dict[str, list[Timing]], record: dict[str, Any]) -> None:
    """Print a Markdown table of the methods, and then where our last turn's time went."""
    loop, last = turns["plain loop"], turns["vocaleval"][-1]
    clips, distinct = len(last.replies), len(set(loop[0].replies.values()))
    print(f"\n{title}: {clips} clips, {distinct} distinct replies\n")
    print("| Method | ms per clip | Against the loop (range) | Replies that differ | Peak GB |")
    print("|---|---|---|---|---|")
    for name, timings in turns.items():
        ratios = [a.seconds / b.seconds for a, b in zip(loop, timings, strict=True)]
        differ = max(sum(t.replies[k] != v for k, v in loop[0].replies.items()) for t in timings)
        print(
            f"| {name} | {statistics.median(t.seconds for t in timings) / clips * 1e3:,.0f} "
            f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
            f"| {differ / clips:.1%} | {max(t.peak_bytes for t in timings) / 1e9:.1f} |"
        )
    stages = record.get("stage_seconds", {})
    stages = {"start-up and scoring": last.seconds - record["seconds"], **stages}
    stages["features and the rest"] = last.seconds - sum(stages.values())
    print("\nStages:", ", ".join(f"{k} {v / last.seconds:.0%}" for k, v in stages.items()))
    print("Used:", {k: record["model"][k] for k in ("fast_path", "kernels", "dtype")}, flush=True)


def main() -> None:
    """Measure each workload, on one thread and then on all cores, or on the GPU."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, required=True, help="a folder of real speech")
    parser.add_argument("--model", help="a Hub id or folder; by default the small audio-LM")
    parser.add_argument("--dtype")
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--threads", action="append", choices=("one", "all"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, help="of the clips; 1 on a CPU and 8 on a GPU")
    arguments = parser.parse_args()
    if not arguments.speech.is_dir():
        parser.error(f"{arguments.speech} is not a folder. Use make bench SPEECH=DIR.")
    logging.getLogger("vocaleval").addFilter(lambda entry: "judge" not in entry.getMessage())

    model, processor = load(arguments.model, arguments.dtype)
    on_gpu = model.device.type == "cuda"
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = sorted(os.sched_getaffinity(0)) if has_affinity else list(range(os.cpu_count() or 1))
    with tempfile.TemporaryDirectory() as scratch:
        for threads in arguments.threads or (["all"] if on_gpu else ["one", "all"]):
            for name in arguments.workload or WORKLOADS:
                work, data = WORKLOADS[name], Path(scratch, name)
                limit = max(2, round(work.clips * (arguments.scale or (8 if on_gpu else 1))))
                if not data.exists():
                    write_data(name, arguments.speech, data, limit)
                use_cores(cores[-1:] if threads == "one" else cores)
                rows, records = list(vocaleval.load_dataset(work.task, data, limit=limit)), []
                options = {"data": data, "limit": limit, "max_new_tokens": work.new_tokens}
                methods = {
                    "plain loop": partial(plain, model, processor, rows, work.new_tokens, 1),
                    "plain batches": partial(plain, model, processor, rows, work.new_tokens, BATCH),
                    "vocaleval": partial(
                        ours, work.task, records, model=model, processor=processor, **options
                    ),
                }
                plain(model, processor, rows[:1], 2, 1)  # The first call pays for page faults.
                turns: dict[str, list[Timing]] = {method: [] for method in methods}
                for _ in range(arguments.rounds):
                    for method, call in methods.items():
                        turns[method].append(timed(call, on_gpu))
                place = model.device if on_gpu else f"{torch.get_num_threads()} thread(s)"
                show(f"{name} on {place}", turns, records[-1])


if __name__ == "__main__":
    main()
