"""Putting LoRA layers in a model, computing its loss, and checking that each layer learns."""

import functools
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from vocaleval import _compat
from vocaleval._errors import RunError
from vocaleval._keywords import option
from vocaleval._util.files import write_json
from vocaleval.evaluation.models.transformers.devices import audio_dtype, input_device, on_device
from vocaleval.evaluation.models.transformers.inputs import Inputs
from vocaleval.evaluation.models.transformers.peft_adapter import REPLACES_OWN
from vocaleval.evaluation.training.recipe import Recipe

_SPARE_FRAMES = 4  # An encoder's two convolutions look this far past the last real frame.


def with_lora(model: Any, example: Inputs, recipe: Recipe, revision: str | None) -> Any:
    """Return PEFT's wrapper, with LoRA in the layers of the recipe's scope.

    A family's own audio adapter is taken into the new one, at its own rank, and trained further.
    """
    import peft

    own = _take_off_adapter(model)
    _freeze(model)
    head = _head_of(model)
    targets = [name for name, module in model.named_modules() if module is head]
    if recipe.scope == "all":
        targets = _linear_layers_in_use(model, example)
    config = peft.LoraConfig(
        r=recipe.rank,
        lora_alpha=recipe.alpha,
        lora_dropout=recipe.dropout,
        target_modules=sorted({*targets, *own}),
        rank_pattern={re.escape(name): layer.r["default"] for name, layer in own.items()},
        alpha_pattern={re.escape(name): _alpha(layer) for name, layer in own.items()},
        task_type="CAUSAL_LM",
    )
    with warnings.catch_warnings():  # A tied head matters only to a merge, and we make none.
        warnings.filterwarnings("ignore", ".*tie_word_embeddings")
        adapted = peft.get_peft_model(model, config, revision=revision)
    for name, layer in own.items():
        for part in ("lora_A", "lora_B"):
            new = model.get_submodule(f"{name}.{part}").requires_grad_(name in targets)
            new.load_state_dict(getattr(layer, part).state_dict())
    save = adapted.save_pretrained

    def save_pretrained(folder: str, **options: Any) -> None:
        # PEFT would store the whole of a head that has an adapter, though it does not change.
        save(folder, save_embedding_layers=False, **options)
        if own:
            write_json(Path(folder, REPLACES_OWN), {"replaces_the_adapter_of_its_base": True})

    adapted.save_pretrained = save_pretrained
    return adapted


def answer_loss(model: Any, inner: Any, example: Inputs) -> Any:
    """Return the mean cross-entropy of one example's answer. The head runs on nothing else.

    ``model`` is what to call, and ``inner`` is the Transformers model within it.
    """
    inputs = on_device(example, input_device(inner), audio_dtype(inner))
    labels = inputs.pop("labels")[0]
    answer = labels[labels >= 0]

    def before_answer_tokens(_: Any, given: tuple[Any, ...]) -> Any:
        return given[0][:, -len(answer) - 1 : -1]

    head = _head_of(inner)
    with head.register_forward_pre_hook(before_answer_tokens), _short_window(inner, inputs):
        logits = model(**inputs, use_cache=False).logits[0]
    return torch.nn.functional.cross_entropy(logits.float(), answer.to(logits.device))


class GradientCheck(transformers.TrainerCallback):  # type: ignore[misc]
    """Stops training if a gradient is not finite, or if some adapter has none at the start."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """A run that resumes has passed the check already."""
        self._has_passed = state.global_step > 0

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Look at the gradients of a step, before they change any weight."""
        trained = {n: p.grad for n, p in kwargs["model"].named_parameters() if p.requires_grad}
        norm = torch.nn.utils.get_total_norm([g for g in trained.values() if g is not None])
        if not norm.isfinite():
            if args.fp16:  # The Trainer skips this step, and scales the next loss less.
                return
            raise RunError(
                f"The gradient is not finite at step {state.global_step + 1}. Train again with a "
                f"lower {option('learning_rate')}, or with {option('dtype', 'float32')}."
            )
        if self._has_passed:
            return
        # LoRA's B starts at zero, and so does the gradient of its A.
        idle = [n for n, g in trained.items() if g is None or ("lora_B" in n and not g.any())]
        if idle:
            raise RunError(
                f"{len(idle)} of the adapter's {len(trained)} weights get no gradient, such as "
                f"{idle[0]}, so they would not learn. Try {option('dtype', 'float32')}, or "
                f"{option('scope', 'head')}."
            )
        self._has_passed = True


def _head_of(model: Any) -> Any:
    """Return the output layer, which some families leave to their language model to name."""
    parts = (part for part in model.modules() if hasattr(part, "get_output_embeddings"))
    return next(head for part in parts if (head := part.get_output_embeddings()) is not None)


def _freeze(model: Any) -> None:
    """Fix the base's weights, and have it train with the layers and statistics of a test."""
    for module in model.requires_grad_(False).modules():
        if getattr(module, "track_running_stats", False):  # A batch is only one clip.
            module.eval().train = lambda mode=True: None
        if getattr(module, "layerdrop", 0):  # A skipped layer's adapter would have no gradient.
            module.layerdrop = 0.0
    model.train()  # Gemma 3n then reads some layers' weights without calling those layers.


def _take_off_adapter(model: Any) -> dict[str, Any]:
    """Remove and return the layers of an adapter that a family is published with."""
    layers = {name: module for name, module in model.named_modules() if hasattr(module, "lora_A")}
    for name, layer in layers.items():
        model.set_submodule(name, layer.base_layer)
    vars(model).pop("peft_config", None)
    return layers


def _alpha(layer: Any) -> float:
    return float(layer.scaling["default"] * layer.r["default"])


def _linear_layers_in_use(model: Any, example: Inputs) -> list[str]:
    """Name the linear layers that the loss depends on. That leaves out any vision tower."""
    used: set[str] = set()

    def mark(name: str, _: Any, given: Any, output: Any) -> Any:
        if not torch.is_tensor(output):  # A router that is a linear layer in name only.
            return output
        output = output + output.new_zeros((), requires_grad=True)
        if output.requires_grad and given[0].any():
            output.register_hook(lambda gradient: used.add(name) if gradient.any() else None)
        return output

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Linear):
                hooks.enter_context(module.register_forward_hook(functools.partial(mark, name)))
        answer_loss(model, model, example).backward()
    return sorted(used)


@contextmanager
def _short_window(model: Any, inputs: Inputs) -> Iterator[None]:
    """Cut Qwen2-Audio's 30 s of features down to the clip. Its encoder masks the rest anyway."""
    if model.config.model_type != "qwen2_audio":
        yield
        return
    tower = _compat.qwen2_audio_parts(model)[0]
    table, whole = tower.embed_positions, tower.embed_positions.weight
    frames = int(inputs["feature_attention_mask"].sum(-1).max())
    positions = min((frames + _SPARE_FRAMES + 1) // 2, len(whole))
    for name in ("input_features", "feature_attention_mask"):
        inputs[name] = inputs[name][..., : 2 * positions]
    table.weight = torch.nn.Parameter(whole[:positions], requires_grad=False)
    tower.config.max_source_positions = positions
    try:
        yield
    finally:
        table.weight, tower.config.max_source_positions = whole, len(whole)
