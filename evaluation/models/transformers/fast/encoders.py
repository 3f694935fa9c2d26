"""Running each family's audio encoder by itself, and where it masks padding, without that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import xxhash
from torch.nn import functional
from transformers.masking_utils import create_bidirectional_mask

from vocaleval.evaluation.models.transformers.inputs import Inputs, to_device

# Two convolutions of width three look this far past the last real frame, at the most.
_MARGIN_FRAMES = 4


@dataclass(frozen=True, eq=False)
class Segment:
    """What an encoder takes at once: a clip, or one window of a long one.

    Attributes:
        features: Of shape (mel bins, frames), less any padding that cannot matter.
        length: How many of the frames are audio.
        key: Names the content.
    """

    features: Any
    length: int
    key: bytes


@dataclass(frozen=True)
class AudioEncoder:
    """A family's way from features to the embeddings of its audio tokens.

    Attributes:
        embed: Takes the model, padded features and their lengths. Gives a tensor for each row.
        mask: The input that marks real frames. Without one, padding is heard and must stay.
    """

    embed: Callable[[Any, Any, list[int]], Sequence[Any]]
    mask: str | None

    def segments(self, row: Inputs) -> list[Segment]:
        """Split one request's features."""
        segments = []
        for at, features in enumerate(row["input_features"]):
            length = int(row[self.mask][at].sum()) if self.mask else features.shape[-1]
            kept = features[:, : length + _MARGIN_FRAMES].clone(
                memory_format=torch.contiguous_format
            )
            key = xxhash.xxh3_128_digest(kept.view(torch.uint8).numpy(), seed=length)
            segments.append(Segment(kept, length, key))
        return segments

    def encode(self, model: Any, segments: Sequence[Segment]) -> Sequence[Any]:
        """Return each segment's embeddings, of shape (tokens, width)."""
        frames = max(segment.features.shape[-1] for segment in segments)
        padded = [functional.pad(s.features, (0, frames - s.features.shape[-1])) for s in segments]
        weight = next(model.model.audio_tower.parameters())
        features = to_device(torch.stack(padded), weight.device).to(weight.dtype)
        return self.embed(model, features, [segment.length for segment in segments])


def _trimmed_whisper(model: Any, features: Any, lengths: list[int]) -> Sequence[Any]:
    """Follow the encoder's own steps, which insist on 30 seconds, on as many frames as given."""
    tower = model.model.audio_tower
    hidden = functional.gelu(tower.conv2(functional.gelu(tower.conv1(features)))).transpose(1, 2)
    positions = [(length + 1) // 2 for length in lengths]
    width = max(*positions, 2)
    hidden = (hidden[:, :width] + tower.embed_positions.weight[:width]).contiguous()
    mask = None
    if min(positions) < width:
        real = _up_to(positions, width, hidden.device)
        mask = create_bidirectional_mask(
            config=tower.config, inputs_embeds=hidden, attention_mask=real
        )
    for layer in tower.layers:
        hidden = layer(hidden, mask)
    hidden = tower.layer_norm(tower.avg_pooler(hidden.transpose(1, 2)).transpose(1, 2))
    embeddings = model.model.multi_modal_projector(hidden)
    return [row[: count // 2] for row, count in zip(embeddings, positions, strict=True)]


def _qwen2_5_omni(model: Any, features: Any, lengths: list[int]) -> Sequence[Any]:
    _, counts = model.model.audio_tower._get_feat_extract_output_lengths(torch.tensor(lengths))
    return _unpadded_by_itself(model, features, lengths, counts)


def _qwen3_omni(model: Any, features: Any, lengths: list[int]) -> Sequence[Any]:
    from transformers.models.qwen3_omni_moe import modeling_qwen3_omni_moe as library

    window = model.config.audio_config.n_window
    counts = library._get_feat_extract_output_lengths(torch.tensor(lengths), window)
    return _unpadded_by_itself(model, features, lengths, counts)


def _unpadded_by_itself(model: Any, features: Any, lengths: list[int], counts: Any) -> list[Any]:
    real = _up_to(lengths, features.shape[-1], features.device).long()
    joined = model.get_audio_features(features, real, return_dict=True).last_hidden_state
    return list(joined.split(counts.tolist()))


def _whole_windows(model: Any, features: Any, lengths: list[int]) -> Sequence[Any]:
    joined = model.model.get_audio_features(features, return_dict=True).pooler_output
    return list(joined.chunk(len(lengths)))


def _up_to(lengths: list[int], width: int, device: Any) -> Any:
    return to_device(torch.arange(width) < torch.tensor(lengths)[:, None], device)


#: By ``model_type``. In each of these, audio embeddings replace their tokens and nothing else
#: differs from text. Gemma 3n also embeds the token ids at every layer, so it is not here.
ENCODERS = {
    "qwen2_audio": AudioEncoder(_trimmed_whisper, "feature_attention_mask"),
    "audioflamingo3": AudioEncoder(_trimmed_whisper, "input_features_mask"),
    "qwen2_5_omni_thinker": AudioEncoder(_qwen2_5_omni, "feature_attention_mask"),
    "qwen3_omni_moe_thinker": AudioEncoder(_qwen3_omni, "feature_attention_mask"),
    "voxtral": AudioEncoder(_whole_windows, None),
}
