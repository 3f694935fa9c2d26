"""Batches for fine-tuning, encoded by the same code that encodes an evaluation's requests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Decoding, Request
from vocaleval.evaluation.models.transformers.families import family_of_processor
from vocaleval.evaluation.models.transformers.inputs import (
    PER_TOKEN,
    Encoder,
    Inputs,
    collate,
    require_audio_processor,
)
from vocaleval.evaluation.training.checkpoints import patch_trainer
from vocaleval.loaders.audio import Clip, read_audio

_IGNORED = -100


class AnswerCollator:
    """Turns rows with ``prompt``, ``audio`` and ``label`` into a batch for a model's ``forward``.

    The prompt is exactly what ``vocaleval.run`` sends, with any reasoning closed as it is for
    ``answer="choices"``. The label and the end token follow it, and only they count in the loss.
    With the Transformers ``Trainer``, set ``remove_unused_columns=False``.

    Making a collator patches ``Trainer``, so that ``resume_from_checkpoint`` and
    ``load_best_model_at_end`` restore an audio model that was saved under older key names,
    and so that gradient accumulation gives the loss and the gradient of one equal batch.

    Args:
        processor: The model's processor.
        label_names: What integer labels stand for: the dataset's ``ClassLabel``, as in
            ``rows.features["label"]``, or a list of names. Without it, a label must be text.
        truncate: Train on the start of a clip that is longer than the model hears. By default
            such a clip is refused, since its label may rest on the part that is cut off.

    Examples:
        >>> import transformers
        >>> processor = transformers.AutoProcessor.from_pretrained(vocaleval.small_audio_lm())
        >>> row = vocaleval.load_dataset("vocalgrad", "demo/data")[0]
        >>> labels = vocaleval.AnswerCollator(processor)([row])["labels"]
        >>> processor.decode(labels[labels != -100], skip_special_tokens=True)
        'increase'
    """

    def __init__(self, processor: Any, *, label_names: Any = None, truncate: bool = False) -> None:
        require_audio_processor(processor, "This model")
        self._tokenizer = processor.tokenizer
        self._encoder = Encoder(processor, family_of_processor(processor))
        rate = self._encoder.sample_rate
        self._encoder.skip_reasoning(
            Request(("?", Clip(np.zeros(rate, np.float32), rate)), Decoding(1))
        )
        self._label_names = None if label_names is None else _names(label_names)
        self._truncates = truncate
        patch_trainer()

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Inputs:
        """Return the model's inputs with their ``labels``, padded on the right."""
        pad, end = self._tokenizer.pad_token_id, self._tokenizer.eos_token_id
        encoded = [self._encode(row) for row in rows]
        batch = collate(encoded, end if pad is None else pad, on_left=False)
        batch["labels"] = batch["labels"].masked_fill(batch["attention_mask"] == 0, _IGNORED)
        return batch

    def _encode(self, row: Mapping[str, Any]) -> Inputs:
        if absent := [name for name in ("prompt", "audio", "label") if row.get(name) is None]:
            raise InputError(
                f"A row has no {absent[0]!r}. Give rows of vocaleval.training_data, and set "
                "remove_unused_columns=False in the TrainingArguments."
            )
        rate = self._encoder.sample_rate
        clip = Clip(read_audio(row["audio"], rate), rate)
        which = f"Row {row['id']!r}" if "id" in row else "A row"
        request = Request((row["prompt"], clip), Decoding(1))
        return self.encode(request, self._answer(row, which), which)

    def encode(self, request: Request, reply: str, which: str = "A training example") -> Inputs:
        """Return a batch of one request, with any number of clips, and the reply to teach."""
        inputs = self._encoder.encode(request)
        heard = self._encoder.heard_seconds(request)
        seconds = sum(clip.duration_seconds for clip in request.audio)
        if heard + 0.01 < seconds and not self._truncates:
            raise InputError(
                f"{which} lasts {seconds:.1f} s, but the model hears only {heard:.1f} s. Shorten "
                f"the clips, or pass {option('truncate', True)} to train on what it hears."
            )
        tokens = self._tokenizer.encode(reply, add_special_tokens=False)
        answer = torch.tensor([[*tokens, self._tokenizer.eos_token_id]])
        labels = torch.cat([torch.full_like(inputs["input_ids"], _IGNORED), answer], dim=1)
        for name in inputs.keys() & PER_TOKEN:
            more = (
                answer if name == "input_ids" else torch.full_like(answer, name == "attention_mask")
            )
            inputs[name] = torch.cat([inputs[name], more.to(inputs[name].dtype)], dim=1)
        return inputs | {"labels": labels}

    def _answer(self, row: Mapping[str, Any], which: str) -> str:
        """Return the label as text. In NumPy's or torch's format, a row holds a scalar array."""
        label = row["label"].tolist() if hasattr(row["label"], "tolist") else row["label"]
        if isinstance(label, str):
            return label
        if self._label_names is None:
            raise InputError(
                f"{which} has the label {label!r}, which is not text. Say what integers stand for: "
                'AnswerCollator(processor, label_names=rows.features["label"]), or a list of names.'
            )
        if type(label) is not int or not 0 <= label < len(self._label_names):
            raise InputError(
                f"{which} has the label {label!r}, but label_names covers the integers 0 to "
                f"{len(self._label_names) - 1}. Correct the row, or filter it out."
            )
        return self._label_names[label]


def _names(label_names: Any) -> list[str]:
    names = getattr(label_names, "names", label_names)
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise InputError(
            f"label_names is {label_names!r}. Give a ClassLabel, or a list of names in the order "
            "of their integers."
        )
    return list(names)
