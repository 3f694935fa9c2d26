"""Open-ended coaching: does the feedback find what the experts found, and is its advice sound?"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.presentation import breakdown_plots, metric_table
from vocaleval.evaluation.benchmarks.vocalcoach.common import CoachOptions, factory_of
from vocaleval.evaluation.benchmarks.vocalcoach.descriptions import MEANINGS
from vocaleval.evaluation.benchmarks.vocalcoach.files import TEXT_COLUMNS, Reader
from vocaleval.evaluation.benchmarks.vocalcoach.judge.protocol import (
    judge_deviations,
    judge_signature,
)
from vocaleval.evaluation.benchmarks.vocalcoach.judge.step import ClaimsJudgeStep
from vocaleval.evaluation.benchmarks.vocalcoach.reviews import (
    claims_in_jobs,
    jobs_by_recording,
    reviews_of,
)
from vocaleval.evaluation.core.display import Bars, Plot, Statement, Table, format_metric
from vocaleval.evaluation.core.requests import Answers, Decoding, Response
from vocaleval.evaluation.core.sampling import Sampling
from vocaleval.evaluation.core.scores import ItemScore, Predictions, Scores, Summary
from vocaleval.evaluation.core.task import Formats, Scorer, Task
from vocaleval.evaluation.tasks.predictions import is_set, require_known
from vocaleval.loaders.dataset import Dataset
from vocaleval.loaders.speakers import clusters_of
from vocaleval.loaders.tables import Row
from vocaleval.loaders.vocalcoach.sets import Annotations
from vocaleval.metrics.vocalcoach import PARSER_VERSION, coaching
from vocaleval.metrics.vocalcoach.claims import Review, reply_object
from vocaleval.metrics.vocalcoach.diversity import diversity
from vocaleval.metrics.vocalcoach.verdicts import CORRECTION_LABELS, DIAGNOSIS_LABELS, HITS

# What the baselines answer: advice that would fit any singer.
_STOCK_ADVICE = {
    "PHONATION": ("The tone is tight on high notes.", "Hum the line through a straw first."),
    "BREATH": ("Air runs out before phrases end.", "Mark each breath, and take it low."),
    "PITCH": ("Some notes are flat.", "Sing the line slowly against a piano."),
    "TECHNIQUE": ("Register changes are audible.", "Slide gently across the break on one vowel."),
    "EXPRESSION": ("The dynamics hardly vary.", "Choose one word in each line to lean on."),
}
_STOCK_REPLY = json.dumps(
    {
        f"{kind}_claims": [
            {"id": f"{kind[0]}{number}", "category": category, "text": texts[side]}
            for number, (category, texts) in enumerate(_STOCK_ADVICE.items(), 1)
        ]
        for side, kind in enumerate(("diagnosis", "prescription"))
    }
)


def _claims(settings: CoachOptions) -> Task:
    """Five diagnoses and five corrections for each recording, which a judge then assesses."""
    name, protocol = "vocalcoach-claims", settings.protocol
    ids = ("recording_id", "sample_id", "audio_id", "id")
    reader = _ClaimsReader(settings.format, ("parsed", "pred"), _read_parsed, ids, protocol)
    return Task(
        name,
        settings.dataset(name, Annotations.claims),
        settings.prompt("main/claims.txt", "simple/overall.txt", Answers(guesses=(_STOCK_REPLY,))),
        Scorer(
            partial(_score, protocol),
            primary=coaching.HEADLINES,
            secondary=("contradiction_rate", "vocally_inappropriate_rate", "recordings"),
            unanswered="count as having no claims",
            parser=f"raw-{protocol}",
            parser_version=PARSER_VERSION,
            tables=_tables,
            plots=_plots,
            coverage=_coverage,
            meanings=MEANINGS,
            mistake="Feedback is wrong if, by the judge, it finds none of the experts' issues. "
            "The model's diagnoses are numbered, as d1, and verdicts and advice refer to those.",
        ),
        Formats(reader.columns, reader.read, partial(_write, protocol)),
        Decoding(max_new_tokens=2048),
        sampling=Sampling(stratify_by=("subset",)),
        info=settings.info(name, "recordings"),
        judge=partial(ClaimsJudgeStep, protocol),
    )


claims = factory_of(_claims)


def _score(protocol: str, predictions: Predictions) -> Scores:
    """Score from the judge's verdicts. Without any, report only what needs none."""
    reviews = reviews_of(predictions, protocol)
    judge = predictions.judgement.judge if predictions.judgement else None
    is_split = all(review.claims for review in reviews)
    items = {review.id: _item_score(review) for review in reviews}
    details = {
        "protocol": protocol,
        "route": "raw" if predictions.parsed is None else "predictions",
        "judge": judge,
        "diversity": diversity([review.said for review in reviews]) if is_split else None,
    }
    warnings = []
    if unparsed := sum(bool(r.reply and r.claims and not r.claims.parsed) for r in reviews):
        warnings.append(
            f"{unparsed} of {len(reviews)} replies hold no JSON object, and so no claims. For "
            "a model that writes prose, use --protocol simple."
        )
    if judge is None:
        deviations = ["No judge has read the replies, so there is no score yet."]
        metrics = coaching.unjudged(reviews)
        return Scores(metrics, items, details=details, warnings=warnings, deviations=deviations)

    warnings += judge.get("caveats", ())
    clusters = clusters_of(predictions.items)
    alone = sum(review.mismatched is None for review in reviews)
    if 0 < alone < len(reviews):
        warnings.append(
            f"{alone} recordings have no partner in their subset, and are left out of "
            "mismatched_dx_hit and listening_gap."
        )
    return Scores(
        coaching.scores(reviews),
        items,
        statistics={
            name: clusters.statistics(rows)
            for name, rows in coaching.headline_ratios(coaching.item_statistics(reviews)).items()
        },
        breakdowns=coaching.breakdowns(reviews),
        details=details,
        warnings=warnings,
        deviations=judge_deviations(judge),
        signature={"judge": judge_signature(judge)},
    )


def _item_score(review: Review) -> ItemScore:
    """Count feedback as correct if the judge says that it finds any issue. No metric does."""
    prediction = review.reply or None
    if review.claims is not None:
        prediction = " ".join(claim["text"] for claim in review.claims.diagnoses) or None
    correct = None if prediction else False
    if prediction and review.diagnosis is not None:
        correct = any(verdict["label"] in HITS for verdict in review.diagnosis)
    label = " ".join(claim["text"] for claim in review.expert_claims)
    topics = sorted({tag for claim in review.expert_claims for tag in claim["category"]})
    return ItemScore(prediction, label, correct, statements=_statements(review), topics=topics)


def _coverage(metrics: Mapping[str, Any]) -> float | None:
    """Return the share of replies that have claims. For prose, only a judge can tell."""
    failures = metrics["generation_parse_failures"]
    return None if failures is None else float(1 - failures / metrics["recordings"])


def _statements(review: Review) -> dict[str, list[Statement]]:
    """List the experts' issues and the model's claims, each with the judge's verdict."""
    experts = []
    for claim in review.expert_claims:
        verdicts = [
            (
                f"{v['label']} {', '.join(v.get('matched_model_claim_ids') or ())}",
                v["label"] in HITS,
            )
            for v in review.diagnosis or ()
            if v["gt_id"] == claim["id"]
        ]
        experts.append(Statement(claim["text"], verdicts=verdicts))
    model = [Statement(claim["text"], claim["id"]) for claim in review.said.diagnoses]
    for claim in review.said.prescriptions:
        labels = [
            v["label"] for v in review.correction or () if v["prescription_id"] == claim["id"]
        ]
        target = f"for {claim.get('target_diagnosis_id') or 'no diagnosis'}:"
        model.append(Statement(claim["text"], target, [(n, n == "VALID") for n in labels]))
    return {"The experts": experts, "The model": model}


def _tables(scorer: Scorer, summary: Summary) -> list[Table]:
    """Show the scores overall and by subset, then how varied the feedback is."""
    metrics, breakdowns, details = summary.metrics, summary.breakdowns, summary.details
    columns = {"all": metrics, **breakdowns.get("by_subset", {})}
    if playable := breakdowns.get("playable_only"):
        columns["playable only"] = playable
    control = [key for key in ("mismatched_dx_hit", "listening_gap") if key in metrics]
    keys = [*scorer.shown[:-1], *control, "rx_emitted", "generation_parse_failures", "recordings"]
    varied = [
        [f"{kind} {key}", format_metric(key, figures[key])]
        for kind, figures in (details["diversity"] or {}).items()
        for key in ("unique_rate", "top5_coverage")
    ]
    judge = f"Judge: {details['judge']['name']}." if details["judge"] else "Not judged yet."
    note = f"{judge} These scores are no substitute for a teacher."
    table = metric_table(keys, columns, summary.intervals, note)
    return [replace(table, sections=[*table.sections, varied])]


def _plots(_: Scorer, summary: Summary) -> list[Plot]:
    # Strict hits are too rare to plot.
    plots = breakdown_plots(summary, "dx_hit", ["category", "subset"], None)
    metrics = summary.metrics
    if not (counts := metrics.get("label_counts")):
        return plots
    # These have the metrics' own denominators, so that each bar equals its figure in the table.
    issues = [(n, counts[n] / (metrics["diagnosis_n"] or 1), None) for n in DIAGNOSIS_LABELS]
    slots = {n: counts[n] for n in CORRECTION_LABELS} | {"not given": metrics["rx_missing_slots"]}
    advice = [(name, count / metrics["fixed_rx_slots"], None) for name, count in slots.items()]
    notes = (
        "STRICT_HIT is dx_strict, and together with COARSE_HIT it is dx_hit.",
        "Shares of five corrections for each recording. VALID is rx_valid.",
    )
    return [
        *plots,
        Bars("Experts' issues, by verdict", issues, note=notes[0]),
        Bars("The model's advice, by verdict", advice, note=notes[1]),
    ]


@dataclass(frozen=True)
class _ClaimsReader(Reader):
    protocol: str = "main"

    def read(self, rows: Sequence[Row], dataset: Dataset, categories: Sequence[str]) -> Predictions:
        """Read raw replies, claims that were split already, or the authors' jobs for a judge."""
        if not {"phase", "pred"} <= rows[0].values.keys():
            return super().read(rows, dataset, categories)
        jobs, known = jobs_by_recording(rows), self._known_ids(dataset)
        for name, pair in jobs.items():
            require_known(pair["diagnosis"], name, known)
        return Predictions(
            dataset.in_categories(categories),
            {name: Response(name, "") for name in jobs},
            {name: claims_in_jobs(pair) for name, pair in jobs.items()},
            model=rows[0].text("model") or None,
        )

    def _is_raw(self, columns: set[str]) -> bool:
        """Under the main protocol the text decides, as it does for the authors by default."""
        is_trusted = self.protocol == "simple" or columns.isdisjoint(TEXT_COLUMNS)
        return not ("parsed" in columns and is_trusted)

    def _with_own_rules(self, predictions: Predictions, rows: Mapping[str, Row]) -> Predictions:
        """Void the rows that the authors' prepared samples mark as failed."""
        failed = {
            name: Response(name, None, str(error))
            for name, row in rows.items()
            if is_set(error := row.values.get("generation_error"))
        }
        parsed = predictions.parsed and {**predictions.parsed, **dict.fromkeys(failed)}
        return replace(predictions, rows={**predictions.rows, **failed}, parsed=parsed)


def _read_parsed(row: Row) -> Any:
    if "parsed" not in row.values:
        raise InputError(
            f"{row.where}: there is no 'parsed'. Add it, or pass {option('format', 'raw')} to "
            "start from every row's text."
        )
    parsed = row.values["parsed"]
    return reply_object(parsed) if isinstance(parsed, str) else parsed


def _write(protocol: str, predictions: Predictions, _: Scores) -> dict[str, list[dict[str, Any]]]:
    """Write the input of the authors' ``prepare-claims``, with any claims split from prose."""
    rows = []
    for item, review in zip(predictions.items, reviews_of(predictions, protocol), strict=True):
        row = predictions.row(item)
        line = {"recording_id": item.columns["recording_id"], "response_text": row.response or ""}
        if row.failed:
            line["error"] = row.error
        if protocol == "simple" and predictions.judgement:
            line["parsed"] = review.said.document()
        rows.append(line)
    return {"claims_responses.jsonl": rows}
