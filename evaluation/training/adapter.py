"""Training one adapter with the ``Trainer``, in a folder that resumes."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import accelerate
import torch
import transformers

from vocaleval import _compat
from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util import launch
from vocaleval._util.progress import progress_bar
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.steps import TRAINER_STATE
from vocaleval.evaluation.inference.ranks.agreement import require_same_work
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.ranks.launched import launched_ranks
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.models.transformers.adapter import TransformersModel
from vocaleval.evaluation.models.transformers.devices import input_device
from vocaleval.evaluation.models.transformers.families import needs_audio_adapter
from vocaleval.evaluation.models.transformers.inputs import Inputs, short_clips_explained
from vocaleval.evaluation.models.transformers.opening import open_checkpoint
from vocaleval.evaluation.models.transformers.peft_adapter import AdapterCheckpoint
from vocaleval.evaluation.models.transformers.peft_loading import ADAPTER_CONFIG, require_peft
from vocaleval.evaluation.models.transformers.peft_merged import WeightsBesideAdapter
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.training.collator import AnswerCollator
from vocaleval.evaluation.training.examples import Examples
from vocaleval.evaluation.training.lora import GradientCheck, answer_loss, with_lora
from vocaleval.evaluation.training.recipe import Recipe

_CHECKPOINTS = 10


class Base:
    """The model to train on, with its ``LoadingOptions``. No weights are loaded until it trains."""

    def __init__(self, spec: Any, options: Mapping[str, Any]) -> None:
        self._spec, self._options = spec, dict(options)
        is_named = isinstance(spec, str | os.PathLike)
        if not (is_named and isinstance(self.backend(), TransformersModel)):
            raise InputError(
                f"{spec if is_named else 'This model'} cannot be trained. Give the Hub id or the "
                "folder of a Transformers audio language model, which the adapter will name."
            )
        require_peft(f"Training {spec}")
        path = Path(spec).expanduser()
        loading = {name: value for name, value in options.items() if name != "batch_size"}
        # The adapter names its base in this way, and must find it from any directory.
        location = str(path.resolve()) if path.is_dir() else str(spec)
        self.weights = open_checkpoint(location, loading.pop("revision", None), **loading)
        is_foreign = not needs_audio_adapter(self.weights.config)
        if isinstance(self.weights, AdapterCheckpoint) or (
            isinstance(self.weights, WeightsBesideAdapter) and is_foreign
        ):
            raise InputError(f"{spec} has an adapter. Give its base, or merge it and save that.")

    def backend(self, adapter: Path | None = None) -> Backend:
        """Return the base as ``run`` would ask it, or an adapter that was trained on it."""
        if adapter is None:
            return get_model(self._spec, **self._options)
        options = {name: value for name, value in self._options.items() if name != "revision"}
        return get_model(str(adapter), **options)

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """Its content, revision and precision."""
        return self.weights.fingerprint()


@contextmanager
def training_ranks(out: Path, device_map: str | None) -> Iterator[Ranks]:
    """Yield a launcher's processes, or this one alone. All of them must make this call."""
    if launch.world_size() > 1:
        # Gradients go through the default group, so Accelerate must make it before we make ours.
        accelerate.PartialState(cpu=device_map == "cpu" or not torch.accelerator.is_available())
    with launched_ranks(True, out, device_map) as ranks:
        yield ranks


def check_folder(base: Base, examples: Examples, recipe: Recipe, out: Path) -> RunFolder:
    """Return an adapter's folder, unless it holds other work or the processes cannot share it."""
    if recipe.clips_per_step % launch.world_size():
        raise InputError(
            f"{launch.world_size()} processes cannot share the {recipe.clips_per_step} clips of a "
            f"step evenly. Set {option('clips_per_step')} to a multiple of {launch.world_size()}."
        )
    settings = asdict(replace(recipe, steps=recipe.steps_for(examples.epoch)))
    identity = {
        "model": base.fingerprint["content"],
        "dtype": str(base.fingerprint["precision"]),
        **examples.identity,
        **{name.replace("_", " "): str(value) for name, value in settings.items()},
    }
    signature = Signature("adapter", identity)
    folder = _AdapterFolder(out, {"recipe": settings}, signature, name=layout.TRAINING)
    folder.check()
    return folder


def is_trained(out: Path) -> bool:
    """Tell whether a folder has a finished adapter."""
    return (out / ADAPTER_CONFIG).is_file() and (out / TRAINER_STATE).is_file()


def train_adapter(base: Base, examples: Examples, recipe: Recipe, out: Path, ranks: Ranks) -> None:
    """Make ``out`` a PEFT adapter's folder, with its checkpoints. Finished work is kept."""
    folder = check_folder(base, examples, recipe, out)
    require_same_work(ranks, {"training": (folder, "")})
    with ExitStack() as stack:
        ranks.on_first(lambda: bool(stack.enter_context(folder.held())))
        if ranks.on_first(lambda: is_trained(out)):
            return
        stack.callback(base.weights.release)
        ranks.on_first(lambda: folder.begin(None, {}, ranks.size))
        ranks.require_visible(out / layout.TRAINING)
        _train(base, examples, recipe, out, ranks.on_first(lambda: _last_checkpoint(out)))
        ranks.gather(None)


class _AdapterFolder(RunFolder):
    def _holds_work(self) -> bool:
        assert self.path
        patterns = ("checkpoint-*", ADAPTER_CONFIG, TRAINER_STATE, "config.json")
        return any(any(self.path.glob(pattern)) for pattern in patterns)


def _last_checkpoint(out: Path) -> str | None:
    """Return the latest whole checkpoint. Any that was cut short is removed."""
    saved = [path for path in out.iterdir() if re.fullmatch(r"checkpoint-\d+", path.name)]
    for path in sorted(saved, key=lambda path: -int(path.name.partition("-")[2])):
        try:
            transformers.TrainerState.load_from_json(str(path / TRAINER_STATE))
        except (OSError, ValueError):
            shutil.rmtree(path)
        else:
            return str(path)
    return None


def _train(base: Base, examples: Examples, recipe: Recipe, out: Path, resume: str | None) -> None:
    model, processor = base.weights.load()
    collator, device = AnswerCollator(processor, truncate=recipe.truncate), input_device(model)
    steps = recipe.steps_for(examples.epoch)

    def encode(positions: list[int]) -> Inputs:
        request, answer = examples.at(*positions)
        with short_clips_explained(request):
            return collator.encode(request, answer)

    encode([examples.longest])  # If it is refused, no step has been wasted.
    arguments = transformers.TrainingArguments(
        str(out),
        max_steps=steps,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="constant",
        per_device_train_batch_size=1,
        gradient_accumulation_steps=recipe.clips_per_step // launch.world_size(),
        seed=recipe.seed,
        save_steps=-(-steps // _CHECKPOINTS),
        logging_steps=-(-steps // 100),
        use_cpu=device.type == "cpu",
        fp16=model.dtype == torch.float16 and device.type != "cpu",
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
        remove_unused_columns=False,
        label_names=["labels"],
        report_to="none",
        disable_tqdm=True,
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # More GPUs take a launcher, and not DataParallel.
    transformers.set_seed(recipe.seed)
    adapted = with_lora(model, encode([0]), recipe, base.fingerprint["revision"])
    if device.type != "cpu" and model.supports_gradient_checkpointing:
        _compat.checkpoint_activations(model)
    trainer = _Trainer(
        adapted,
        arguments,
        data_collator=encode,
        train_dataset=range(steps * recipe.clips_per_step),
        callbacks=[GradientCheck(), _Progress()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(resume_from_checkpoint=resume)
    trainer.save_model()
    trainer.save_state()


class _Trainer(transformers.Trainer):  # type: ignore[misc]
    """Takes the examples in order, one at a time, and gives each the same weight in its step."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.model_accepts_loss_kwargs = False  # So the Trainer takes the mean of our losses.

    def _get_train_sampler(self, *_: Any) -> Any:
        return torch.utils.data.SequentialSampler(self.train_dataset)

    def compute_loss(self, model: Any, inputs: Inputs, *_: Any, **__: Any) -> Any:
        return answer_loss(model, self.model.get_base_model(), inputs)


class _Progress(transformers.TrainerCallback):  # type: ignore[misc]
    """Shows the steps and the loss on standard error, as our other bars do."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        quiet = not state.is_world_process_zero
        self._bar = progress_bar("Training", args.max_steps, state.global_step, "step", quiet=quiet)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.log_history:
            self._bar.set_postfix(loss=state.log_history[-1].get("loss"), refresh=False)
        self._bar.update()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.close()
