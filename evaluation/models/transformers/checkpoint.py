"""A model's checkpoint, on the Hub or in a folder."""

import gc
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import accelerate
import transformers
import xxhash
from huggingface_hub import constants, errors

from vocaleval import _compat
from vocaleval._errors import InputError, RunError, unknown_name
from vocaleval._keywords import option
from vocaleval._util import launch
from vocaleval.evaluation.models.transformers import load_errors, precision, routes
from vocaleval.evaluation.models.transformers.arguments import checked_model_args
from vocaleval.evaluation.models.transformers.devices import device_map_for
from vocaleval.evaluation.models.transformers.families import (
    FAMILIES,
    family_of,
    needs_audio_adapter,
    require_scorable,
)
from vocaleval.evaluation.models.transformers.inputs import require_audio_processor
from vocaleval.evaluation.models.transformers.peft_loading import ADAPTER_CONFIG, SavedAdapter

_log = logging.getLogger("vocaleval")

_DTYPES = {
    "auto": "auto",
    **dict.fromkeys(("float32", "fp32"), "float32"),
    **dict.fromkeys(("bfloat16", "bf16"), "bfloat16"),
    **dict.fromkeys(("float16", "fp16"), "float16"),
}
_DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential", "cpu", "cuda", "mps", "xpu")
_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt", ".tiktoken", ".py")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_TRAINING_FILES = ("trainer_state", "training_args", "optimizer", "scheduler", "all_results")


class Checkpoint:
    """A Hub id or folder. Its configuration is read at once, and its weights on ``load``."""

    def __init__(
        self,
        spec: str,
        revision: str | None = None,
        *,
        dtype: Any = None,
        device_map: str | None = None,
        trust_remote_code: bool = False,
        judge: bool = False,
        probed: bool = False,
        part: str | None = None,
        model_args: Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self._model_args = spec, checked_model_args(model_args or {})
        self._asked_revision, self._asked_device_map = revision, device_map
        self._trust_remote_code, self._is_judge = trust_remote_code, judge
        self._reads_only = judge or part == "llm"
        self._path = Path(spec).expanduser()
        self._is_folder = self._path.is_dir()
        if (dtype := str(dtype or "auto").removeprefix("torch.")) not in _DTYPES:
            raise unknown_name(option("dtype"), dtype, _DTYPES)
        if (device_map or "auto").partition(":")[0] not in _DEVICE_MAPS:
            raise unknown_name(option("device_map"), device_map, _DEVICE_MAPS)
        if self._is_folder and revision:
            raise InputError(
                f"{option('revision')} applies to the Hub, and {spec} is a folder. Drop it."
            )
        if self._is_folder and not (self._path / "config.json").is_file():
            raise InputError(f"{spec} has no config.json. {_folder_advice(self._path)}")

        self._stamps = {self._path: stamp_of(self._path)}
        self._location = str(self._path) if self._is_folder else spec
        self._folder, self._revision = self._path, None
        self._packages: tuple[str, ...] = ()
        with self._explained():
            if not self._is_folder:
                # Every later file comes from this commit, even if the branch moves meanwhile.
                file = transformers.utils.cached_file(spec, "config.json", revision=revision)
                if file is None:
                    raise InputError(f"{spec} has no config.json. Name a Transformers model.")
                self._folder = Path(file).parent
                self._revision = self._folder.name
            # Before any code of the checkpoint's own is needed, or run.
            settings = _compat.config_settings(self._location, self._revision)
            routes.require_class(settings, self._location, revision)
            require_scorable(kind := settings.get("model_type", ""), spec)
            _compat.require_readable_config(settings, spec, is_listed=kind in FAMILIES)
            if not (kind in transformers.CONFIG_MAPPING or trust_remote_code or self._reads_only):
                self._require_processor_for_own_code(settings)
            self.config = self._read_config()
        self._quantisation = precision.quantisation_of(self.config)
        self._packages = family_of(self.config).packages + precision.packages_for(self.config)
        if not trust_remote_code:  # Such code may register a method of its own.
            precision.require_known_method(self.config, spec)
        self._own_adapter = self._find_own_adapter()
        self.is_classifier = is_classifier(self.config, self.config.architectures or ())
        self._loaded: tuple[Any, Any] | None = None
        self.is_encoder = probed and (self.is_classifier or is_encoder(self.config))
        self.is_recogniser = part == "asr" and _is_recogniser(self.config)
        self._is_text_only = not (
            self.is_classifier or self.is_encoder or self.is_recogniser or _takes_audio(self.config)
        )
        if part == "asr" and not (self.is_recogniser or self.config.model_type in FAMILIES):
            raise InputError(
                f"{spec} does not transcribe speech. Name a Whisper or CTC model, such as "
                "openai/whisper-tiny. In a cascade it comes first: cascade:ASR+LLM."
            )
        if self._reads_only and (self.is_classifier or is_encoder(self.config)):
            raise InputError(f"{spec} cannot read text. Name a language model in its place.")
        if self._is_text_only and not (trust_remote_code or self._reads_only):
            raise InputError(
                f"{spec} is a {self.config.model_type!r} model: text-only, or at least not one "
                "that takes audio with a prompt. Use an audio language model, or an audio "
                f"classifier, or make it a part of cascade:ASR+LLM. {routes.serving_advice()}"
            )
        self._is_text_only &= self._reads_only

        self._dtype = _DTYPES[dtype]
        if self._dtype == "auto" and (stored := _compat.stored_dtype(self.config)) is not None:
            self._dtype = precision.dtype_name(stored)

    def fingerprint(self) -> dict[str, Any]:
        """Name the content by its commit, or for a folder by a hash of its files.

        The precision is the one that is asked for, which is ``auto`` if nobody names any.
        """
        content = (
            f"files {folder_hash(self._path)}" if self._is_folder else f"commit {self._revision}"
        )
        if self._is_folder and self._own_adapter:
            content += f" with {self._own_adapter} {folder_hash(self._path / self._own_adapter)}"
        return {"content": content, "revision": self._revision, "precision": self._dtype}

    def precision(self) -> str:
        """Describe the precision of the model as it was loaded."""
        return precision.precision_of(self.load()[0], stored_as=self._quantisation)

    def load(self) -> tuple[Any, Any]:
        """Return the model, on the device that accelerate picks, and its processor."""
        if self._loaded is None:
            loaded = self._load()
            for folder, stamp in self._stamps.items():
                if stamp_of(folder) != stamp:  # The fingerprint may be of other weights.
                    raise InputError(f"{folder} changed while it was read. Rerun once it is saved.")
            self._loaded = loaded
        return self._loaded

    def release(self) -> None:
        """Free the weights. Whoever loaded them must have let go of them first."""
        self._loaded = None
        gc.collect()
        accelerate.utils.memory.clear_device_cache()

    def _require_processor_for_own_code(self, settings: Mapping[str, Any]) -> None:
        """Do not ask for trust in code that could not be given audio anyway."""
        classes = settings.get("auto_map") or {}
        files = (find_file(self._location, name, self._revision) for name in _PROCESSOR_FILES)
        if classes and "AutoProcessor" not in classes and not any(files):
            raise InputError(
                f"{self.name} brings its own code, but no processor that could give it audio. "
                f"{routes.serving_advice()}"
            )

    def _read_config(self) -> Any:
        return self._from_pretrained(transformers.AutoConfig)

    def _load(self) -> tuple[Any, Any]:
        processor, model = self._load_processor(), self._load_model()
        if self._own_adapter is not None:
            SavedAdapter(self.name, self._location, self._revision, self._own_adapter).apply(model)
        return model, processor

    def _load_processor(self) -> Any:
        with self._explained():
            if self.is_classifier or self.is_encoder:
                return self._from_pretrained(transformers.AutoFeatureExtractor)
            if self._is_text_only:
                return self._from_pretrained(transformers.AutoTokenizer)
            processor = self._from_pretrained(transformers.AutoProcessor)
        require_audio_processor(processor, self.name)
        return processor

    def _load_model(self, **settings: Any) -> Any:
        if launch.rank():
            transformers.logging.disable_progress_bar()
        else:
            _log.info("Loading %s", self.name)
        with self._explained(), ExitStack() as stack:
            if thinker := self._thinker_config():
                settings["config"] = thinker
            if find_file(self._location, ADAPTER_CONFIG, self._revision):
                # Transformers would apply the adapter unchecked, and hide the model's own report.
                settings |= stack.enter_context(_compat.adapter_hidden(self._location))
            model, report = self._from_pretrained(
                self._model_class(),
                **_compat.dtype_argument(self._dtype),
                device_map=device_map_for(self._asked_device_map, is_judge=self._is_judge),
                output_loading_info=True,
                **(settings | dict(self._model_args)),
            )
            precision.require_scales_used(model, report["unexpected_keys"], self.name)
            precision.require_scales_stored(self._folder, self.name)
        # Some versions list the keys alone, and others each key with its shapes.
        resized = (key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])
        # The embedding that masks frames in training is often left out, and is never used here.
        self._require_weights(
            sorted(k for k in (*report["missing_keys"], *resized) if "masked_spec_embed" not in k)
        )
        return model

    def _require_weights(self, missing: list[str]) -> None:
        if missing:
            raise InputError(
                f"{self.name} lacks {len(missing)} of its weights, such as {missing[0]}, which "
                "would be random. Save the whole model again."
            )

    def _find_own_adapter(self) -> str | None:
        """Return the subfolder of the adapter that a family needs for audio. The top one is ''."""
        if self._reads_only or not needs_audio_adapter(self.config):
            return None
        subfolder = family_of(self.config).audio_adapter or ""
        file = f"{subfolder}/{ADAPTER_CONFIG}".lstrip("/")
        if not find_file(self._location, file, self._revision):
            raise InputError(
                f"{self.name} lacks {file}, the adapter without which it mishears audio. Fetch "
                "the whole repository. If the adapter was merged into the weights, load the model "
                "yourself and pass it to vocaleval.run."
            )
        return subfolder

    def _thinker_config(self) -> Any:
        """Return a quantised Omni thinker's configuration, which would lack the quantisation."""
        thinker = getattr(self.config, "thinker_config", None)
        if thinker is None or not getattr(self.config, "quantization_config", None):
            return None
        thinker.quantization_config = precision.for_thinker(self.config.quantization_config)
        return thinker

    def _model_class(self) -> Any:
        is_seq2seq = self.config.is_encoder_decoder
        if self._is_text_only:
            return getattr(transformers, f"AutoModelFor{'Seq2SeqLM' if is_seq2seq else 'CausalLM'}")
        if self.is_recogniser:
            return getattr(transformers, f"AutoModelFor{'SpeechSeq2Seq' if is_seq2seq else 'CTC'}")
        if self.is_classifier:
            return transformers.AutoModelForAudioClassification
        if self.is_encoder:
            return transformers.AutoModel
        remote = getattr(self.config, "auto_map", None) or {}
        if self._trust_remote_code and self.config.model_type not in FAMILIES:
            for task in ("ForMultimodalLM", "ForSeq2SeqLM", "ForCausalLM", ""):
                if f"AutoModel{task}" in remote and hasattr(transformers, f"AutoModel{task}"):
                    return getattr(transformers, f"AutoModel{task}")
        return _compat.model_class(family_of(self.config).model_class, self.config)

    def _from_pretrained(self, loader: Any, location: str = "", **arguments: Any) -> Any:
        return loader.from_pretrained(
            location or self._location,
            revision=self._revision or "main",
            trust_remote_code=self._trust_remote_code,
            **arguments,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (InputError, RunError):
            raise
        except Exception as error:
            revision = self._asked_revision
            raise load_errors.explain(error, self.name, revision, self._packages) from None


def find_file(location: str, name: str, revision: str | None) -> Path | None:
    """Return a small file of a folder or a Hub model, or None if it cannot be had."""
    try:
        found = transformers.utils.cached_file(location, name, revision=revision)
    except (OSError, ValueError):
        return None
    return Path(found) if found else None


def fetch_file(location: str, name: str, revision: str | None) -> Path | None:
    """Return a small file, or None if it is absent. One that could not be fetched may exist."""
    try:
        found = transformers.utils.cached_file(location, name, revision=revision)
    except (OSError, ValueError) as error:
        faults = errors.LocalEntryNotFoundError, errors.HfHubHTTPError
        if constants.HF_HUB_OFFLINE or not isinstance(fault := error.__cause__, faults):
            return None
        # A mirror's 404 may lack the header by which the client tells that a file is absent.
        if isinstance(answer := fault.__cause__, faults[1]) and answer.response.status_code == 404:
            return None
        raise RunError(
            f"The Hub did not say whether {location} has a file {name}, which would change its "
            "replies. Rerun, or set HF_HUB_OFFLINE=1 if all its files are cached."
        ) from None
    return Path(found) if found else None


def folder_hash(folder: Path) -> str:
    """Hash the files that make up a model, and not those that only record its training."""
    digest = xxhash.xxh3_128()
    for path in _model_files(folder):
        digest.update(path.name.encode())
        with path.open("rb") as file:
            while block := file.read(1 << 24):
                digest.update(block)
    return digest.hexdigest()


def stamp_of(folder: Path) -> list[tuple[str, int, int]]:
    """Return what changes when a model's files are written. A Hub id has none."""
    files = _model_files(folder) if folder.is_dir() else []
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def _model_files(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if path.suffix in _MODEL_FILES)
    return sorted(path for path in paths if not path.name.startswith(_TRAINING_FILES))


def is_classifier(config: Any, classes: Iterable[str]) -> bool:
    """Tell from its configuration and its classes' names whether a model classifies audio."""
    kinds = transformers.models.auto.modeling_auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES
    return config.model_type in kinds and any(name.endswith("Classification") for name in classes)


def is_encoder(config: Any) -> bool:
    """Tell whether a model takes audio and no prompt, as Whisper and wav2vec 2.0 do."""
    kinds = transformers.models.auto.feature_extraction_auto.FEATURE_EXTRACTOR_MAPPING_NAMES
    has_prompt = config.model_type in FAMILIES or hasattr(config, "text_config")
    return config.model_type in kinds and not has_prompt


def _is_recogniser(config: Any) -> bool:
    classes = config.architectures or ()
    writes = any(name.endswith(("ForCTC", "ForConditionalGeneration")) for name in classes)
    return writes and is_encoder(config)


def speech_encoder(model: Any) -> Any:
    """Return the encoder of a model that takes audio and no prompt, without its decoder or head."""
    whisper = next((m for m in model.modules() if type(m).__name__ == "WhisperEncoder"), None)
    if whisper is not None:
        return whisper
    return model.get_encoder() if model.config.is_encoder_decoder else model.base_model


def _folder_advice(folder: Path) -> str:
    """Name the subfolders that hold a model, with checkpoints in the order of their steps."""
    files = (*folder.glob("*/config.json"), *folder.glob(f"*/{ADAPTER_CONFIG}"))
    found = sorted({str(file.parent) for file in files}, key=lambda path: (len(path), path))
    if not found:
        return "Give a folder made by save_pretrained."
    shown = found if len(found) <= 5 else [*found[:2], "...", *found[-2:]]
    return f"Give a subfolder that holds a model: {', '.join(shown)}"


def _takes_audio(config: Any) -> bool:
    def mentions_audio(entries: dict[str, Any]) -> bool:
        return any(
            any(word in key for word in ("audio", "speech", "sound"))
            or (isinstance(value, dict) and mentions_audio(value))
            for key, value in entries.items()
            if isinstance(key, str)
        )

    return config.model_type in FAMILIES or mentions_audio(config.to_dict())
