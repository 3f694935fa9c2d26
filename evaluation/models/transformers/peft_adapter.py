"""A PEFT adapter, on the model that it was trained on."""

from pathlib import Path
from typing import Any

import transformers

from vocaleval._errors import InputError
from vocaleval._util.files import read_json
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint, find_file, folder_hash
from vocaleval.evaluation.models.transformers.peft_loading import (
    ADAPTER_CONFIG,
    apply_adapter,
    require_peft,
)

_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
_WEIGHT_FILES = tuple(
    name + ending
    for name in ("model.safetensors", "pytorch_model.bin")
    for ending in (".index.json", "")
)


def open_checkpoint(spec: str, revision: str | None, **options: Any) -> Checkpoint:
    """Open a folder or a Hub id, which holds a whole model or else only an adapter."""
    location = str(Path(spec).expanduser())
    config = find_file(location, ADAPTER_CONFIG, revision)
    if config is None or any(
        transformers.utils.has_file(location, name, revision=config.parent.name)
        for name in _WEIGHT_FILES
    ):
        return Checkpoint(spec, revision, **options)
    return AdapterCheckpoint(spec, config, **options)


class AdapterCheckpoint(Checkpoint):
    """Loads the base model that the adapter's configuration names, and applies the adapter."""

    def __init__(self, spec: str, config: Path, **options: Any) -> None:
        require_peft(spec)
        settings = read_json(config)
        if not (base := settings.get("base_model_name_or_path")):
            raise InputError(f"{config} has no base_model_name_or_path. Name the base model there.")
        self._adapter = str(Path(spec).expanduser())
        self._commit = None if Path(self._adapter).is_dir() else config.parent.name
        try:
            super().__init__(base, settings.get("revision"), **options)
        except InputError as error:
            raise InputError(
                f"The base model that {config} names cannot be used: {error}"
            ) from None
        if self._own_adapter is not None:
            raise InputError(
                f"{spec} is an adapter for {base}, which has an adapter of its own. It is not "
                "known whether both should apply. Load them as in training, and pass the model "
                "to vocaleval.run."
            )
        self.name = spec
        # A fine-tuned head may have other labels than the base's.
        if self.is_classifier and (own := find_file(self._adapter, "config.json", self._commit)):
            labels = read_json(own).get("id2label") or self.config.id2label
            self.config.id2label = {int(index): label for index, label in labels.items()}

    def fingerprint(self) -> dict[str, Any]:
        """Name both the adapter's content and its base's."""
        base = super().fingerprint()
        own = (
            f"commit {self._commit}"
            if self._commit
            else f"files {folder_hash(Path(self._adapter))}"
        )
        return base | {"content": f"adapter {own} on {base['content']}", "revision": self._commit}

    def _load(self) -> tuple[Any, Any]:
        model, processor = super()._load()
        if any(find_file(self._adapter, name, self._commit) for name in _PROCESSOR_FILES):
            with self._explained():
                # The folder has no config.json, by which Voxtral's tokenizer class is chosen.
                processor = type(processor).from_pretrained(
                    self._adapter, revision=self._commit or "main", config=self.config
                )
        elif template := find_file(self._adapter, "chat_template.jinja", self._commit):
            _require_same_template(template, processor)
        return apply_adapter(model, self.name, self._adapter, self._commit), processor


def _require_same_template(template: Path, processor: Any) -> None:
    """Refuse a tokenizer's template that was edited for training. It may not take audio."""
    holders = (processor, getattr(processor, "tokenizer", None))
    known = [getattr(part, "chat_template", None) for part in holders]
    if template.read_text(encoding="utf-8") not in known:
        raise InputError(
            f"{template} differs from the base model's chat template, and nothing shows which one "
            "the adapter was trained with. To use it, save the whole processor beside the adapter, "
            "with that template. To use the base model's, remove it."
        )
