"""Putting the tabs together, and serving them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.publishing.showcase import Panel, panels_of
from vocaleval.evaluation.report import html
from vocaleval.evaluation.tasks.registry import data_for, get_task
from vocaleval.loaders.suffixes import AUDIO_SUFFIXES
from vocaleval.space import listen, scoring, voice
from vocaleval.space.controls import choice, head
from vocaleval.space.guard import KEPT_SECONDS, MAX_UPLOAD_BYTES, UploadsOnly

_INTRODUCTION = """\
# Does an audio language model hear the human voice?

People can tell whether a voice grows louder, faster or higher. Five published models cannot: they
score 49.6% to 51.8% on VocalGrad, where guessing scores 50%.
"""


@dataclass(frozen=True)
class AppSettings:
    """What the app's owner chooses. A visitor can change none of it.

    A published Space has ``panels``, which were made from its owner's runs, in place of the runs.
    """

    runs: Sequence[Path] = ()
    model: str = "baseline:acoustic"
    data: Any = None
    panels: Sequence[Panel] = ()


def build(settings: AppSettings) -> Any:
    """Return the app, having checked the settings."""
    panels = settings.panels or panels_of(settings.runs, settings.data)
    boards, answerer = {panel.task: panel.html for panel in panels}, voice.Answerer(settings.model)
    clips = listen.Clips(data_for(get_task("vocalgrad", settings.data), settings.data))
    cleaning = (KEPT_SECONDS // 10, KEPT_SECONDS)
    with gr.Blocks(title="vocaleval", analytics_enabled=False, delete_cache=cleaning) as app:
        gr.Markdown(_INTRODUCTION)
        with gr.Tab("Listen"):
            listen.tab(app, clips)
        with gr.Tab("Try your voice"):
            voice.tab(answerer)
        with gr.Tab("Score"):
            scoring.tab(settings.data)
        with gr.Tab("Leaderboard"):
            names = [(panel.title, panel.task) for panel in panels]
            task = choice("Benchmark", names)
            board = gr.HTML(next(iter(boards.values())))
            task.change(boards.get, task, board, api_name="leaderboard")
    return app


def serve(settings: AppSettings, host: str | None = None, port: int | None = None) -> None:
    """Run the app until it is stopped. On a Space, the environment gives the address."""
    app = build(settings)
    logging.getLogger("vocaleval").setLevel(logging.WARNING)  # Nobody follows a visitor's rounds.
    try:
        app.launch(
            server_name=host,
            server_port=port,
            theme=gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"]),
            css=html.asset("parts.css"),
            head=f"{head()}<script>{html.asset('parts.js')}</script>",
            max_file_size=MAX_UPLOAD_BYTES,
            app_kwargs={"middleware": [Middleware(UploadsOnly, playable=AUDIO_SUFFIXES)]},
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
        )
    except OSError:
        remedy = f"Choose another {option('port')} or {option('host')}."
        raise InputError(f"Cannot listen on {host}, port {port or 7860}. {remedy}") from None
