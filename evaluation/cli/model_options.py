"""The options that say which model to ask, and how."""

from pathlib import Path
from typing import Annotated

import typer

from vocaleval.evaluation.cli.options import in_panel

DECODING = "Decoding (any of these is not official)"
_LOCAL = "Transformers models"
_HOSTED = "Hosted models"

Model = Annotated[
    str,
    typer.Option(
        metavar="SPEC",
        help="A Hub id or folder; openai:, gemini:, modal: or oruk: and a model's name; "
        "baseline:majority, baseline:random or baseline:acoustic; or python:module:function.",
    ),
]
Answer = Annotated[
    str | None,
    in_panel(
        DECODING,
        "'choices' takes the likeliest allowed answer, and adds AUC and calibration.",
        metavar="generate|choices",
    ),
]
MaxNewTokens = Annotated[int | None, in_panel(DECODING, "Token budget; no retry.")]
BatchSize = Annotated[int | None, in_panel(_LOCAL, "Default: what memory allows.")]
FastPath = Annotated[
    bool,
    in_panel(_LOCAL, "Skip needless work. Only rounding differs.", "--fast-path/--no-fast-path"),
]
Dtype = Annotated[
    str | None, in_panel(_LOCAL, "float32, bfloat16 or float16. Default: the checkpoint's own.")
]
DeviceMap = Annotated[str | None, in_panel(_LOCAL, "'auto' spreads a model over GPUs.")]
Revision = Annotated[str | None, in_panel(_LOCAL, "The model's branch, tag or commit.")]
TrustRemoteCode = Annotated[
    bool, in_panel(_LOCAL, "Run code that comes with the checkpoint.", "--trust-remote-code")
]
LabelMap = Annotated[
    Path | None, in_panel(_LOCAL, "A classifier's labels to ours: JSON, or columns from and to.")
]
BaseUrl = Annotated[str | None, in_panel(_HOSTED, "The server's address.")]
Concurrency = Annotated[int | None, in_panel(_HOSTED, "Requests in flight. Default: 8.")]
AudioPart = Annotated[
    str | None, in_panel(_HOSTED, "input_audio (default), audio_url or input_audio_uri.")
]
Stream = Annotated[bool, in_panel(_HOSTED, "Ask for a streamed reply.", "--stream")]
ReasoningEffort = Annotated[
    str | None, in_panel(_HOSTED, "Such as low or high; Gemini's thinking level.")
]
