"""The page of a metric's own Space: replies and references in, and its result out.

The Space holds this file and ``guard.py`` without the rest of the package.
"""

import json
from pathlib import Path
from typing import Any

import evaluate
import gradio as gr

from vocaleval.space.guard import UploadsOnly

_EXAMPLES: dict[str, tuple[list[Any], list[Any]]] = {
    "vocalgrad_accuracy": (["It increases.", "Hard to say."], ["increase", "decrease"]),
    "vocalaffect_accuracy": (["They sound sad.", "neutral"], ["sad", "happy"]),
}


def build(script: Path) -> Any:
    """Return the form. It takes no options, so a visitor cannot name a judge or a folder."""
    name, path = script.stem, str(script)

    def compute(predictions: str, references: str) -> Any:
        try:
            given = {"predictions": json.loads(predictions), "references": json.loads(references)}
            return evaluate.load(path).compute(**given)
        except (ValueError, RecursionError) as error:
            return {"error": str(error)}

    boxes = [
        gr.Textbox(json.dumps(example), label=f"{label}, as a JSON list", lines=4)
        for label, example in zip(
            ("Replies", "References"), _EXAMPLES.get(name, ([], [])), strict=True
        )
    ]
    return gr.Interface(
        compute,
        boxes,
        gr.JSON(label="Result"),
        title=name,
        description=evaluate.load(path).description,
        flagging_mode="never",
        analytics_enabled=False,
    )


def serve(script: Path) -> None:
    """Run it until it is stopped."""
    from starlette.middleware import Middleware

    build(script).launch(app_kwargs={"middleware": [Middleware(UploadsOnly)]}, max_file_size=1)
