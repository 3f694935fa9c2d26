"""Cost and speed in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from vocaleval.evaluation.core.prices import format_cost


def format_seconds(seconds: float) -> str:
    """Show a latency."""
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def expense_notes(details: Mapping[str, Any], *, has_judge: bool) -> Iterator[str]:
    """Yield a line on a result's speed, and one on its cost."""
    if latency := details.get("latency"):
        median, high = (format_seconds(latency[f"{key}_seconds"]) for key in ("median", "p95"))
        yield f"Latency: median {median}, 95th percentile {high}, over {latency['n']:,} requests."
    if rates := details.get("throughput"):
        yield (
            f"Throughput of one process: {rates['clips_per_second']:,.2f} clips a second, or "
            f"{rates['audio_seconds_per_second']:,.1f} times real time."
        )
    if not (cost := details.get("cost")):
        return
    if cost["usd"] is None:
        yield f"Cost: unknown. {cost['unknown']}"
        return
    kinds = ", ".join(f"{kind} {format_cost(usd)}" for kind, usd in cost["usd_by_kind"].items())
    sources = (f"{price['source']} on {price['date']}" for price in cost["prices"].values())
    sentences = [
        f"Cost: {format_cost(cost['usd'])}{kinds and f' ({kinds})'}.",
        f"For 1,000 clips: {format_cost(cost['usd_per_1000_clips'])}.",
        f"Prices from {'; '.join(dict.fromkeys(sources))}.",
    ]
    if cost["n_shared"]:
        sentences.append(f"{cost['n_shared']:,} replies were paid for by another task.")
    if has_judge:
        sentences.append("The judge's cost is left out.")
    yield " ".join(sentences)
