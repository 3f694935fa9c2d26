"""Stand-ins for libraries that do not import beside the CPU build of torch."""

from contextlib import contextmanager
from unittest import mock

import torch
import transformers as tf


@contextmanager
def no_vision_libraries():
    """Stand in for Gemma 3n's vision tower, which needs timm and which audio never uses."""
    original = tf.AutoModel.from_config

    def from_config(config, **kwargs):
        is_vision = config.model_type == "gemma3n_vision"
        return torch.nn.Identity() if is_vision else original(config, **kwargs)

    with mock.patch.object(tf.AutoModel, "from_config", from_config):
        yield
