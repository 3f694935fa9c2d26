"""A PEFT adapter, on the model that it was trained on."""

import importlib.util
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers

from vocaleval._errors import InputError, describe
from vocaleval.evaluation.models.options import ModelOptions
from vocaleval.evaluation.models.transformers.checkpoint import Checkpoint, folder_hash, unwrapped
from vocaleval.loaders.files import read_json

_CONFIG = "adapter_config.json"
_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")


def adapter_config(spec: str, revision: str | None) -> Path | None:
    """Return the configuration of the adapter that a folder or a Hub id holds, if it holds one."""
    try:
        found = transformers.utils.cached_file(
            str(Path(spec).expanduser()), _CONFIG, revision=revision
        )
    except (OSError, ValueError):
        return None
    return Path(found) if found else None


class AdapterCheckpoint(Checkpoint):
    """It is not merged into its base, which in half precision would round it away."""

    def __init__(self, spec: str, config: Path, options: ModelOptions) -> None:
        if importlib.util.find_spec("peft") is None:
            raise InputError(f"{spec} is a PEFT adapter. Run: pip install peft")
        settings = read_json(config)
        if not (base := settings.get("base_model_name_or_path")):
            raise InputError(f"{config} has no base_model_name_or_path. Name the base model there.")
        self._adapter = str(Path(spec).expanduser())
        self._commit = None if Path(self._adapter).is_dir() else config.parent.name
        try:
            super().__init__(base, replace(options, revision=settings.get("revision")))
        except InputError as error:
            raise InputError(
                f"The base model that {config} names cannot be used: {error}"
            ) from None
        self.name = spec

    def identity(self) -> dict[str, Any]:
        """Name both the adapter's content and its base's."""
        base = super().identity()
        own = (
            f"commit {self._commit}"
            if self._commit
            else f"files {folder_hash(Path(self._adapter))}"
        )
        return base | {"content": f"adapter {own} on {base['content']}", "revision": self._commit}

    def _load(self) -> tuple[Any, Any]:
        import peft

        model, processor = super()._load()
        try:
            with warnings.catch_warnings():
                # PEFT would go on with those weights as they were initialised.
                warnings.filterwarnings("error", ".*missing adapter keys")
                adapted = peft.PeftModel.from_pretrained(
                    model, self._adapter, revision=self._commit
                )
            if self._has_processor():
                processor = type(processor).from_pretrained(
                    self._adapter, revision=self._commit or "main"
                )
        except Exception as error:
            raise InputError(
                f"The adapter {self.name} does not load on its base: {describe(error)[:400]} Check "
                f"that it was trained on a {type(model).__name__}."
            ) from None
        return unwrapped(adapted), processor

    def _has_processor(self) -> bool:
        def has(name: str) -> bool:
            try:
                return bool(
                    transformers.utils.cached_file(self._adapter, name, revision=self._commit)
                )
            except OSError:
                return False

        return any(map(has, _PROCESSOR_FILES))
