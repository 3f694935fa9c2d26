"""Choosing how to run a Transformers model: as an audio LM, a classifier, and so on."""

from collections.abc import Mapping
from typing import Any

import transformers

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.factories import given
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.label_maps import LabelMap
from vocaleval.evaluation.models.transformers.adapter import TransformersModel
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint
from vocaleval.evaluation.models.transformers.classifier import Classifier
from vocaleval.evaluation.models.transformers.in_memory import InMemory
from vocaleval.evaluation.models.transformers.layers.encoder import BareEncoder
from vocaleval.evaluation.models.transformers.opening import open_checkpoint
from vocaleval.evaluation.models.transformers.recogniser import Recogniser
from vocaleval.evaluation.models.transformers.text import TextModel

Arguments = Mapping[str, Any] | None


def from_checkpoint(
    spec: str,
    judge: bool,
    probed: bool,
    part: str | None,
    *,
    dtype: Any = None,
    device_map: str | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    label_map: LabelMap = None,
    model_args: Arguments = None,
    chat_template_args: Arguments = None,
    generation_args: Arguments = None,
) -> Backend:
    """Return the model in a folder or on the Hub. Its weights load when it starts."""
    weights = open_checkpoint(
        spec,
        revision,
        dtype=dtype,
        device_map=device_map,
        trust_remote_code=trust_remote_code,
        judge=judge,
        probed=probed,
        part=part,
        model_args=model_args,
    )
    if weights.is_recogniser:
        return Recogniser(weights)
    if judge or part == "llm":
        return TextModel(weights, chat_template_args, generation_args)
    return _audio_model(weights, label_map, chat_template_args, generation_args)


def from_memory(
    model: Any,
    probed: bool,
    *,
    processor: Any = None,
    label_map: LabelMap = None,
    chat_template_args: Arguments = None,
    generation_args: Arguments = None,
) -> Backend:
    """Wrap a model that the caller has loaded."""
    if processor is None:
        raise InputError("A loaded model needs its processor. Pass processor=... as well.")
    weights = InMemory(model, processor, probed=probed)
    return _audio_model(weights, label_map, chat_template_args, generation_args)


def from_pipeline(pipeline: Any, probed: bool, *, label_map: LabelMap = None) -> Backend:
    """Wrap the model and the feature extractor of an ``audio-classification`` pipeline."""
    # A subclass may prepare the audio or pick the label in a way of its own.
    if type(pipeline) is not transformers.AudioClassificationPipeline:
        raise InputError(
            f"{type(pipeline).__name__} is not Transformers' own audio-classification pipeline. "
            "Give its model with processor=..., or a function that calls it and returns a string."
        )
    return from_memory(
        pipeline.model, probed, processor=pipeline.feature_extractor, label_map=label_map
    )


def _audio_model(
    weights: Checkpoint | InMemory,
    label_map: LabelMap,
    chat_template_args: Arguments,
    generation_args: Arguments,
) -> Backend:
    if weights.is_classifier or weights.is_encoder:
        kind = "an encoder" if weights.is_encoder else "a classifier"
        controls = {"chat_template_args": chat_template_args, "generation_args": generation_args}
        for name in given(controls):
            raise InputError(f"{option(name)} does not apply to {kind}. Leave it out.")
        if not weights.is_encoder:
            return Classifier(weights, label_map)
    if label_map:
        raise InputError(f"{option('label_map')} does not apply to {weights.name}. Leave it out.")
    if weights.is_encoder:
        return BareEncoder(weights)
    return TransformersModel(weights, chat_template_args or {}, generation_args or {})
