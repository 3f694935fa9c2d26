"""Check that the fast path's start-up check tells faults from rounding, on a real model.

The small audio-LM runs in bfloat16, with its projector made 200 times louder. It must keep the
fast path as it is, and lose it under each of the faults that the tests plant in tiny models. On a
CPU, each case takes about a minute.
"""

import argparse
import sys
from pathlib import Path

import pytest
import torch
import transformers

import vocaleval
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.registry import get_model
from vocaleval.loaders.audio import Clip

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import faults
from support.releases import official_prompt

#: The VCTK recordings, and the categories, on which rounding moves the logits most.
NOISIEST = {"p259_464": "volume", "p272_219": "echo"}
RATE = 16_000


def main() -> int:
    """Print the check's verdict on each fault. The exit status is 1 if any verdict is wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, required=True, help="has NAME.flac of NOISIEST")
    speech = parser.parse_args().speech

    folder = vocaleval.small_audio_lm()
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForMultimodalLM.from_pretrained(folder, dtype=torch.bfloat16)
    model.model.multi_modal_projector.linear.weight.data *= 200
    requests = []
    for name, category in NOISIEST.items():
        clip = Clip(vocaleval.read_audio(speech / f"{name}.flac", RATE), RATE)
        requests.append(Request((official_prompt(category), clip), Decoding(3)))

    def fallback_reason() -> str | None:
        adapter = get_model(model, processor=processor, batch_size=1)
        return adapter.start(requests[0], requests)["fallback_reason"]

    reason = fallback_reason()
    print(f"no fault: {reason or 'kept the fast path'}", flush=True)
    is_right = reason is None
    for plant in faults.ALL:
        with pytest.MonkeyPatch.context() as monkeypatch:
            plant(monkeypatch)
            reason = fallback_reason()
        print(f"{plant.__name__}: {reason or 'NOT CAUGHT'}", flush=True)
        is_right &= "moves its logits" in (reason or "")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
