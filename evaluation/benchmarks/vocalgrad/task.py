"""VocalGrad: does an attribute of speech rise or fall?"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalgrad import few_shot, files, scoring, writing
from vocaleval.evaluation.benchmarks.vocalgrad.items import ExtraAudio
from vocaleval.evaluation.benchmarks.vocalgrad.published import CITATION, PUBLISHED, TRANSFER
from vocaleval.evaluation.benchmarks.vocalgrad.variants import Variant, variant_named
from vocaleval.evaluation.core import hashing
from vocaleval.evaluation.core.requests import Decoding, Form, Question, Retry
from vocaleval.evaluation.core.sampling import Sampling
from vocaleval.evaluation.core.task import DatasetLoader, Formats, Prompt, Task, TaskInfo
from vocaleval.loaders import vocalgrad as loader
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.exports import open_or_export
from vocaleval.loaders.sources import Data

_NAME = "vocalgrad"


def vocalgrad(
    variant: str | None = None,
    examples: str | None = None,
    audio_dir: Sequence[str] = (),
    interval: str | None = None,
) -> Task:
    """Return the task: the prompt and then one clip, unless its variant says otherwise.

    Args:
        variant: One of the paper's further protocols.
        examples: The generated set that ``few-shot`` draws its examples from.
        audio_dir: Folders with the unmodified sources, for the variants that play them.
        interval: ``clip`` for the authors' interval, which treats clips as independent.
    """
    design = variant_named(variant)
    scorer = replace(scoring.scorer_of(design), binomial_interval=interval == "clip")
    refusal = f"does not apply to the {design.name} protocol. Leave it out."
    if interval and (design.detector or not design.has_gold):
        raise InputError(f"{option('interval', 'clip')} {refusal}")
    if examples and design.clips == 1:
        raise InputError(f"{option('examples')} {refusal}")
    extra = ExtraAudio(True, list(map(Path, audio_dir)), Path(examples) if examples else None)
    task = Task(
        _NAME,
        DatasetLoader(
            partial(_load, design, extra),
            loader.OFFICIAL,
            clips=design.clips,
            derives_items=design.prepare is not None,
        ),
        _prompt(design, reordered=False),
        scorer,
        Formats(
            files.COLUMNS,
            partial(files.read, design),
            partial(writing.write, design),
            study_columns=files.STUDY_COLUMNS,
        ),
        decoding=Decoding(design.budgets[0]),
        retry=Retry(design.lacks_answer, design.budgets[1]),
        sampling=Sampling(
            ("category", "label", *design.stratify_by, "tier", "curve"),
            in_turn="speaker_id",
            subsets={"human": loader.human_study_ids},
            pair_of=_pair_of,
        ),
        info=TaskInfo(
            protocol=design.name,
            title="VocalGrad: hearing a change",
            about="Does a voice grow louder or softer, faster or slower, higher or lower? Each "
            "clip changes in one of nine ways, and guessing gets half of them right.",
            label_noun="direction",
            citation=CITATION,
            credit=loader.CREDIT,
            licence="cc-by-4.0",
            has_categories=True,
            has_official_decoding=True,
            is_variant=not design.is_main,
            published=PUBLISHED if design.is_main else (),
            transfer=TRANSFER,
            ignored_options=() if design.plays_sources else ("audio_dir",),
        ),
    )
    return replace(task, reordered=partial(replace, task, prompt=_prompt(design, reordered=True)))


def _load(design: Variant, extra: ExtraAudio, data: Data, audio: bool) -> Dataset:
    """Read the index and derive the variant's items. The official labels need no download."""
    pinned = (None, loader.OFFICIAL.location, str(loader.OFFICIAL))
    if not audio and data in pinned and not (data and Path(data).is_dir()):
        dataset = loader.official_index()
    else:
        dataset = open_or_export(loader.open_release, data, _NAME)
    if design.prepare is None:
        return dataset
    return replace(dataset, items=design.prepare(dataset, replace(extra, is_needed=audio)))


def _prompt(design: Variant, *, reordered: bool) -> Prompt:
    question = partial(_question, design, reordered)
    return Prompt(
        question,
        design.answers,
        "other" if reordered else "official",
        fingerprint=partial(_prompt_hash, design, reordered),
        allows_choice_scoring=design.has_gold and design.parser != "synonyms",
        # Cross-attribute is scored on its diagonal alone, for which there is no mean listener.
        form=None if "prompt_attribute" in design.stratify_by else partial(_form, design),
    )


def _form(design: Variant, item: Item) -> Form:
    return Form.of(design.wording(item.columns)[1].guesses)


def _pair_of(item: Item) -> tuple[str, str]:
    """Name a clip without its direction, or the question that is asked about it."""
    clip = item.columns.get("benchmark_clip_id", item.id)
    return item.columns["category"], re.sub("__(up|down)$", "", clip)


def _question(design: Variant, reordered: bool, item: Item) -> Question:
    """Ask in the variant's words, after any labelled examples."""
    text, answers = design.wording(item.columns, reordered)
    if item.columns.get("fewshot"):
        return Question(item.id, tuple(few_shot.official_parts(item, text)), answers)
    if design.audio_first:
        return Question(item.id, (*item.audio, text), answers)
    return Question(item.id, (text, *item.audio), answers)


def _prompt_hash(design: Variant, reordered: bool, dataset: Dataset) -> str:
    """Include which examples are shown, since another training set makes other requests."""
    questions = (_question(design, reordered, item) for item in dataset.items)
    own = hashing.prompt_hash((question.system, question.parts) for question in questions)
    shots = [ascii((i.id, i.columns["fewshot"])) for i in dataset.items if "fewshot" in i.columns]
    return hashing.digest([own, sorted(shots)]) if shots else own
