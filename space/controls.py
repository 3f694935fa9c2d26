"""What the tabs share, so that they work by keyboard and on a phone, and outlast a reload."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from vocaleval import __version__


def head() -> str:
    """Return the page's own styles and script. Gradio's ``css`` option reaches only the app."""
    style, script = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
    return f"<style>{style}</style><script>{script}</script>"


def choice(label: str, options: Sequence[tuple[str, str]], **settings: Any) -> Any:
    """Offer labelled values, with the first chosen. Gradio's drop-down stays open after a Tab."""
    return gr.Radio(options, label=label, **{"value": options[0][1], **settings})


def kept(name: str, start: dict[str, Any]) -> Any:
    """Keep a value in the visitor's browser. Gradio reloads the page after a lost connection."""
    # It holds nothing secret, and a fixed key lets it outlast a restart of the app.
    return gr.BrowserState(start, storage_key=f"vocaleval-{__version__}-{name}", secret=name)


def lead_to(selector: str, *events: Any) -> None:
    """After each of these events, bring an element into view, and give it the keyboard's focus."""
    for event in events:
        event.then(None, js=f"() => {{ leadTo('{selector}'); }}")
