"""A PEFT adapter, on the model that it was trained on."""

from functools import cached_property
from pathlib import Path
from typing import Any

import transformers

from vocaleval._errors import InputError, RunError
from vocaleval._util.files import read_json
from vocaleval.evaluation.models.transformers.checkpoint import (
    Checkpoint,
    fetch_file,
    find_file,
    folder_hash,
    is_classifier,
    speech_encoder,
    stamp_of,
)
from vocaleval.evaluation.models.transformers.families import needs_audio_adapter
from vocaleval.evaluation.models.transformers.peft_loading import (
    ADAPTER_CONFIG,
    SavedAdapter,
    require_peft,
)
from vocaleval.evaluation.models.transformers.shared_base import SharedBase

#: ``finetune`` puts this file beside an adapter that has its base's own audio adapter in it.
REPLACES_OWN = "adapter_includes_base.json"

_CLASSIFIER = "ForAudioClassification"
_HEADS = ("classifier.weight", "classifier.dense.weight")
# The settings that a fine-tune gives a classifier's new head.
_HEAD_SETTINGS = ("id2label", "classifier_proj_size", "use_weighted_layer_sum")


class AdapterCheckpoint(Checkpoint):
    """Rebuilds the base model as it was in training, and applies the adapter.

    Whatever was saved beside the adapter replaces that part of the base.

    Attributes:
        kept: Where the adapters of one command, opened with the same options, keep their base.
    """

    kept: dict[str, Any] | None = None

    def __init__(self, spec: str, config: Path, **options: Any) -> None:
        require_peft(spec)
        settings = read_json(config)
        if not (base := settings.get("base_model_name_or_path")):
            raise InputError(f"{config} has no base_model_name_or_path. Name the base model there.")
        self._spec, self._source = spec, str(Path(spec).expanduser())
        self._commit = None if Path(self._source).is_dir() else config.parent.name
        self._beside = _saved_beside(self._source)
        self._is_probed = options.get("probed", False)
        try:
            super().__init__(base, settings.get("revision"), **options)
        except (InputError, RunError) as error:
            _require_base_from_here(spec, config, base)
            raise type(error)(
                f"{spec} cannot be used on its base model, {base}, which base_model_name_or_path "
                f"names in its {ADAPTER_CONFIG}: {error}"
            ) from None
        is_beside_base = find_file(self._location, ADAPTER_CONFIG, self._revision)
        if (self._own_adapter is not None and not self._file(REPLACES_OWN)) or (
            is_beside_base and not needs_audio_adapter(self.config)
        ):
            raise InputError(
                f"{spec} is an adapter for {base}, which has an adapter of its own. It is not "
                "known whether both should apply. Load them as in training, and pass the model "
                "to vocaleval.run."
            )
        self.name, self._is_base_whole = spec, True
        self._stamps[Path(self._source)] = stamp_of(Path(self._source))

    def fingerprint(self) -> dict[str, Any]:
        """Name both the adapter's content and its base's."""
        kept = self._of_this_base()
        base = kept["fingerprint"] = kept.get("fingerprint") or super().fingerprint()
        own = (
            f"commit {self._commit}" if self._commit else f"files {folder_hash(Path(self._source))}"
        )
        if self._beside != self._source:
            own += f" in {folder_hash(Path(self._beside))}"
        return base | {"content": f"adapter {own} on {base['content']}", "revision": self._commit}

    def load_base(self) -> Any:
        """Return the base model, with the head that the adapter was trained with."""
        if self.is_classifier and not self.is_encoder:
            return self._load_model(config=self.config, ignore_mismatched_sizes=True)
        return self._load_model()

    def apply(self, model: Any, tokens: int = 0) -> Any:
        """Put the adapter in its base model, and return PEFT's wrapper."""
        if not self.is_encoder:
            return self._adapter.apply(model, tokens)
        # Only the encoder is probed, so the class around it in training does not matter.
        outer = f"{model.base_model_prefix}."
        prefixes = ("encoder.", outer, f"{outer}encoder.", "")
        return self._adapter.apply(speech_encoder(model), encoder_prefixes=prefixes)

    def _of_this_base(self) -> dict[str, Any]:
        """Return what is kept, having dropped it if it is of another base."""
        kept = {} if self.kept is None else self.kept
        # A classifier's adapter may bring a head of its own, which changes the configuration.
        base = self._location, self._revision, self._stamps[self._path], self.config.to_dict()
        if kept.get("base") != base:
            kept.clear()
            kept["base"] = base
        return kept

    def _shared_base(self) -> Any:
        """Return the base as ``load_base`` would, without loading it again where that is safe."""
        kept = self._of_this_base()
        can_share = self.kept is not None and self._adapter.leaves_base_alone
        if not (can_share and "model" in kept and kept["model"].is_intact):
            kept.pop("model", None)
            model = self.load_base()
            if not (can_share and self._is_base_whole and SharedBase.can_hold(model)):
                return model
            kept["model"] = SharedBase(model)
        return kept["model"].copy_for(self._adapter.weights)

    @cached_property
    def _adapter(self) -> SavedAdapter:
        return SavedAdapter(self._spec, self._source, self._commit)

    def _read_config(self) -> Any:
        """Give a speech model the classifier's head that the adapter holds or describes."""
        config = super()._read_config()
        if self._is_probed or not is_classifier(config, [_CLASSIFIER]):
            return config
        if own := self._file("config.json"):
            config.update({k: v for k, v in read_json(own).items() if k in _HEAD_SETTINGS})
            config.id2label = {int(index): label for index, label in config.id2label.items()}
        for head in (weight for key, weight in self._adapter.weights.items() if key in _HEADS):
            config.architectures = [_CLASSIFIER]
            if len(head) != len(config.id2label):
                config.id2label = {index: f"LABEL_{index}" for index in range(len(head))}
        config.label2id = {label: index for index, label in config.id2label.items()}
        return config

    def _load(self) -> tuple[Any, Any]:
        processor, model = self._load_processor(), self._shared_base()
        before = getattr(processor, "tokenizer", processor)
        with self._explained():
            processor = self._own_processor(processor)
            if model.can_generate() and (file := self._file("generation_config.json")):
                model.generation_config = transformers.GenerationConfig.from_pretrained(file.parent)
        after, tokens = getattr(processor, "tokenizer", processor), 0
        if after is not before and not (self.is_classifier or self.is_encoder):
            _add_end_token(model.generation_config, before.eos_token_id, after.eos_token_id)
            # A new padding token is masked, so it may never have been given a row.
            if after.get_vocab().keys() - before.get_vocab().keys() - {after.pad_token}:
                tokens = len(after)
        rows = _vocabulary_size(model)
        self.apply(model, tokens)
        # Rows that only pad the embeddings look like those of added tokens.
        if after is before and (size := _vocabulary_size(model)) != rows and size > len(before):
            raise InputError(
                f"{self.name} has embeddings for {size} tokens, but no tokenizer, and its base's "
                f"has {len(before)}. Save the processor that it was trained with in that folder, "
                "even if the new rows are only padding."
            )
        return model, processor

    def _require_weights(self, missing: list[str]) -> None:
        self._is_base_whole = not missing
        if missing := [key for key in missing if key not in self._adapter.weights]:
            raise InputError(
                f"Neither {self.name} nor its base model holds {missing[0]}, which would be "
                "random. Save the merged model, or train with that module in modules_to_save."
            )

    def _own_processor(self, base: Any) -> Any:
        """Return the base's processor, with each part that was saved beside the adapter."""

        def own(part: Any, **arguments: Any) -> Any:
            revision = self._commit or "main"
            return type(part).from_pretrained(self._beside, revision=revision, **arguments)

        has_tokenizer = self._file("tokenizer_config.json")
        has_extractor = self._file("preprocessor_config.json")
        if self.is_classifier or self.is_encoder:
            return own(base) if has_extractor or self._file("processor_config.json") else base
        file = self._file("chat_template.jinja")
        template = file.read_text(encoding="utf-8") if file else None
        if self._is_text_only:
            base.chat_template = template or base.chat_template
            return own(base) if has_tokenizer else base
        if self._file("processor_config.json") or (has_extractor and has_tokenizer):
            # The folder may have no config.json, by which Voxtral's tokenizer class is chosen.
            return own(base, config=self.config)
        known = base.chat_template, getattr(base.tokenizer, "chat_template", None)
        if has_extractor:
            base.feature_extractor = own(base.feature_extractor)
        if has_tokenizer:
            base.tokenizer = own(base.tokenizer)
            template = base.tokenizer.chat_template
        # The base's tokenizer may have a template for text alone, which training did not use.
        if template and template not in known:
            base.chat_template = template
        return base

    def _file(self, name: str) -> Path | None:
        return fetch_file(self._beside, name, self._commit)


def is_named_adapter(folder: Path) -> bool:
    """Tell the subfolder in which PEFT saves a named adapter from a save of its own."""
    is_own_save = any((folder / name).exists() for name in ("README.md", "training_args.bin"))
    return (folder / ADAPTER_CONFIG).is_file() and not is_own_save


def _saved_beside(source: str) -> str:
    """Return where an adapter's processor is saved. Named adapters share the folder above."""
    folder = Path(source).resolve()
    own = {file.name for file in folder.glob("*") if file.suffix in (".json", ".jinja")}
    if not is_named_adapter(folder) or own != {ADAPTER_CONFIG}:
        return source
    card = folder.parent / "README.md"
    by_peft = card.is_file() and b"library_name: peft" in card.read_bytes()
    return str(folder.parent) if by_peft or (folder.parent / ADAPTER_CONFIG).is_file() else source


def _require_base_from_here(spec: str, config: Path, base: str) -> None:
    """Refuse a base whose relative path starts from a folder above the adapter, and not here."""
    for start in config.resolve().parents:
        if not Path(base).is_dir() and (start / base / "config.json").is_file():
            raise InputError(
                f"{spec} names its base model by a relative path, {base}, which is not in the "
                f"current directory. If it is {start / base}, run from {start}, or set "
                f"base_model_name_or_path to that path in {config}."
            ) from None


def _vocabulary_size(model: Any) -> int:
    return getattr(model.config.get_text_config(), "vocab_size", 0)


def _add_end_token(generation: Any, old: int | None, new: int | None) -> None:
    """End replies at a tokenizer's new end token too, as the ``Trainer`` has its model do."""
    ends = generation.eos_token_id
    if new not in (old, None) and ends is not None:
        generation.eos_token_id = [new, *([ends] if isinstance(ends, int) else ends)]
