"""The authors' wording for the judge, read from their source file or from a jobs file.

The project holds only its hashes. Their source is parsed for its text, and is never run.
"""

import ast
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalcoach.prompts import pinned_file
from vocaleval.evaluation.benchmarks.vocalcoach.reviews import PHASES
from vocaleval.evaluation.core.hashing import digest
from vocaleval.loaders.tables import Row, read_table, read_text
from vocaleval.metrics.vocalcoach.claims import reply_object

#: ``Template.fingerprint`` of the messages of the authors' evaluator 0.2.0.
OFFICIAL_WORDING = {
    "diagnosis": "4584a9af9d3e9f2c78facac889bcfe4f2149ddecfcb8ff369798e7b962b4c6e0",
    "correction": "ef4f91577d464e1325b331cf49eecbaac3caec7627297f5937afca2bf66d3f86",
}
#: The keys of each user message that hold the experts' claims, and the model's.
INPUTS = {
    "diagnosis": ("ground_truth_claims", "model_claims"),
    "correction": ("expert_issue_claims_context", "model_prescriptions"),
}

_SOURCE = "vocalcoachbench/claims.py"
_FUNCTIONS = {"diagnosis": "build_diagnosis_prompt", "correction": "build_prescription_prompt"}


@dataclass(frozen=True)
class Template:
    """One phase's system message, and its user message with null in place of the claims."""

    system: str
    document: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        """A hash of every word, and of the order of the keys."""
        return digest((self.system, json.dumps(self.document)))

    def filled(self, inputs: Mapping[str, Any]) -> str:
        """Return the user message about these claims, laid out as the authors do."""
        return json.dumps({**self.document, **inputs}, indent=2, ensure_ascii=False)


@dataclass(frozen=True)
class Wording:
    """The template of each phase."""

    templates: Mapping[str, Template]

    @property
    def fingerprint(self) -> str:
        """A hash of both templates."""
        return digest([self.templates[phase].fingerprint for phase in PHASES])

    @property
    def is_official(self) -> bool:
        """True if both templates are those of the authors' evaluator."""
        return all(self.templates[p].fingerprint == OFFICIAL_WORDING[p] for p in PHASES)


def load_wording(source: object) -> Wording | None:
    """Return the wording that ``{option('judge_prompts')}`` names, or None for our own."""
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(f"judge_prompts is {source!r:.40}. Give 'official', or a file's path.")
    if source is None or source == "ours":
        return None
    if source == "official":
        return _from_source(pinned_file(_SOURCE, _SOURCE, _has_official_wording, _remedy()))
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"{option('judge_prompts')} is {path}, which is not 'official' or a file. {_remedy()}"
        )
    return _from_source(path) if path.suffix == ".py" else _from_jobs(path)


def template_of(job: Row) -> Template | None:
    """Return the wording of one of the authors' jobs, or None if it has no such messages."""
    match job.values.get("messages"):
        case [{"role": "system", "content": system}, {"role": "user", "content": str(user)}]:
            return _template(job.text("phase"), system, reply_object(user))
    return None


def _template(phase: str, system: object, document: object) -> Template | None:
    if not (isinstance(system, str) and isinstance(document, dict)):
        return None
    if not document.keys() >= set(INPUTS[phase]):
        return None
    return Template(system, document | dict.fromkeys(INPUTS[phase]))


def _from_jobs(path: Path) -> Wording:
    found: dict[str, tuple[Template, Row]] = {}
    for row in read_table(path, []):
        if not {"phase", "messages"} <= row.values.keys():
            raise InputError(f"{row.where}: a job has a phase and messages. {_remedy()}")
        if (phase := row.needed("phase")) not in PHASES:
            raise InputError(f"{row.where}: {unknown_name('phase', phase, PHASES)}")
        if (template := template_of(row)) is None:
            raise InputError(
                f"{row.where}: messages is not a system message and then a JSON document with "
                f"{' and '.join(INPUTS[phase])}. {_remedy()}"
            )
        first, first_row = found.setdefault(phase, (template, row))
        if first.fingerprint != template.fingerprint:
            raise InputError(
                f"{row.where}: this {phase} job is worded otherwise than {first_row.place}. "
                "Keep one wording to a file."
            )
    for phase in PHASES:
        if phase not in found:
            raise InputError(f"{path} has no {phase} job. Give the whole jobs file.")
    return Wording({phase: template for phase, (template, _) in found.items()})


def _from_source(path: Path) -> Wording:
    if (wording := _wording_in(read_text(path))) is None:
        raise InputError(f"{path} does not hold the judge's two prompts. {_remedy()}")
    return wording


def _has_official_wording(source: bytes) -> bool:
    wording = _wording_in(source.decode(errors="replace"))
    return wording is not None and wording.is_official


def _wording_in(source: str) -> Wording | None:
    """Read the ``system`` and ``user`` that each of the authors' two functions assigns."""
    templates = {}
    try:
        functions = {f.name: f for f in ast.parse(source).body if isinstance(f, ast.FunctionDef)}
        for phase, name in _FUNCTIONS.items():
            assigned = _assignments(functions[name])
            system, user = (_literal(assigned[key], assigned, phase) for key in ("system", "user"))
            if (template := _template(phase, system, user)) is None:
                return None
            json.dumps(user)  # A literal can be something that JSON lacks, such as a set.
            templates[phase] = template
    except (SyntaxError, ValueError, KeyError, TypeError, RecursionError, MemoryError):
        return None
    return Wording(templates)


def _assignments(function: ast.FunctionDef) -> dict[str, ast.expr]:
    assigned = {}
    for statement in function.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                assigned[name] = value
    return assigned


def _literal(node: ast.expr | None, assigned: Mapping[str, ast.expr], phase: str) -> Any:
    """Read literals, local names for them, and a choice between two by the phase's name."""
    match node:
        case ast.Name(id=name):
            return _literal(assigned[name], assigned, phase)
        case ast.IfExp(test=ast.Compare(ops=[ast.Eq()], comparators=[ast.Constant(value=name)])):
            return _literal(node.body if name == phase else node.orelse, assigned, phase)
        case ast.Dict(keys=keys, values=values):
            names = (_literal(key, assigned, phase) for key in keys)
            return {
                name: None if name in INPUTS[phase] else _literal(value, assigned, phase)
                for name, value in zip(names, values, strict=True)
            }
        case None:
            raise ValueError("A dictionary is unpacked into another.")
    return ast.literal_eval(node)


def _remedy() -> str:
    given = option("judge_prompts")
    return f"Give {given} a jobs file that the authors' evaluator wrote, or its {_SOURCE}."
