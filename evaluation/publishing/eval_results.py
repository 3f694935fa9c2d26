"""A run's scores in the Hub's ``.eval_results`` format, for a model's repository."""

import re
from pathlib import Path
from typing import Any

import yaml

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.display import format_interval
from vocaleval.evaluation.core.scores import Summary, signature_of
from vocaleval.evaluation.core.task import MAIN_PROTOCOL
from vocaleval.evaluation.publishing.upload import Upload
from vocaleval.evaluation.runs.load import TaskRun, stored_runs


def results_upload(run: Path, repo: str | None, *, pull_request: bool) -> Upload:
    """Gather a file for each task. By default they go to the model that was run, if on the Hub."""
    runs = [stored for stored in stored_runs(run) if stored.task.dataset.official]
    if not runs:
        raise InputError(
            f"{run} holds only your own tasks, and the Hub shows scores only for a benchmark. "
            "Share them with `vocaleval report`."
        )
    records = (stored.stored_record["model"] for stored in runs)
    models = {(model["name"], bool(model.get("revision"))) for model in records}
    if len(models) > 1:
        raise InputError(f"{run} holds runs of several models. Give one task's folder at a time.")
    ((name, is_on_hub),) = models
    if not (repo or is_on_hub):
        remedy = f"Name its repository as {option('repo', 'owner/name')}."
        raise InputError(f"{name} is not on the Hub. {remedy}")
    files: dict[str, bytes | Path] = {}
    for stored in runs:
        result = stored.stored_summary()
        if signature_of(result).is_incomplete:
            raise InputError(
                f"{stored.folder} lacks some replies, so it has no score. Run it again."
            )
        if entries := _entries(result, stored):
            stem = stored.folder_name + ("" if result.official else "-unofficial")
            text = yaml.safe_dump(entries, sort_keys=False)
            files[f".eval_results/{re.sub(r'[^A-Za-z0-9_-]', '-', stem)}.yaml"] = text.encode()
    if not files:
        raise InputError(f"{run} has no score yet. Have a judge read it with `vocaleval score`.")
    return Upload(repo or name, "model", files, "Add vocaleval's scores", pull_request=pull_request)


def _entries(result: Summary, run: TaskRun) -> list[dict[str, Any]]:
    """Return what ``huggingface_hub.parse_eval_result_entries`` reads, which 0.x lacks."""
    task, record, entries = run.task, run.stored_record, []
    assert task.dataset.official
    protocol = task.info.protocol
    stem = task.name if protocol == MAIN_PROTOCOL else f"{task.name}_{protocol}"
    started = [entry["started"] for entry in record["invocations"]]
    for metric in task.scorer.primary:
        if (value := result.metrics[metric]) is None:
            continue
        notes = [
            "Official protocol." if result.official else "NOT OFFICIAL: see the signature.",
            f"Percent; 95% interval: {format_interval(result.intervals.get(metric), 'none')}.",
            f"Signature: {result.signature}",
        ]
        dataset = {
            "id": task.dataset.official.location,
            # A leaderboard shows no notes, so an unofficial score must not share its task.
            "task_id": f"{stem}_{metric}{'' if result.official else '_unofficial'}",
        }
        if record["data"]["official"] and (revision := record["data"]["revision"]):
            dataset["revision"] = revision
        entry = {"dataset": dataset, "value": round(100 * value, 2)}
        if started:
            entry["date"] = started[-1][:10]
        entries.append(entry | {"notes": " ".join(notes)})
    return entries
