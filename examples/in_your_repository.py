"""Use the loader, the metric and a function model, as a training repository would.

    python examples/in_your_repository.py [--data DIR]

It runs on transformers 4.49 and datasets 3, as on the newest. Replace ``answer`` with a call to
your own model. Without ``--data``, it streams a sample of the official release from the Hub.
"""

import argparse
from typing import Any

import evaluate
import numpy as np
from torch.utils.data import DataLoader

import vocaleval

SAMPLE_RATE = 16_000


def answer(prompt: str, samples: np.ndarray) -> str:
    """Stand in for a model, by comparing the level of a clip's two halves."""
    first, second = (np.std(half) for half in np.array_split(samples, 2))
    return "It increases." if second > first else "It decreases."


def function_model(request: Any) -> str:
    """Answer one of vocaleval's requests."""
    return answer(request.text, request.audio[0].samples)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", help="a VocalGrad folder, such as demo/data")
sample = {"data": parser.parse_args().data, "category": "volume", "limit": 48}

# In your own loop.
rows = vocaleval.load_dataset("vocalgrad", split="test", streaming=True, **sample)
metric = evaluate.load("vocalgrad_accuracy")
for batch in DataLoader(rows, batch_size=8, collate_fn=list):
    replies = [answer(r["prompt"], vocaleval.read_audio(r["audio"], SAMPLE_RATE)) for r in batch]
    metric.add_batch(predictions=replies, references=[row["label"] for row in batch])
print(f"Your loop:  {metric.compute(flat=True)['accuracy']:.1%}")

# Or in ours, which adds an interval and a signature, and with out= stores and resumes the run.
result = vocaleval.run("vocalgrad", function_model, **sample)["vocalgrad"]
print(f"Our runner: {result.metrics['accuracy']:.1%}  {result.signature}")
