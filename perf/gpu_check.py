"""Check every path that depends on the device, with random models, and write one JSON file.

Nothing is downloaded. Each check has ``passed``, which is about being right and not about speed.
The exit status is 1 if any has failed.

The full check is sized to take under eight minutes on an H100, where the targets are 10 times the
plain loop's speed and 150 clips a second. None of these figures has been measured.
"""

import argparse
import json
import logging
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
import random_model
import soundfile
import torch
import transformers
from device_probes import busy_share, process_group, short_of_memory, split
from methods import PLAIN_BATCH, Outcome, ours, plain, timed

import vocaleval
from vocaleval.dataset_scripts.babble import babble
from vocaleval.dataset_scripts.vocalgrad.generate import generate
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.transformers.sampling import Sampler

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import tiny_models
from support.tiny_models import qwen3_variants

FORMAT_VERSION = 1
FAST_FAMILIES = ("qwen2_audio", "qwen2_5_omni", "qwen3_omni", "audioflamingo3", "voxtral")
H100_TARGETS = {"against_plain_loop": 10, "clips_per_second": 150}

_NEW_TOKENS = 3
_CATEGORIES = ("volume", "background_noise", "audio_distortion")  # The quickest to generate.
_SYLLABLES = 14  # They make a clip about as long as VocalGrad's own.
# A random model's likeliest tokens are nearly tied, so in bfloat16 rounding changes many replies.
_MAX_DIFFERING = 0.75
_MAX_NATS = 0.01

Report = dict[str, Any]


@dataclass(frozen=True)
class Size:
    """How large the model is, and how many clips each kind of check takes."""

    shape: random_model.Shape
    voices: int
    categories: tuple[str, ...]
    batch_clips: int
    compared_clips: int
    mixtures: int


FULL = Size(random_model.SEVEN_B, 30, _CATEGORIES, 256, 48, 40)
MINIATURE = Size(random_model.MINIATURE, 1, _CATEGORIES[:1], 8, 4, 2)


class Checks:
    """Each public method is a check, and returns its part of the report."""

    def __init__(self, size: Size, device: Any, folder: Path) -> None:
        self._size, self._device, self._folder = size, device, folder
        self._on_gpu = device.type == "cuda"
        (speech := folder / "speech").mkdir()
        for voice in range(1, size.voices + 1):
            soundfile.write(speech / f"voice{voice}_001.wav", babble(voice, _SYLLABLES), 48_000)
        self._data = folder / "data"
        generate(speech, self._data, categories=size.categories)

    def families(self) -> Report:
        """Compare the fast path with the plain loop, on a tiny model of each family."""
        found = {}
        for name in FAST_FAMILIES:
            model, processor = tiny_models.build(name, self._folder)
            for dtype in ("float32", "bfloat16"):
                model.to(self._device, getattr(torch, dtype))
                found[f"{name} in {dtype}"] = attempt(partial(self._likelihoods, model, processor))
        return found | {"passed": all(part["passed"] for part in found.values())}

    def two_ranks(self) -> Report:
        """Share a run of a saved miniature between two processes, and compare it with one."""
        saved, limit = self._saved, self._size.batch_clips
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launcher = f"-m torch.distributed.run --master-addr 127.0.0.1 --master-port {port}"
        shared = self._command("ranks", f"{launcher} --nproc-per-node=2")
        differing = shared.share_differing(self._run(saved, None, limit=limit))
        ranks = [
            {"requests": rank["requests"], **{k: rank["model"][k] for k in ("device", "fast_path")}}
            for rank in shared.record["ranks"]
        ]
        is_fast = all(rank["fast_path"] for rank in ranks)
        return {
            "ranks": ranks,
            "replies_differing": differing,
            "passed": is_fast and differing < 0.05,
        }

    def local_rank(self) -> Report:
        """Load a checkpoint where a scheduler has set ``LOCAL_RANK``, and no launcher the rest."""
        outcome = self._command("local_rank", LOCAL_RANK=str(torch.cuda.device_count() + 1))
        device = outcome.record["model"]["device"]
        return {"device": device} | _verdict(outcome, device.startswith(self._device.type))

    def fp8_encoder(self) -> Report:
        """Compare a Qwen3-Omni whose encoder is stored in FP8 with its dequantised twin."""
        model, dequantised, processor = qwen3_variants.with_fp8_encoder()
        fast, expected = (
            self._choices(each.to(self._device), processor) for each in (model, dequantised)
        )
        return _agreement(fast, expected)

    def experts(self) -> Report:
        """Check that near ties between experts cost no mixture of experts its fast path."""
        reasons = []
        for seed in range(self._size.mixtures):
            model, processor = qwen3_variants.with_many_experts(seed)
            outcome = self._run(model.to(self._device), processor, limit=2)
            reasons += filter(None, [outcome.record["model"]["fallback_reason"]])
        return {"models": self._size.mixtures, "fallback_reasons": reasons, "passed": not reasons}

    def wrapped(self) -> Report:
        """Compare what ``accelerator.prepare`` may return with the model inside it."""
        model, processor = self._miniature(self._device)
        expected = self._choices(model, processor)
        with process_group(self._device):
            parallel = torch.nn.parallel.DistributedDataParallel(model)
            wrappers = {
                "DataParallel": torch.nn.DataParallel(model),
                "DDP": parallel,
                "compiled DDP": torch.compile(parallel),
            }
            found = {
                name: _agreement(self._choices(wrapper, processor), expected)
                for name, wrapper in wrappers.items()
            }
        return found | {"passed": all(part["passed"] for part in found.values())}

    def split(self) -> Report:
        """Compare a model on the first and the last GPU with the same model on one."""
        ends = ("cuda:0", f"cuda:{torch.cuda.device_count() - 1}") if self._on_gpu else ("cpu",) * 2
        expected = self._choices(*self._miniature(self._device))
        model, processor = self._miniature("cpu")
        found = self._choices(split(model, *ends), processor)
        devices = sorted({str(weight.device) for weight in model.parameters()})
        return {"devices": devices} | _agreement(found, expected)

    def speed(self) -> Report:
        """Time the plain loop and plain batches on a sample, and a run on every clip."""
        baseline = partial(plain, *self._large, tokens=_NEW_TOKENS)
        rows = self._rows(self._size.compared_clips)
        for size in (1, PLAIN_BATCH):
            baseline(rows[:size], size=size)  # The first call of a shape picks its kernels.
        turns = {
            "plain_loop": timed(partial(baseline, rows, size=1), self._on_gpu),
            "plain_batches": timed(partial(baseline, rows, size=PLAIN_BATCH), self._on_gpu),
            "vocaleval": timed(partial(self._run, *self._large), self._on_gpu),
        }
        rates = {name: len(t.outcome.rows) / t.loop_seconds for name, t in turns.items()}
        found = {
            name: {
                "clips": len(turn.outcome.rows),
                "clips_per_second": rates[name],
                "against_plain_loop": rates[name] / rates["plain_loop"],
                "replies_differing": turn.outcome.share_differing(turns["plain_loop"].outcome),
                "peak_bytes": turn.peak_bytes,
            }
            for name, turn in turns.items()
        }
        own = turns["vocaleval"]
        found["vocaleval"] |= {
            "start_up_seconds": own.seconds - own.loop_seconds,
            "stage_seconds": own.outcome.record.get("stage_seconds"),
        }
        agrees = found["vocaleval"]["replies_differing"] <= _MAX_DIFFERING
        return found | {"h100_targets": H100_TARGETS} | _verdict(own.outcome, agrees)

    def busy(self) -> Report:
        """Measure the share of the loop in which the device works."""
        run = partial(self._run, *self._large, limit=4 * self._size.batch_clips)
        share = busy_share(run, self._on_gpu)
        return {"share": share, "passed": share > 0}

    def choices(self) -> Report:
        """Compare choice scoring on the fast path with the plain loop's."""
        return self._likelihoods(*self._large)

    def sampling(self) -> Report:
        """Check that a seed gives the same replies again, and the same draws as on the host."""
        limit = self._size.batch_clips
        first, second, other = (
            self._run(*self._large, limit=limit, seed=seed, top_p=0.9) for seed in (1, 1, 2)
        )
        decoding = Decoding(1, temperature=1.0)
        requests = [Request((str(row),), decoding) for row in range(limit)]
        logits = torch.randn(limit, self._size.shape["text_config"]["vocab_size"])
        here, there = (
            torch.tensor(Sampler().next_tokens(logits.to(device), requests))
            for device in ("cpu", self._device)
        )
        differing = {
            "replies_differing_when_repeated": second.share_differing(first),
            "draws_differing_from_the_host": (here != there).float().mean().item(),
        }
        report = differing | {
            "replies_differing_with_another_seed": other.share_differing(first),
            "clips_per_second": limit / second.record["seconds"],
        }
        is_seeded = max(differing.values()) < 0.02 and other.share_differing(first) > 0.5
        return report | _verdict(second, is_seeded)

    def out_of_memory(self) -> Report:
        """Check that a batch which does not fit is freed and halved, with the same replies."""
        log, limit = BufferingHandler(1000), self._size.batch_clips
        logging.getLogger("vocaleval").addHandler(log)
        with short_of_memory(self._large[0]):
            outcome = self._run(*self._large, limit=limit, batch_size=limit // 2)
        logging.getLogger("vocaleval").removeHandler(log)
        halvings = [text for entry in log.buffer if "Out of memory" in (text := entry.getMessage())]
        differing = outcome.share_differing(self._run(*self._large, limit=limit))
        report = {"warnings": halvings, "replies_differing": differing}
        is_freed = bool(halvings) and not halvings[-1].endswith(" 1.")
        return report | _verdict(outcome, is_freed and differing <= _MAX_DIFFERING)

    @cached_property
    def _large(self) -> tuple[Any, Any]:
        return random_model.build(self._size.shape, self._texts, torch.bfloat16, self._device)

    @cached_property
    def _saved(self) -> Path:
        for part in self._miniature("cpu"):
            part.save_pretrained(self._folder / "model")
        return self._folder / "model"

    def _miniature(self, device: Any) -> tuple[Any, Any]:
        """Return the same weights on any device."""
        shape = random_model.MINIATURE
        model, processor = random_model.build(shape, self._texts, torch.float32, "cpu")
        return model.to(device), processor

    def _command(self, name: str, launcher: str = "", **variables: str) -> Outcome:
        """Run the saved miniature from the command line."""
        out, limit = self._folder / name, self._size.batch_clips
        job = (
            f"{launcher} -m vocaleval run vocalgrad --limit {limit} --max-new-tokens {_NEW_TOKENS}"
        )
        places = ["--model", self._saved, "--data", self._data, "--out", out]
        command, env = [sys.executable, *job.split(), *places], os.environ | variables
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])
        return Outcome.stored_in(out)

    def _choices(self, model: Any, processor: Any) -> Outcome:
        return self._run(model, processor, answer="choices", limit=self._size.compared_clips)

    @cached_property
    def _texts(self) -> set[str]:
        return {"The answer is this", *(row["prompt"] for row in self._rows(None))}

    def _rows(self, limit: int | None) -> list[Any]:
        return list(vocaleval.load_dataset("vocalgrad", self._data, limit=limit))

    def _run(self, model: Any, processor: Any, **options: Any) -> Outcome:
        if "answer" not in options:
            options["max_new_tokens"] = _NEW_TOKENS
        return ours("vocalgrad", model, processor, data=self._data, **options)

    def _likelihoods(self, model: Any, processor: Any) -> Report:
        """Compare full batches on the fast path with the plain loop, on a sample of their clips.

        The difference must be small beside that between clips, or else like that of plain batches.
        """
        run = partial(self._run, model, processor, answer="choices")
        fast = run(limit=self._size.batch_clips)
        loop, batches = (
            run(limit=self._size.compared_clips, fast_path=False, batch_size=size)
            for size in (1, PLAIN_BATCH)
        )
        expected, found, batched = (
            np.array([[*outcome.rows[name]["choice_scores"].values()] for name in loop.rows])
            for outcome in (loop, fast, batches)
        )
        difference, noise, spread = (
            float(np.sqrt(np.mean((other - expected) ** 2)))
            for other in (found, batched, expected.mean(0))
        )
        in_nats = {"fast_path": difference, "plain_batches": noise, "between_clips": spread}
        agrees = difference <= max(spread / 4, 3 * noise)
        return {"log_likelihood_differences": in_nats} | _verdict(fast, agrees)


def _agreement(found: Outcome, expected: Outcome) -> Report:
    """Compare the log-likelihoods of two runs that do the same float32 arithmetic."""
    difference = max(
        abs(found.rows[name]["choice_scores"][choice] - score)
        for name, row in expected.rows.items()
        for choice, score in row["choice_scores"].items()
    )
    return {"largest_difference": difference} | _verdict(found, difference <= _MAX_NATS)


def _verdict(outcome: Outcome, is_right: bool) -> Report:
    """Pass a run only if it was right, and took the fast path."""
    used = outcome.record["model"]
    return {"fallback_reason": used["fallback_reason"], "passed": used["fast_path"] and is_right}


def attempt(check: Callable[[], Report]) -> Report:
    """Run a check. An exception fails that check alone."""
    started = time.perf_counter()
    try:
        report = check()
    except Exception:
        report = {"error": traceback.format_exc(), "passed": False}
    return report | {"seconds": round(time.perf_counter() - started, 1)}


def main() -> int:
    """Run the checks, and write the file again after each."""
    names = [name for name in vars(Checks) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--miniature", action="store_true", help="a tiny model and a few clips")
    parser.add_argument("--only", action="append", choices=names)
    arguments = parser.parse_args()
    on_gpu = torch.cuda.is_available()
    if not (on_gpu or arguments.miniature):
        parser.error("PyTorch finds no CUDA device. To try the script on a CPU, pass --miniature.")

    report: Report = {
        "format_version": FORMAT_VERSION,
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "miniature": arguments.miniature,
        "python": platform.python_version(),
        "versions": {m.__name__: m.__version__ for m in (vocaleval, torch, transformers)},
        "checks": {},
    }
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        size = MINIATURE if arguments.miniature else FULL
        checks = Checks(size, torch.device("cuda" if on_gpu else "cpu"), Path(scratch))
        for name in arguments.only or names:
            found = report["checks"][name] = attempt(getattr(checks, name))
            report["passed"] = all(check["passed"] for check in report["checks"].values())
            report["seconds"] = round(time.perf_counter() - started, 1)
            arguments.out.parent.mkdir(parents=True, exist_ok=True)
            arguments.out.write_text(json.dumps(report, indent=2) + "\n")
            print(f"{name}: {'passed' if found['passed'] else 'FAILED'}", flush=True)
    print(f"The figures are in {arguments.out}.")
    return 0 if report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
