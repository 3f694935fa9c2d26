"""A sheet of cases for a vocal coach to label, and how far its labels agree with the judge's."""

import codecs
import hashlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.core.scores import Judgement
from vocaleval.loaders.tables import csv_bytes, normalise_name, read_table, rows_by_id
from vocaleval.metrics.agreement import agreement
from vocaleval.metrics.vocalcoach.claims import Review
from vocaleval.metrics.vocalcoach.verdicts import CORRECTION_LABELS, DIAGNOSIS_LABELS, UNSAFE

_log = logging.getLogger("vocaleval")

_LABELS = {"diagnosis": DIAGNOSIS_LABELS, "correction": CORRECTION_LABELS}
_QUESTIONS = {
    "diagnosis": "Do the model's diagnoses find the expert's issue?",
    "correction": "Is the advice sound for the model's own diagnosis?",
}


@dataclass(frozen=True)
class Case:
    """One label that a judge gave, and all that a person needs to give their own."""

    kind: str
    cells: dict[str, str]
    label: str


def cases(judgement: Judgement) -> dict[str, Case]:
    """Return every case that the judge was asked about, under an id made from its content."""
    found = {}
    for review in judgement.verdicts.values():
        for claim, case in _cases(review):
            content = ascii((case.kind, claim, case.cells)).encode()
            # The word keeps a spreadsheet from taking an id such as 12e45 for a number.
            found[f"case-{hashlib.sha256(content).hexdigest()[:10]}"] = case
    return found


def write_sheet(judgement: Judgement, count: int, seed: int, path: Path) -> int:
    """Draw cases from each of the judge's labels in turn, shuffle them, and return how many."""

    def shuffled(names: list[str], salt: str) -> list[str]:
        return sorted(names, key=lambda n: hashlib.sha256(f"{seed}{salt}{n}".encode()).digest())

    every = cases(judgement)
    if not every:
        raise InputError("The model made no claims, so the judge labelled nothing to sample.")
    labels = [label for pair in zip(*_LABELS.values(), strict=True) for label in pair]
    strata = [shuffled([n for n, c in every.items() if c.label == k], "draw") for k in labels]
    drawn = list(islice((name for turn in zip_longest(*strata) for name in turn if name), count))
    rows = [
        {"id": name, "kind": (kind := every[name].kind), "question": _QUESTIONS[kind]}
        | every[name].cells
        | {"allowed_labels": " / ".join(_LABELS[kind]), "label": "", "notes": ""}
        for name in shuffled(drawn, "order")
    ]
    content = codecs.BOM_UTF8 + csv_bytes(rows)  # Without the mark, Excel misreads UTF-8.
    if path.exists() and path.read_bytes() != content:
        raise InputError(
            f"{path} exists, and may hold a coach's work. Choose another {option('out')}."
        )
    write_atomically(path, content)
    return len(rows)


def read_sheet(path: Path, known: Mapping[str, Case]) -> dict[str, str]:
    """Return a filled sheet's labels by case. A row without one is left out, with a warning."""
    rows = rows_by_id(read_table(path, [["id"], ["label"]]), lambda row: row.needed("id").lower())
    labels = {}
    for name, row in rows.items():
        if name not in known:
            raise InputError(
                f"{row.where}: {name!r} is not one of this judge's cases. Restore the id, or give "
                "the run that the sheet was drawn from."
            )
        allowed = _LABELS[known[name].kind]
        if (label := normalise_name(row.text("label")).upper()) in allowed:
            labels[name] = label
        elif label:
            raise InputError(
                f"{row.where}: the label is {row.text('label')!r}. For a {known[name].kind}, use "
                f"{', '.join(allowed)}."
            )
    if not labels:
        raise InputError(f"{path} has no labels. Fill in its label column.")
    if blank := len(rows) - len(labels):
        _log.warning(
            "%d of the %d rows of %s have no label, and are left out.", blank, len(rows), path
        )
    return labels


def compare_labels(first: Mapping[str, Case], second: Mapping[str, str]) -> dict[str, Any]:
    """Report diagnoses, the three correction labels and the safety label apart.

    A correction that either side calls unsafe has no one of the three labels, so it counts
    under safety alone.
    """
    pairs: dict[str, list[tuple[str, str]]] = {kind: [] for kind in _LABELS}
    for name in first.keys() & second.keys():
        pairs[first[name].kind].append((first[name].label, second[name]))
    if not any(pairs.values()):
        raise InputError("The two have no case in common. Compare labels of the same replies.")
    advice = pairs["correction"]
    safety = [(_safety(one), _safety(other)) for one, other in advice]
    return {
        "diagnosis": agreement(pairs["diagnosis"], DIAGNOSIS_LABELS),
        "correction": agreement([p for p in advice if UNSAFE not in p], CORRECTION_LABELS[:3]),
        "safety": agreement(safety, ("SAFE", UNSAFE)),
    }


def _safety(label: str) -> str:
    return UNSAFE if label == UNSAFE else "SAFE"


def _cases(review: Review) -> Iterator[tuple[str, Case]]:
    def cells(expert: str, diagnoses: str, advice: str) -> dict[str, str]:
        texts = {"expert_issue": expert, "model_diagnoses": diagnoses, "model_advice": advice}
        return {"recording": review.id, **texts}

    claims = review.said
    experts = {claim["id"]: claim["text"] for claim in review.expert_claims}
    listed = "\n".join(f"{n}. {claim['text']}" for n, claim in enumerate(claims.diagnoses, 1))
    for judgment in (review.diagnosis or ()) if claims.diagnoses else ():
        name = judgment["gt_id"]
        yield name, Case("diagnosis", cells(experts[name], listed, ""), judgment["label"])
    labels = {j["prescription_id"]: j["label"] for j in review.correction or ()}
    for advice in claims.prescriptions:
        target = (claims.target_of(advice) or {"text": "(none)"})["text"]
        yield (
            advice["id"],
            Case("correction", cells("", target, advice["text"]), labels[advice["id"]]),
        )
