"""What the tabs share, so that they work by keyboard and on a phone."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

#: Gradio's margins would push two of the four tabs into a menu. This goes in the page's head,
#: because Gradio confines the rules in its ``css`` option to the inside of the app.
PHONE_CSS = """
@media (max-width: 36rem) {
  .gradio-container .app { padding-inline: .6rem !important; }
  .gradio-container .html-container { padding-inline: 0 !important; }
  .gradio-container .tab-container button { padding-inline: .35rem !important; }
  .gradio-container fieldset label { padding-inline: .5rem !important; }
}
"""


def choice(label: str, options: Sequence[tuple[str, str]], **settings: Any) -> Any:
    """Offer labelled values, with the first chosen. Gradio's drop-down stays open after a Tab."""
    return gr.Radio(options, label=label, **{"value": options[0][1], **settings})


def focus(selector: str) -> str:
    """Return a script that moves the keyboard's focus, once Gradio has drawn the change."""
    return f"() => {{ setTimeout(() => document.querySelector('{selector}')?.focus(), 200); }}"
