"""What a run's replies cost, and how long they took."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vocaleval.evaluation.core.prices import ASR, Price, dollars, why_unknown
from vocaleval.evaluation.core.requests import Response


def speed_of(replies: Sequence[Response]) -> dict[str, Any]:
    """Return the details ``latency`` or, for a model that batches, ``throughput``."""
    # A row without model_seconds was copied, or its latency_seconds may be a share of a batch's.
    timed = [row for row in replies if row.model_seconds is not None]
    if seconds := [row.latency_seconds for row in timed if row.latency_seconds is not None]:
        median, high = map(float, np.percentile(seconds, [50, 95]))
        return {"latency": {"median_seconds": median, "p95_seconds": high, "n": len(seconds)}}
    whole = [row for row in timed if not (row.asr_usage or {}).get("reused")]
    if not (busy := sum(row.model_seconds or 0.0 for row in whole)):
        return {}
    audio = sum(row.heard_seconds or 0.0 for row in whole)
    rates = {"clips_per_second": len(whole) / busy, "audio_seconds_per_second": audio / busy}
    return {"throughput": rates | {"n": len(whole)}}


def cost_of(replies: Sequence[Response], prices: Mapping[str, Price] | None) -> dict[str, Any]:
    """Return the detail ``cost``, if anyone charges. One reply without a cost makes it unknown."""
    if not prices:
        return {}
    paid = [row for row in replies if not row.shared]
    kinds: Counter[str] = Counter()
    unknown = []
    for role, price in prices.items():
        has_audio = role == ASR or any(r.supplied_seconds and r.asr_usage is None for r in paid)
        found = [_dollars(row, role, price) for row in paid]
        if None in found:
            lack = (
                f"{found.count(None)} replies lack a token count or a rate that their cost needs."
            )
            unknown.append(why_unknown(price, role, has_audio=has_audio) or lack)
        for amounts in filter(None, found):
            kinds.update({ASR: sum(amounts.values())} if role == ASR else amounts)
    total = None if unknown else float(sum(kinds.values()))
    cost = {
        "usd": total,
        "usd_per_1000_clips": 1000 * total / len(paid) if paid and total is not None else None,
        "usd_by_kind": {} if unknown else dict(kinds),
        "n_shared": len(replies) - len(paid),
        "unknown": " ".join(unknown) or None,
        "prices": prices,
    }
    return {"cost": cost}


def _dollars(row: Response, role: str, price: Price) -> dict[str, float] | None:
    seconds = row.supplied_seconds or 0.0
    if role == ASR:
        return dollars(price, row.asr_usage or {}, seconds) if seconds else {}
    if row.finish_reason == "blocked" and not row.usage:  # The provider refused the request.
        return {}
    return dollars(price, row.usage, seconds * (1 + row.retried) if row.asr_usage is None else 0)
