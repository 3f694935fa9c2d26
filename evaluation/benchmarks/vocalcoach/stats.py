"""Describing VocalCoachBench's data, from its annotations alone."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from vocaleval.evaluation.analysis.data_stats import majority_scores, provenance
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders.dataset import AbsentSetError, Item
from vocaleval.loaders.sources import Data
from vocaleval.loaders.vocalcoach.cells import label_list
from vocaleval.loaders.vocalcoach.expert_claims import CLAIM_TYPES, claim_type
from vocaleval.loaders.vocalcoach.references import ORDERS
from vocaleval.loaders.vocalcoach.sets import Annotations
from vocaleval.metrics.agreement import krippendorff_alpha
from vocaleval.metrics.ratios import share
from vocaleval.metrics.vocalcoach import issues, ranking
from vocaleval.metrics.vocalcoach.labels import LABELS, normalise_list
from vocaleval.metrics.vocalcoach.predictions import read_score


def annotation_statistics(data: Data) -> dict[str, Any]:
    """Return the counts, the experts' agreement and the majority baselines of all five tasks."""
    annotations = Annotations(data)
    datasets = {
        "top3": annotations.top3(),
        "segment": annotations.segments(),
        "pairwise": annotations.pairs(),
    }
    recordings, pairs = datasets["top3"].items, datasets["pairwise"].items
    subsets = {"all": recordings} | {
        name: [item for item in recordings if item.columns["subset"] == name]
        for name in sorted({item.columns["subset"] for item in recordings})
    }
    experts = {name: [i.columns["references"] for i in items] for name, items in subsets.items()}
    units = annotations.table("triplet_ranking_eval_units", "triplet_id")
    triplets = {
        "included": [pair.columns["reference_orders"] for pair in pairs[::3]],
        "all": [ranking.gold_orders(o, row.where) for row in units if (o := row.listed(ORDERS))],
    }
    counts = _counts(annotations)
    return provenance(datasets["top3"], datasets["segment"], datasets["pairwise"]) | {
        "counts": counts,
        "sets": {"segments": len(datasets["segment"].items), "triplets": len(pairs) // 3},
        "top3_profiles": {
            label: {name: _chosen(label, items) for name, items in subsets.items()}
            for label in LABELS
        },
        "expert_top3_agreement": _by_figure(
            {name: issues.top3_agreement(lists) for name, lists in experts.items()}
        ),
        "expert_ranking_agreement": _by_figure(
            {name: ranking.expert_agreement(orders) for name, orders in triplets.items()}
        ),
        "expert_krippendorff_alpha": _alphas(annotations, triplets["all"]),
        "majority_baselines": {
            f"{name} {key}": value
            for name, dataset in datasets.items()
            for key, value in majority_scores(get_task(f"vocalcoach-{name}"), dataset, 2).items()
        },
    }


def _alphas(annotations: Annotations, triplets: Sequence[ranking.Orders]) -> dict[str, Any]:
    """Return the experts' agreement on a take's place in a triplet, and on any scalar rating.

    The public release's card lists no ratings. They are read from its table of reviews, if it has
    the column under which a model gives its own.
    """
    ratings: dict[str, list[float]] = {}
    for row in annotations.table("top3_issue_annotations", "audio_id"):
        if (score := read_score(row.values)) is not None:
            ratings.setdefault(row.text("audio_id"), []).append(score)
    places = ([order.index(take) for order in own] for own in triplets for take in own[0])
    return {
        "ranking_alpha": krippendorff_alpha(places, interval=True),
        "rating_alpha": krippendorff_alpha(ratings.values(), interval=True),
    }


def _counts(annotations: Annotations) -> dict[str, dict[str, Any]]:
    """Count rows by their recording's subset."""
    subset = {name: annotations.subset(name) for name in annotations.recordings}
    subset |= {row.text("recording_id"): subset[n] for n, row in annotations.recordings.items()}
    names = ["all", *sorted(set(subset.values()))]

    def count(rows: Sequence[Any]) -> dict[str, Any]:
        found = Counter(subset.get(row.text("recording_id", "audio_id")) for row in rows)
        return {name: len(rows) if name == "all" else found[name] for name in names}

    counts = {
        "recordings": count(list(annotations.recordings.values())),
        "submissions": count(annotations.table("top3_issue_annotations", "audio_id")),
    }
    try:
        blocks, claims = annotations.feedback()
    except AbsentSetError:
        return counts
    several = count(
        [row for row in blocks if len(normalise_list(label_list(row, "categories"))) > 1]
    )
    counts["blocks"] = count(blocks)
    counts["blocks_with_several_tags"] = {n: share(several[n], counts["blocks"][n]) for n in names}
    counts["claims"] = count(claims)
    for kind in CLAIM_TYPES:
        counts[f"{kind}_claims"] = count([row for row in claims if claim_type(row) == kind])
    return counts


def _chosen(label: str, items: Sequence[Item]) -> float:
    """Return the share of the experts' lists that hold a label."""
    return fmean(label in listed for item in items for listed in item.columns["references"])


def _by_figure(columns: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    keys = dict.fromkeys(key for figures in columns.values() for key in figures)
    return {key: {name: figures.get(key) for name, figures in columns.items()} for key in keys}
