"""Text for terminals, Markdown and LaTeX. Whatever a user or a model wrote stays text."""

import re
import unicodedata
from collections.abc import Sequence

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"`": r"\textasciigrave{}", '"': r'\texttt{"}', "\N{DAGGER}": r"$^\dagger$"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "æ": r"\ae{}"},
}
# Each combining accent, and the command that sets it.
_LATEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
Rows = Sequence[Sequence[str]]


def printable(text: str) -> str:
    """Escape control codes, so that text from a file or a model cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def markdown_text(text: str) -> str:
    """Escape whatever Markdown would read as markup."""
    return re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", printable(text))


def markdown(columns: Sequence[str], rows: Rows) -> str:
    """Return a pipe table."""

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    return "\n".join([line(columns), "|" + "---|" * len(columns), *map(line, rows)])


def latex_text(text: str, *, may_break: bool = False) -> str:
    """Escape text for any LaTeX engine. A character that pdfLaTeX lacks becomes its code point.

    With ``may_break``, a line may end after the punctuation within a long name.
    """
    parts = []
    for character in unicodedata.normalize("NFC", printable(text)):
        parts.append(_LATEX.get(character) or _latex_character(character))
        if may_break and character in "|:/_,":
            parts.append(r"\allowbreak{}")
    escaped = re.sub(r"(?<= )'(?=\S)", "`", "".join(parts))  # An opening quotation mark.
    escaped = escaped.replace(")(U+", r")\allowbreak{}(U+")
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would be set as a dash.


def latex(columns: Sequence[str], rows: Rows) -> str:
    """Return a ``tabular`` that needs no package."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    start = rf"\begin{{tabular}}{{{'l' * len(columns)}}}"
    body = [r"\hline", line(columns), r"\hline", *map(line, rows), r"\hline"]
    return "\n".join([start, *body, r"\end{tabular}"])


def _latex_character(character: str) -> str:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if not letter.isascii() or len(accents) > 1 or not _LATEX_ACCENTS.keys() >= set(accents):
        return f"(U+{ord(character):04X})"
    return rf"\{_LATEX_ACCENTS[accents[0]]}{{{letter}}}" if accents else character
