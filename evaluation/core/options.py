"""The options that several functions and commands share, each declared once.

This module imports nothing heavy, because a command's help is made from it.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, TypedDict

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.core import controls
from vocaleval.evaluation.core.declaration import Option
from vocaleval.evaluation.core.prices import RATES

Place = str | os.PathLike[str]
Places = Place | Sequence[Place] | None
Names = str | Sequence[str] | None
Arguments = Mapping[str, Any] | None

_GRAD, _COACH = "VocalGrad", "VocalCoachBench"
_DECODING = "Decoding (any of these is not official)"
_REQUEST = "The request (any of these is not official)"
_LOCAL, _HOSTED = "Transformers models", "Hosted models"
_JUDGE = "The judge of vocalcoach-claims"


def as_path(place: Place | None) -> Path | None:
    """Return a user's path, if one is given."""
    return None if place is None else Path(place).expanduser()


def as_names(names: str | Sequence[str] | None) -> list[str]:
    """Return one name, several or none as a list."""
    return [names] if isinstance(names, str) else list(names or ())


def a_path(name: str, value: Any) -> Path:
    """Check an option that is a file or a folder."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{option(name)} is {value!r:.80}. Give the path of a folder or a file.")
    return Path(value).expanduser()


def _paths(name: str, value: Any) -> list[Path]:
    is_one = isinstance(value, str | os.PathLike)
    return [a_path(name, place) for place in ([value] if is_one else value)]


def _one_line(name: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip() and value.isprintable()):
        raise InputError(f"{option(name)} is {value!r:.80}. Give one line of text.")
    return value


def a_number(allows: Callable[[float], bool], remedy: str) -> Callable[[str, Any], float]:
    """Return the check of an option that is a finite number in some range."""

    def check(name: str, value: Any) -> float:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and math.isfinite(value) and allows(float(value))):
            raise InputError(f"{option(name)} is {value!r:.80}. Give {remedy}.")
        return float(value)

    return check


_temperature = a_number(lambda number: 0 <= number < 1e3, "0 for greedy, or such as 0.7")
_share = a_number(lambda number: 0 < number <= 1, "a number above 0, up to 1")
_dollars = a_number(lambda number: number >= 0, "a number of dollars, such as 2.5")


def _rates(name: str, value: Any) -> dict[str, float]:
    if not isinstance(value, Mapping):
        raise InputError(f"{option(name)} is {value!r:.80}. Give rates, such as {{'input': 2.5}}.")
    for key in value:
        if str(key).removeprefix("asr_") not in RATES:
            raise unknown_name("rate", key, RATES)
    return {key: _dollars(name, rate) for key, rate in value.items()}


def _arguments(text: str, panel: str) -> Option:
    return Option(text, "KEY=VALUE", panel, check=controls.checked, is_repeated=True)


TaskArgument = Annotated[
    Any,
    Option(
        "vocalgrad, vocalaffect, vocalcoach-top3, -segment, -pairwise, -score or -claims; mmau, "
        "mmar, mmsu, meld, meld-lettered, crema-d or ravdess; or your own task's YAML file.",
        "TASK",
        is_argument=True,
    ),
]
ModelSpec = Annotated[
    Any,
    Option(
        "A Hub id or folder; openai:, openai-realtime:, gemini:, modal: or oruk: and a model's "
        "name; cascade:ASR+LLM, of two specs; baseline:majority, baseline:random or "
        "baseline:acoustic; or python:module:function.",
        "SPEC",
    ),
]
Data = Annotated[
    Any,
    Option(
        "A folder, or a Hub dataset as owner/name@revision. Default: the task's own data.", "SRC"
    ),
]
Out = Annotated[
    Place | None,
    Option(
        "Store the work here. Repeat the command or the call to resume it.", "DIR", check=a_path
    ),
]
Limit = Annotated[
    int | None, Option("Take a sample of this many items, in the data's proportions.", "N", least=1)
]
Category = Annotated[Names, Option("Take only this category, or these.", "NAME", is_repeated=True)]
Subset = Annotated[
    str | None, Option("'human' takes the 450 clips of the authors' human study.", "NAME", _GRAD)
]
Attributes = Annotated[
    Any,
    Option(
        "An attribute to change, or several: one of VocalGrad's nine (by default all), or your own "
        "Attribute, which a command takes as an installed name or python:module:NAME.",
        "NAME",
        is_repeated=True,
    ),
]
Partial = Annotated[
    bool, Option("Leave out the items that get no reply, and score the others as a sample.")
]
SampleSize = Annotated[int | None, Option("The size of the sample.", "N", least=2)]
PartialConditions = Annotated[
    bool, Option("Leave out the items that get no reply under some condition.")
]


class ProtocolOption(TypedDict, total=False):
    """Which of VocalCoachBench's protocols."""

    protocol: Annotated[str | None, Option("main (default) or simple.", "NAME", _COACH)]


class AudioDirOption(TypedDict, total=False):
    """Where more audio is."""

    audio_dir: Annotated[
        Places,
        Option(
            "Recordings that the release lacks, by file name.",
            "DIR",
            check=_paths,
            is_repeated=True,
        ),
    ]


class MaterialOptions(AudioDirOption, ProtocolOption, total=False):
    """What a benchmark needs besides its release."""

    prompts: Annotated[
        Place | None,
        Option(
            "The authors' prompts: 'official' downloads them. Default: our own wording.",
            "official|DIR",
            _COACH,
        ),
    ]


class VariantOption(TypedDict, total=False):
    """Which of VocalGrad's protocols."""

    variant: Annotated[
        str | None,
        Option(
            "order-swap, audio-reference, audio-first, paraphrases, ternary, variation-detection, "
            "cross-attribute, few-shot, source-bias or beep.",
            "NAME",
            _GRAD,
        ),
    ]


class ItemOptions(MaterialOptions, VariantOption, total=False):
    """What decides a task's items and prompts."""

    examples: Annotated[
        Place | None,
        Option("The generated set that few-shot draws from.", "DIR", _GRAD, check=a_path),
    ]


class IntervalOption(TypedDict, total=False):
    """How intervals are made."""

    interval: Annotated[
        str | None,
        Option(
            "'clip' gives VocalGrad its authors' interval, which ignores speakers.",
            panel=_GRAD,
            choices=("cluster", "clip"),
        ),
    ]


class ReadingOptions(ProtocolOption, VariantOption, IntervalOption, total=False):
    """How a task reads stored replies."""

    format: Annotated[
        str | None,
        Option(
            "Read the file as raw or as predictions. Default: predictions if the rows have the "
            "task's prediction key.",
            "raw|predictions",
            _COACH,
        ),
    ]


class WordingOptions(TypedDict, total=False):
    """How any task is put to a model."""

    answer: Annotated[
        str | None,
        Option(
            "'choices' takes the likeliest allowed answer, and adds AUC and calibration.",
            panel=_DECODING,
            choices=("generate", "choices"),
        ),
    ]
    prompt_template: Annotated[
        Place | None,
        Option(
            "Text, or a file with it, that replaces the instruction. It may use {prompt} for that "
            "instruction, {choices}, and VocalGrad's {attribute}.",
            "TEXT|FILE",
            _REQUEST,
        ),
    ]
    system_prompt: Annotated[
        Place | None,
        Option(
            "Text, or a file with it, to send as the only system prompt.", "TEXT|FILE", _REQUEST
        ),
    ]


class ConditionOption(TypedDict, total=False):
    """What happens to the audio on its way to the model."""

    condition: Annotated[
        Any,
        Option(
            "Change the audio first: telephone, opus:KBPS, mp3:KBPS, noise:SNR, reverb:SECONDS, "
            "loss:PERCENT, gain:DB, lowpass:HZ, flat-loudness, silence, or python:module:function. "
            "Join several with +.",
            "NAME[:AMOUNT]",
            _REQUEST,
        ),
    ]


class TaskOptions(ItemOptions, ReadingOptions, WordingOptions, ConditionOption):
    """Every option that goes to the factory of a task."""


class BudgetOption(TypedDict, total=False):
    """The one decoding option that an experiment takes."""

    max_new_tokens: Annotated[
        int | None,
        Option(
            "The budget of a whole reply, with any reasoning. It turns any retry off.",
            panel=_DECODING,
            least=1,
        ),
    ]


class DecodingOptions(BudgetOption, total=False):
    """How replies are produced."""

    temperature: Annotated[
        float | None,
        Option("Sample at this temperature; 0 is greedy.", panel=_DECODING, check=_temperature),
    ]
    top_p: Annotated[
        float | None,
        Option("Sample from this share of the probability.", panel=_DECODING, check=_share),
    ]
    seed: Annotated[int | None, Option("Sample with this seed.", panel=_DECODING, least=0)]


class AcceptChangesOption(TypedDict, total=False):
    """The user vouches for stored replies."""

    accept_changes: Annotated[
        bool, Option("Use a function's or a server's stored replies without checking them.")
    ]


class LocalModelOptions(AcceptChangesOption, total=False):
    """The options of any model, and those of a Transformers model."""

    name: Annotated[
        str | None,
        Option("What results call the model. Default: its spec.", "NAME", check=_one_line),
    ]
    processor: Annotated[
        Any, Option("The processor or feature extractor of a loaded model.", has_flag=False)
    ]
    batch_size: Annotated[
        int | None, Option("Clips in a batch. Default: what memory allows.", panel=_LOCAL, least=1)
    ]
    fast_path: Annotated[
        bool,
        Option(
            "Skip needless work; only rounding differs. Without it, the model's own generate "
            "answers.",
            panel=_LOCAL,
            default=True,
        ),
    ]
    dtype: Annotated[
        Any,
        Option(
            "float32, bfloat16 or float16. Default: the checkpoint's own.",
            panel=_LOCAL,
            is_recorded=True,
        ),
    ]
    device_map: Annotated[str | None, Option("'auto' spreads a model over GPUs.", panel=_LOCAL)]
    revision: Annotated[
        str | None, Option("The model's branch, tag or commit on the Hub.", panel=_LOCAL)
    ]
    trust_remote_code: Annotated[
        bool, Option("Run code that comes with the checkpoint.", panel=_LOCAL, is_recorded=True)
    ]
    model_args: Annotated[
        Arguments, _arguments("For from_pretrained, or for a plug-in's factory.", _LOCAL)
    ]
    chat_template_args: Annotated[
        Arguments, _arguments("For the chat template, such as enable_thinking=false.", _REQUEST)
    ]
    generation_args: Annotated[
        Arguments, _arguments("For generate, or fields of a hosted model's request.", _REQUEST)
    ]
    model_options: Annotated[
        Arguments, Option("Further options, for a back end from another package.", has_flag=False)
    ]


class ModelOptions(LocalModelOptions, total=False):
    """Every option that goes to the factory of a model."""

    label_map: Annotated[
        Mapping[str, str | None] | Place | None,
        Option(
            "A classifier's labels to the task's, as a mapping. A file has JSON, or columns from "
            "and to.",
            "FILE",
            _LOCAL,
            is_recorded=True,
        ),
    ]
    base_url: Annotated[
        str | None, Option("The address of the model's server.", "URL", _HOSTED, is_recorded=True)
    ]
    asr_url: Annotated[
        str | None,
        Option(
            "The address of the speech recogniser's server, if it is another.",
            "URL",
            _HOSTED,
            is_recorded=True,
        ),
    ]
    concurrency: Annotated[
        int | None,
        Option("Requests in flight. Default: 8, or 1 for a function.", panel=_HOSTED, least=1),
    ]
    audio_part: Annotated[
        str | None,
        Option(
            "How an OpenAI-style server takes audio: input_audio (default), audio_url or "
            "input_audio_uri.",
            panel=_HOSTED,
            is_recorded=True,
        ),
    ]
    stream: Annotated[bool, Option("Ask for a streamed reply.", panel=_HOSTED, is_recorded=True)]
    reasoning_effort: Annotated[
        str | None,
        Option("Such as low or high; Gemini's thinking level.", panel=_HOSTED, is_recorded=True),
    ]
    price: Annotated[
        Mapping[str, float] | None,
        Option(
            "US dollars for a million input, audio, cached, cached_audio or output tokens, or for "
            "an audio_minute. An ASR has asr_input and so on. Default: from genai-prices.",
            "KEY=VALUE",
            _HOSTED,
            check=_rates,
            is_repeated=True,
        ),
    ]
    max_cost: Annotated[
        float | None,
        Option(
            "Stop once this command has spent so many US dollars, its judge included.",
            "DOLLARS",
            _HOSTED,
            check=_dollars,
        ),
    ]


class WhichJudgeOptions(TypedDict, total=False):
    """Who judges, and in which words."""

    judge: Annotated[
        Any, Option("The judge: any text model, named as the model is.", "SPEC", _JUDGE)
    ]
    judge_url: Annotated[str | None, Option("The address of the judge's server.", "URL", _JUDGE)]
    judge_prompts: Annotated[
        Place | None,
        Option(
            "The authors' wording: 'official' downloads it, or give one of their jobs files.",
            "official|FILE",
            _JUDGE,
        ),
    ]


class JudgeOptions(WhichJudgeOptions, total=False):
    """The options of a task's judge."""

    judge_max_tokens: Annotated[
        int | None,
        Option("Replace the official budgets of the judge's replies.", panel=_JUDGE, least=1),
    ]
    judge_reasoning_effort: Annotated[
        str | None, Option("For openai: the default is low. 'off' sends none.", panel=_JUDGE)
    ]
    judge_concurrency: Annotated[
        int | None, Option("The judge's requests in flight. Default: 8.", panel=_JUDGE, least=1)
    ]
    mismatched: Annotated[
        bool, Option("Also judge each reply against another recording's experts.", panel=_JUDGE)
    ]


class VerdictOptions(JudgeOptions, total=False):
    """The options of a judge, or of the authors' files that stand in for one."""

    jobs: Annotated[
        Place | None,
        Option("The authors' jobs, unless the scored file is that.", "FILE", _JUDGE, check=a_path),
    ]
    outcomes: Annotated[
        Place | None,
        Option(
            "The authors' outcomes, to replay in place of a judge.", "FILE", _JUDGE, check=a_path
        ),
    ]


class AskingOptions(WordingOptions, BudgetOption, ModelOptions):
    """What an experiment takes in order to ask a model."""


class DistributedOption(TypedDict, total=False):
    """Whether launched processes work together."""

    distributed: Annotated[
        bool | None,
        Option(
            "Share the work with the launcher's other processes, which must all make this call. "
            "By default it is shared if there is ``out``, and no process group.",
            has_flag=False,
        ),
    ]


class WorkOptions(DistributedOption, total=False):
    """Which items a run takes, and where it keeps them."""

    data: Data
    out: Out
    limit: Limit
    category: Category
    subset: Subset
    partial: Partial


class RunOptions(
    WorkOptions,
    ItemOptions,
    IntervalOption,
    ConditionOption,
    AskingOptions,
    DecodingOptions,
    JudgeOptions,
    total=False,
):
    """The options of ``run``."""

    log_with: Annotated[
        Names,
        Option(
            "Send the headline metrics to tensorboard, wandb or mlflow, at the training step.",
            "TRACKER",
            is_repeated=True,
        ),
    ]


class ScoreOptions(ReadingOptions, VerdictOptions, AcceptChangesOption, total=False):
    """The options of ``score``."""

    category: Category
    subset: Subset
    partial: Partial
    model: Annotated[str | None, Option("Score one model of a file that has several.", "NAME")]
    strip_reasoning: Annotated[
        bool,
        Option(
            "Parse answers without their marked reasoning. The authors parse it too.", default=True
        ),
    ]
    out: Annotated[
        Place | None,
        Option(
            "Keep verdicts here. Default: the run's folder, or FILE.judged.",
            "DIR",
            _JUDGE,
            check=a_path,
        ),
    ]


class ListenOptions(ItemOptions, ConditionOption, total=False):
    """The options of ``listen``."""

    data: Data
    limit: Limit
    category: Category
    subset: Subset
    per_item: Annotated[int | None, Option("Listeners for each item. Default: 3.", "N", least=1)]
    trials: Annotated[
        int | None, Option("The most items for one listener. Default: 50.", "N", least=1)
    ]
    instructions: Annotated[
        Place | None,
        Option("Text for the first page, such as your consent statement.", "TEXT|FILE"),
    ]
    completion_code: Annotated[
        str | None,
        Option("What a listener gets at the end. Default: a random code.", "CODE", check=_one_line),
    ]
    name: Annotated[
        str | None,
        Option("What results call the listeners. Default: People.", "NAME", check=_one_line),
    ]
    host: Annotated[str | None, Option("0.0.0.0 lets other machines in. Default: 127.0.0.1.")]
    port: Annotated[
        int | None, Option("Default: the study's last port, or at first a free one.", least=0)
    ]
