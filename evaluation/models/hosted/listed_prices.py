"""A hosted model's price, from the data that comes with ``genai-prices``. Nothing is fetched."""

import re
from datetime import UTC, datetime
from typing import Any

from vocaleval.evaluation.core.prices import Price
from vocaleval.evaluation.models.hosted import keys, settings

# On Azure and on Modal, as on the user's own server, a name does not show what is billed.
_PROVIDERS = {"openai": keys.OPENAI, "google": keys.GEMINI, "openrouter": keys.OPENROUTER}
_RATES = {
    "input_mtok": "input",
    "input_audio_mtok": "audio",
    "cache_read_mtok": "cached",
    "cache_audio_read_mtok": "cached_audio",
    "output_mtok": "output",
    "output_audio_mtok": "output_audio",
}
_UNSUPPORTED = {"requests_kcount", "output_reasoning_mtok", "input_mchars"}


def listed_price(url: str, name: str) -> Price | None:
    """Return today's price of exactly this model, at the provider that has this address."""
    if not (url.startswith("https://api.") or any(p.serves(url) for p in _PROVIDERS.values())):
        return None
    try:
        import genai_prices
        from genai_prices.data import providers
    except ImportError:
        return None
    provider = next((provider for provider in providers if _serves(provider, url)), None)
    name = name.lower().removeprefix("models/")
    model = provider.find_model(name) if provider else None
    if not (provider and model and name in _names(model)):
        return None
    prices = vars(model.get_prices(now := datetime.now(UTC)))
    listed = {key: value for key, value in prices.items() if value is not None}
    if listed.keys() & _UNSUPPORTED:
        return None
    rates = {_RATES[k]: float(getattr(v, "base", v)) for k, v in listed.items() if k in _RATES}
    if hourly := listed.get("input_audio_hours") or listed.get("audio_hours"):
        rates["audio_minute"] = float(hourly) / 60
    # Gemini 3's entries give audio a rate only where it differs. Others just lack theirs.
    if provider.id == "google" and model.id.startswith("gemini-3") and "audio" not in rates:
        same = {"audio": "input", "cached_audio": "cached"}
        rates |= {audio: rates[text] for audio, text in same.items() if text in rates}
    source = f"genai-prices {genai_prices.__version__} ({provider.id}/{model.id})"
    price: Price = {"rates": rates, "source": source, "date": now.date().isoformat()}
    if starts := [tier.start for value in listed.values() for tier in getattr(value, "tiers", ())]:
        price["most_input_tokens"] = min(starts)
    return price


def _serves(provider: Any, url: str) -> bool:
    if provider.id in _PROVIDERS:
        return _PROVIDERS[provider.id].serves(url)
    host = settings.host(url)
    return host.startswith("api.") and bool(re.fullmatch(provider.api_pattern, f"https://{host}"))


def _names(model: Any) -> set[str]:
    """An entry also matches by prefix, which would give a newer model an older one's price."""
    clauses = getattr(model.match, "or_", [model.match])
    return {getattr(clause, "equals", model.id).lower() for clause in clauses} | {model.id.lower()}
