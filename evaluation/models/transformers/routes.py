"""How to score the audio language models that Transformers has no class for.

``docs/models.md`` gives the same routes, and a test keeps the two alike.
"""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import transformers

from vocaleval._errors import InputError
from vocaleval._keywords import option

_PAGE = "docs/models.md"
_VLLM_OMNI = "a checkout of vllm-omni"


@dataclass(frozen=True)
class Route:
    """A model that runs behind a server.

    Attributes:
        name: What its makers call it.
        signs: Its ``model_type`` or ``architectures`` in ``config.json``. Either one tells it.
        place: Where to start the server.
        command: What starts it. ``{}`` stands for the checkpoint.
    """

    name: str
    signs: tuple[str, ...]
    place: str
    command: str


ROUTES = (
    Route(
        "Kimi-Audio",
        ("MoonshotKimiaForCausalLM",),
        "Kimi-Audio's own environment",
        "python function_server.py kimi:load --checkpoint {}",
    ),
    Route(
        "MiMo-Audio",
        ("MiMoAudioModel",),  # Its model_type is that of the text model qwen2.
        _VLLM_OMNI,
        "MIMO_AUDIO_TOKENIZER_PATH=XiaomiMiMo/MiMo-Audio-Tokenizer vllm serve {} --omni --host "
        "127.0.0.1 --chat-template examples/online_serving/mimo_audio/chat_template.jinja",
    ),
    Route(
        "Step-Audio 2",
        ("step_audio_2", "StepAudio2ForCausalLM"),
        _VLLM_OMNI,
        "vllm serve {} --omni --host 127.0.0.1 --trust-remote-code --chat-template "
        "vllm_omni/transformers_utils/chat_templates/step_audio2.jinja",
    ),
    Route(
        "Covo-Audio",
        ("covo_audio", "CovoAudioForCausalLM"),
        "an environment with vllm-omni",
        "vllm serve {} --omni --host 127.0.0.1 --trust-remote-code",
    ),
    Route(
        "Fun-Audio-Chat",
        ("funaudiochat", "FunAudioChatForConditionalGeneration"),
        "an environment with vLLM",
        "vllm serve {} --host 127.0.0.1",
    ),
)


def require_class(settings: Mapping[str, Any], name: str, revision: str | None = None) -> None:
    """Refuse a ``config.json`` that is known not to load, whether or not its code is trusted."""
    kind = settings.get("model_type")
    if kind == "phi4mm":
        raise InputError(
            f"{name} is Phi-4-multimodal in the layout of its own code, which Transformers' class "
            "does not read. For Microsoft's own weights, use "
            f"{option('model', 'microsoft/Phi-4-multimodal-instruct')} "
            f"{option('revision', 'refs/pr/70')}. For any others, serve their code with "
            f"examples/function_server.py. See {_PAGE}."
        )
    signs = [kind, *(settings.get("architectures") or ())]
    for route in ROUTES:
        # The caller, or a later Transformers, may have registered a class for it.
        is_registered = kind in route.signs and kind in transformers.CONFIG_MAPPING
        if any(sign in signs for sign in route.signs) and not is_registered:
            # The server starts in another folder, where a relative path would be a Hub id.
            checkpoint, first = os.path.abspath(name) if os.path.exists(name) else name, ""
            if revision and not os.path.exists(name):  # By its Hub id, a server would load main.
                checkpoint = os.path.abspath(f"{name}@{revision}".replace("/", "--"))
                download = ["hf", "download", name, "--revision", revision, "--local-dir"]
                first = f"Run `{shlex.join([*download, checkpoint])}`. "
            command = route.command.format(shlex.quote(checkpoint))
            raise InputError(
                f"{name} is a {route.name} model, which Transformers has no class for. {first}In "
                f"{route.place}, run `{command}`. Then use {_served(checkpoint)}. See {_PAGE}."
            )


def serving_advice() -> str:
    """Say how to score any other audio model that Transformers cannot run."""
    return (
        "If the model takes audio through other code, serve it with vLLM or "
        f"examples/function_server.py, and use {_served('NAME')}. See {_PAGE}."
    )


def _served(name: str) -> str:
    return f"{option('model', f'openai:{name}')} {option('base_url', 'http://127.0.0.1:8000/v1')}"
