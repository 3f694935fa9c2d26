"""Whether a model does worse for some group of a breakdown, and the table that shows it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from vocaleval.evaluation.core.display import INTERVAL, Table, format_difference, format_p
from vocaleval.evaluation.core.scores import Scores
from vocaleval.metrics.groups import UNKNOWN, codes_of
from vocaleval.metrics.measures import measure_of
from vocaleval.metrics.uncertainty.gaps import Gap, gap
from vocaleval.metrics.uncertainty.significance import holm, holm_levels, verdict_of

#: A column with more values is not shown whole, and gets no gaps.
MAX_GROUPS = 50
_NO_SHARED_LABEL = "no label in common"


def gaps_of(scores: Scores) -> dict[str, Any]:
    """Return the entry of a result's ``details``, with Holm's correction over all its gaps."""
    if not (scores.item_metric and (found := list(_gaps(scores, scores.item_metric)))):
        return {}
    measure = measure_of(scores.item_metric)
    tests = [(row, own) for row, own in found if own and own.error]
    p_values = [own.p_value() for _, own in tests]
    for (row, own), p, level in zip(tests, holm(p_values), holm_levels(p_values), strict=True):
        if (ends := own.interval(level)) != [-own.span, own.span]:
            verdict = verdict_of(measure.gain(own.value), p)
            row |= {"interval": ends, "p_value": p, "verdict": verdict}
    return {"gaps": [row for row, _ in found]}


def gap_tables(details: Mapping[str, Any]) -> list[Table]:
    """Lay out a result's gaps, if it has any."""
    if not (gaps := details.get("gaps")):
        return []
    metric, unit = gaps[0]["metric"], gaps[0]["unit"]
    measure, signed = measure_of(metric), partial(format_difference, metric)
    rows = [
        [
            f"{row['column']}: {row['group']} against {row['against'] or 'the others'}",
            *(signed(row["raw_gap"]), signed(row["gap"]), signed(*row["interval"] or ())),
            "-" if row["p_value"] is None else format_p(row["p_value"]),
            *(f"{row['items']:,}", f"{row['clusters']:,}", row["verdict"]),
        ]
        for row in gaps
    ]
    note = (
        f"Gaps in {metric}, in {'points' if measure.is_share else measure.unit}. The adjusted gap "
        "compares rows with the same label, so a group's mix of labels does not move it. Its "
        f"interval and test are over {unit}, and corrected for the whole table."
    )
    return [
        Table(["groups", "raw", "adjusted", INTERVAL, "p", "rows", unit, "verdict"], [rows], note)
    ]


def _gaps(scores: Scores, metric: str) -> Iterator[tuple[dict[str, Any], Gap | None]]:
    statistics = scores.statistics[metric]
    values = statistics.rows[:, 0, 0]
    labels, clusters = codes_of(scores.strata), codes_of(statistics.members)
    for column, parts in scores.groups.items():
        names = sorted(name for name in parts if name.casefold() not in (UNKNOWN, "n/a"))
        if not 2 <= len(names) <= MAX_GROUPS:
            continue
        known = np.concatenate([parts[name] for name in names])
        own, against = values[known], names.pop() if len(names) == 2 else None
        for name in names:
            inside = np.isin(known, parts[name])
            found = gap(own, inside, labels[known], clusters[known], statistics.span)
            row = {
                **{"column": column, "group": name, "against": against, "metric": metric},
                "raw_gap": float(own[inside].mean() - own[~inside].mean()),
                **{"gap": found and found.value, "interval": None, "p_value": None},
                "verdict": verdict_of(0, None) if found else _NO_SHARED_LABEL,
                "items": found.items if found else 0,
                "clusters": found.clusters if found else 0,
                "unit": statistics.unit,
            }
            yield row, found
