"""What a reply costs at some prices."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from vocaleval._keywords import option

#: US dollars for a million tokens of each kind, and for a minute of audio.
RATES = ("input", "audio", "cached", "cached_audio", "output", "output_audio", "audio_minute")
#: The parts of a model that have prices of their own. Only a cascade has the second.
MODEL, ASR = "model", "asr"
#: The start of the ``source`` of a price in which the user gave some rate.
GIVEN = "--price"


class Price(TypedDict):
    """As ``run.json`` holds it. The rates do not apply above ``most_input_tokens``."""

    rates: dict[str, float]
    source: str
    date: str
    most_input_tokens: NotRequired[int]


def why_unknown(price: Price, role: str = MODEL, *, has_audio: bool) -> str | None:
    """Name the rates without which no request can be priced, if any is lacking."""
    rates = price["rates"]
    if has_audio and rates.keys() == {"audio_minute"}:
        return None
    needs_audio = has_audio and "audio_minute" not in rates
    needed = ("input", "audio", "output") if needs_audio else ("input", "output")
    keys = ", ".join(f"asr_{n}" if role == ASR else n for n in needed if n not in rates)
    remedy = f"Give {option('price')}, in dollars for a million tokens."
    if role == ASR:
        remedy += " For a price by the minute, give asr_audio_minute alone."
    return f"No rate is known for {keys}. {remedy}" if keys else None


def dollars(price: Price, usage: Mapping[str, float], seconds: float) -> dict[str, float] | None:
    """Split a request's cost into ``input``, ``audio`` and ``output``, if it can be known.

    Input tokens include the audio's and the cached ones, and output tokens include reasoning.
    ``seconds`` is the length of the audio that was sent.

    Examples:
        >>> price = {"rates": {"input": 1, "audio": 10, "output": 5}}
        >>> usage = {"input_tokens": 300, "audio_tokens": 100, "output_tokens": 20}
        >>> dollars(price, usage, 10.0)
        {'input': 0.0002, 'audio': 0.001, 'output': 0.0001}
    """
    if why_unknown(price, has_audio=seconds > 0):
        return None
    rates = {"audio": 0.0, "audio_minute": 0.0} | price["rates"]
    by_minute = rates["audio_minute"] * seconds / 60
    if not any(rate for name, rate in rates.items() if name != "audio_minute"):
        return {"input": 0.0, "audio": by_minute, "output": 0.0}
    given, audio = usage.get("input_tokens", 0), usage.get("audio_tokens", 0) if seconds else 0
    if "output_tokens" not in usage or not 0 < given <= price.get("most_input_tokens", given):
        return None
    spoken = usage.get("output_audio_tokens", 0)
    lacks_count = seconds and not audio and rates["audio"] != rates["input"]
    if lacks_count or (spoken and "output_audio" not in rates):
        return None
    text = given - audio if given >= audio else given  # Some servers count the audio apart.
    cached = usage.get("cached_tokens", 0)
    # Where a provider does not say what was cached, the text is taken to be first.
    cached_audio = usage.get("cached_audio_tokens", max(0, cached - text))
    cached -= cached_audio
    millionths = {
        "input": (text - cached) * rates["input"] + cached * rates.get("cached", rates["input"]),
        "audio": (audio - cached_audio) * rates["audio"]
        + cached_audio * rates.get("cached_audio", rates["audio"])
        + 1e6 * by_minute,
        "output": (usage["output_tokens"] - spoken) * rates["output"]
        + spoken * rates.get("output_audio", 0.0),
    }
    return {name: amount / 1e6 for name, amount in millionths.items()}


def format_cost(amount: float | None) -> str:
    """Show dollars to the cent, and a small amount to three figures.

    Examples:
        >>> [format_cost(amount) for amount in (1234.5, 0.5, 0.0000123, 0.0, None)]
        ['$1,234.50', '$0.500', '$0.0000123', '$0.00', 'unknown']
    """
    if amount is None:
        return "unknown"
    return f"${amount:,.{max(2, 2 - int(f'{amount:.2e}'.partition('e')[2]))}f}"
