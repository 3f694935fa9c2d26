"""Hosted models, each through its provider's own SDK."""

from vocaleval._errors import InputError
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.models.options import ModelOptions


def hosted_model(spec: str, provider: str, name: str, options: ModelOptions) -> Model:
    """Return the model that ``provider:name`` stands for."""
    try:
        if provider == "gemini":
            from vocaleval.evaluation.models.hosted.gemini import Gemini

            return Gemini(spec, name, options)
        if provider == "oruk":
            from vocaleval.evaluation.models.hosted.oruk import Oruk

            return Oruk(spec, name, options)
        from vocaleval.evaluation.models.hosted.openai_chat import Modal, OpenAIChat

        return (Modal if provider == "modal" else OpenAIChat)(spec, name, options)
    except ImportError as error:
        raise InputError(
            f"{spec} needs the package {error.name!r}, from vocaleval's `api` extra. "
            "Run: pip install openai google-genai oruk"
        ) from None
