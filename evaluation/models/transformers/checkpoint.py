"""Where a model's weights come from: the Hub, a folder, or the caller's memory."""

import gc
import importlib.util
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import accelerate
import torch
import transformers
import xxhash
from huggingface_hub import constants, errors

from vocaleval._errors import InputError, RunError, describe, unknown_name
from vocaleval.evaluation.models.options import ModelOptions
from vocaleval.evaluation.models.transformers.families import FAMILIES, family_of
from vocaleval.loaders import launch

_log = logging.getLogger("vocaleval")

_DTYPES = {
    "auto": "auto",
    **dict.fromkeys(("float32", "fp32"), "float32"),
    **dict.fromkeys(("bfloat16", "bf16"), "bfloat16"),
    **dict.fromkeys(("float16", "fp16"), "float16"),
}
_DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential", "cpu", "cuda", "mps", "xpu")
_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt", ".tiktoken", ".py")
_TRAINING_FILES = ("trainer_state", "training_args", "optimizer", "scheduler", "all_results")


class Checkpoint:
    """A Hub id or folder. Its configuration is read at once, and its weights on ``load``."""

    def __init__(self, spec: str, options: ModelOptions) -> None:
        self.name = spec
        self._options = options
        self._path = Path(spec).expanduser()
        self._is_folder = self._path.is_dir()
        if (options.dtype or "auto") not in _DTYPES:
            raise unknown_name("--dtype", options.dtype, _DTYPES)
        if (options.device_map or "auto").partition(":")[0] not in _DEVICE_MAPS:
            raise unknown_name("--device-map", options.device_map, _DEVICE_MAPS)
        if self._is_folder and options.revision:
            raise InputError(f"--revision applies to the Hub, and {spec} is a folder. Drop it.")
        if self._is_folder and not (self._path / "config.json").is_file():
            raise InputError(f"{spec} has no config.json. Give a folder made by save_pretrained.")

        self._location = str(self._path) if self._is_folder else spec
        self._revision = None
        self._packages: tuple[str, ...] = ()
        with self._explained():
            if not self._is_folder:
                # Every later file comes from this commit, even if the branch moves meanwhile.
                file = transformers.utils.cached_file(
                    spec, "config.json", revision=options.revision
                )
                if file is None:
                    raise InputError(f"{spec} has no config.json. Name a Transformers model.")
                self._revision = Path(file).parent.name
            self.config = self._from_pretrained(transformers.AutoConfig)
        self._packages = family_of(self.config).packages
        self.is_classifier = _is_classifier(self.config, self.config.architectures or ())
        self._loaded: tuple[Any, Any] | None = None
        self._is_text_only = not (self.is_classifier or _takes_audio(self.config))
        if self._is_text_only and not (options.trust_remote_code or options.judge):
            raise InputError(
                f"{spec} is a {self.config.model_type!r} model: text-only, or at least not one "
                "that takes audio with a prompt. Use an audio language model, or an audio "
                "classifier."
            )
        self._is_text_only &= options.judge

        self._dtype = _DTYPES[options.dtype or "auto"]
        if self._dtype == "auto" and self.config.dtype is not None:
            self._dtype = str(self.config.dtype).removeprefix("torch.")

    def identity(self) -> dict[str, Any]:
        """Name the content by its commit, or for a folder by a hash of its files."""
        if not self._is_folder:
            content = f"commit {self._revision}"
            return {"content": content, "revision": self._revision, "precision": self._dtype}
        return {"content": f"files {folder_hash(self._path)}", "precision": self._dtype}

    def load(self) -> tuple[Any, Any]:
        """Return the model, on the device that accelerate picks, and its processor."""
        self._loaded = self._loaded or self._load()
        return self._loaded

    def release(self) -> None:
        """Free the weights. Whoever loaded them must have let go of them first."""
        self._loaded = None
        gc.collect()
        accelerate.utils.memory.clear_device_cache()

    def _load(self) -> tuple[Any, Any]:
        if launch.rank():
            transformers.logging.disable_progress_bar()
        else:
            _log.info("Loading %s", self.name)
        with self._explained():
            if self.is_classifier:
                processor = self._from_pretrained(transformers.AutoFeatureExtractor)
            elif self._is_text_only:
                processor = self._from_pretrained(transformers.AutoTokenizer)
            else:
                processor = self._from_pretrained(transformers.AutoProcessor)
                require_audio_processor(processor, self.name)
            model, report = self._from_pretrained(
                self._model_class(),
                dtype=self._dtype,
                device_map=self._options.device_map or self._default_device(),
                output_loading_info=True,
            )
        # The embedding that masks frames in training is often left out, and is never used here.
        if missing := sorted(k for k in report["missing_keys"] if "masked_spec_embed" not in k):
            raise InputError(
                f"{self.name} lacks {len(missing)} of its weights, such as {missing[0]}, which "
                "would be random. Save the whole model again."
            )
        return model, processor

    def _default_device(self) -> Any:
        # A judge has the machine to itself, and the official one is larger than most GPUs.
        spread = self._options.judge and torch.cuda.device_count() > 1
        if spread or launch.world_size() == 1:
            return "auto" if spread else accelerate.PartialState().device
        # Asking accelerate would start a process group, which waits for every rank.
        if not torch.accelerator.is_available():
            return torch.device("cpu")
        index = launch.local_rank() % torch.accelerator.device_count()
        torch.accelerator.set_device_index(index)
        return torch.device(torch.accelerator.current_accelerator().type, index)

    def _model_class(self) -> Any:
        if self._is_text_only:
            return transformers.AutoModelForCausalLM
        if self.is_classifier:
            return transformers.AutoModelForAudioClassification
        remote = getattr(self.config, "auto_map", None) or {}
        if self._options.trust_remote_code and self.config.model_type not in FAMILIES:
            for task in ("ForMultimodalLM", "ForSeq2SeqLM", "ForCausalLM", ""):
                if f"AutoModel{task}" in remote:
                    return getattr(transformers, f"AutoModel{task}")
        return getattr(transformers, family_of(self.config).model_class)

    def _from_pretrained(self, loader: Any, **arguments: Any) -> Any:
        return loader.from_pretrained(
            self._location,
            revision=self._revision or "main",
            trust_remote_code=self._options.trust_remote_code,
            **arguments,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> Exception:
        name, cause = self.name, describe(error)
        chain: list[BaseException] = [error]
        while earlier := chain[-1].__cause__ or chain[-1].__context__:
            chain.append(earlier)

        def caused_by(*kinds: type[BaseException]) -> bool:
            return any(isinstance(link, kinds) for link in chain)

        if caused_by(errors.GatedRepoError):
            return InputError(
                f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run "
                "`hf auth login` or set HF_TOKEN."
            )
        if caused_by(errors.RevisionNotFoundError):
            return InputError(
                f"{name} has no revision {self._options.revision!r}. Check --revision."
            )
        if caused_by(errors.RepositoryNotFoundError, errors.HFValidationError):
            return InputError(
                f"{name!r} is neither a folder nor a model on the Hub. Check the name; for a "
                "private model run `hf auth login` or set HF_TOKEN."
            )
        if caused_by(errors.LocalEntryNotFoundError):
            remedy = f"Run `hf download {name}` where there is internet, or give a folder."
            if constants.HF_HUB_OFFLINE:
                return InputError(f"{name} is not cached, and HF_HUB_OFFLINE is set. {remedy}")
            return RunError(f"{name} is not cached, and the Hub did not supply it. {remedy}")
        if caused_by(MemoryError, torch.OutOfMemoryError):
            return RunError(
                f"{name} does not fit in memory. Try --dtype bfloat16, or --device-map auto to "
                "spread it over several GPUs."
            )
        if "trust_remote_code" in str(error):
            return InputError(
                f"{name} brings its own code, which would run on this machine. If you trust "
                "it, pass --trust-remote-code."
            )
        if absent := [package for package in self._packages if not _is_installed(package)]:
            quoted = " ".join(f'"{p}"' if "[" in p else p for p in absent)
            return InputError(f"{name} needs more libraries. Run: pip install {quoted}")
        if caused_by(ImportError):
            return InputError(f"{name} needs a library that is missing or broken: {cause}")
        return InputError(
            f"Cannot load {name}: {cause} Check that Transformers' auto classes can load it. "
            "If not, use --model python:module:function."
        )


class InMemory:
    """A model that the caller loaded."""

    def __init__(self, model: Any, processor: Any) -> None:
        model = unwrapped(model)
        self.name = getattr(model, "name_or_path", "") or type(model).__name__
        self.config = model.config
        self.is_classifier = _is_classifier(self.config, [type(model).__name__])
        if not self.is_classifier:
            require_audio_processor(processor, self.name)
        self._model = getattr(model, "thinker", model)
        self._processor = processor

    def identity(self) -> dict[str, Any]:
        """Name the content by a hash of the weights as they are now, and its template or labels."""
        labels = self.config.id2label if self.is_classifier else None
        digest = xxhash.xxh3_128(json.dumps(labels or self._processor.chat_template).encode())
        for name, tensor in self._model.state_dict().items():
            digest.update(name.encode())
            if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
                digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
        precision = str(self._model.dtype).removeprefix("torch.")
        return {"content": f"weights {digest.hexdigest()}", "precision": precision}

    def load(self) -> tuple[Any, Any]:
        """Return the model and its processor, where the caller put them."""
        return self._model, self._processor

    def release(self) -> None:
        """Leave the caller's model where it is."""


def folder_hash(folder: Path) -> str:
    """Hash the files that make up a model, and not those that only record its training."""
    digest = xxhash.xxh3_128()
    for path in sorted(folder.iterdir()):
        if path.suffix in _MODEL_FILES and not path.name.startswith(_TRAINING_FILES):
            digest.update(path.name.encode())
            with path.open("rb") as file:
                while block := file.read(1 << 24):
                    digest.update(block)
    return digest.hexdigest()


def unwrapped(model: Any) -> Any:
    """Return the model inside PEFT's wrapper, which has the adapter's layers in it."""
    if not hasattr(model, "get_base_model"):
        return model
    if model.active_peft_config.is_prompt_learning:
        raise InputError(
            "An adapter that learns a prompt is not supported. Use --model python:module:function."
        )
    return model.get_base_model()


def audio_extractor(processor: Any) -> Any:
    """Return the part of a processor that takes audio, or None."""
    return getattr(processor, "feature_extractor", None) or getattr(
        processor, "audio_processor", None
    )


def require_audio_processor(processor: Any, name: str) -> None:
    """Refuse a processor that cannot take both audio and text."""
    if audio_extractor(processor) is None or not hasattr(processor, "tokenizer"):
        raise InputError(
            f"{name} has no processor for audio and text (found {type(processor).__name__}), so "
            "it is text-only or incomplete. Use an audio language model, and its AutoProcessor."
        )


def _is_classifier(config: Any, classes: Iterable[str]) -> bool:
    kinds = transformers.models.auto.modeling_auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES
    return config.model_type in kinds and any(name.endswith("Classification") for name in classes)


def _takes_audio(config: Any) -> bool:
    def mentions_audio(entries: dict[str, Any]) -> bool:
        return any(
            any(word in key for word in ("audio", "speech", "sound"))
            or (isinstance(value, dict) and mentions_audio(value))
            for key, value in entries.items()
            if isinstance(key, str)
        )

    return config.model_type in FAMILIES or mentions_audio(config.to_dict())


def _is_installed(package: str) -> bool:
    module = package.partition("[")[0].replace("-", "_")
    return importlib.util.find_spec({"pillow": "PIL"}.get(module, module)) is not None
