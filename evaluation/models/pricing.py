"""Giving each part of a model its price, and all of them one budget."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.prices import ASR, GIVEN, MODEL, Price, why_unknown
from vocaleval.evaluation.core.spending import Budget
from vocaleval.evaluation.models.base import Backend


def apply_prices(
    model: Backend,
    given: Mapping[str, float] | None,
    max_cost: float | None,
    *,
    asr: Backend | None = None,
) -> None:
    """Put the user's rates over the listed ones. ``asr`` is one that works beside the model.

    Raises:
        InputError: A rate applies to nothing, or there is a limit and some price is unknown.
    """
    parts = {**model.parts, **({ASR: asr} if asr else {})}
    share_budget(Budget(max_cost), model, *parts.values())
    for key in given or {}:
        owner = parts.get(ASR if key.startswith("asr_") else MODEL)
        if not (owner and (owner.is_hosted or owner.is_opaque)):
            raise InputError(
                f"{option('price')} gives {key}, but nothing in {model.name} charges for that. "
                "Leave it out. The rates of a cascade's ASR start with asr_."
            )
    for role, part in parts.items():
        own = {
            key.removeprefix("asr_"): rate
            for key, rate in (given or {}).items()
            if key.startswith("asr_") == (role == ASR)
        }
        price = _overridden(part.listed_price(), own)
        part.price = price if own or part.is_hosted else None
        if max_cost is not None and (part.is_hosted or part.is_opaque):
            has_audio = role == ASR or ASR not in model.parts
            if reason := why_unknown(price, role, has_audio=has_audio):
                raise InputError(f"{option('max_cost')} needs the price of {part.name}. {reason}")


def share_budget(budget: Budget, *models: Backend) -> None:
    """Charge some models, and their parts, to one budget."""
    for model in models:
        for payer in (model, *model.parts.values()):
            payer.budget = budget


def record_prices(
    model: Backend, record: dict[str, Any], earlier: Mapping[str, Any] | None
) -> None:
    """Store the prices with a run. It keeps those it began with, unless the user gives some."""
    stored = (earlier or {}).get("prices", {})
    for role, part in model.parts.items():
        price = part.price
        is_given = price is not None and price["source"].startswith(GIVEN)
        if role in stored and stored[role]["rates"] and not is_given:
            price = stored[role]
        if price:
            record.setdefault("prices", {})[role] = price


def _overridden(listed: Price | None, own: Mapping[str, float]) -> Price:
    price = listed or Price(rates={}, source="", date=datetime.now(UTC).date().isoformat())
    if not own:
        return price
    # A listed discount was a discount on another rate, and the audio is not paid for twice.
    void = {"input": {"cached"}, "audio": {"cached_audio", "audio_minute"}}
    void["audio_minute"] = {"audio", "cached_audio"}
    dropped = {name for key in own for name in void.get(key, ())}
    kept = {name: rate for name, rate in price["rates"].items() if name not in dropped}
    source = f"{GIVEN} and {price['source']}" if kept.keys() - own.keys() else GIVEN
    return {**price, "rates": kept | dict(own), "source": source}
