"""What VocalCoachBench's tasks and metrics are, in the words of the report and the Space."""

CITATION = """\
@misc{bang2026vocalcoachbench,
  title = {{VocalCoachBench}: Benchmarking Audio-Language Models on Expert Feedback for Singing},
  author = {Bang, Hayeon and Kim, Hounsu and Kim, Wonil and Nam, Juhan},
  year = {2026},
  eprint = {2609.04241},
  archivePrefix = {arXiv},
  note = {arXiv:2609.04241}
}"""

#: Each task's title, and what it asks.
TASKS = {
    "vocalcoach-top3": (
        "VocalCoachBench: a singer's three main issues",
        "Which three of seven issues, such as pitch or breath, most need work in a recording? The "
        "answer is compared with those of vocal coaches.",
    ),
    "vocalcoach-segment": (
        "VocalCoachBench: the issue in one passage",
        "Vocal coaches marked a few seconds of singing. Which of seven issues did they hear there?",
    ),
    "vocalcoach-pairwise": (
        "VocalCoachBench: the better of two takes",
        "Two people sing the same song. Which of them would a vocal coach rank higher?",
    ),
    "vocalcoach-score": (
        "VocalCoachBench: rating a take",
        "Each take is rated from 0 to 5 on its own. Do the ratings put three takes of one song in "
        "the same order as vocal coaches do?",
    ),
    "vocalcoach-claims": (
        "VocalCoachBench: written feedback",
        "The model tells a singer what is wrong and how to improve. Another model then judges "
        "whether it found what vocal coaches found, and whether its advice is sound.",
    ),
}

#: The seven vocal issues, as our prompts define them. To reword one changes those prompts.
KINDS = {
    "PITCH": "notes that are sharp, flat or unsteady",
    "RHYTHM": "rushing, dragging or misplaced entries",
    "DICTION": "unclear or distorted words",
    "BREATH": "running out of air, or managing it badly",
    "PHONATION": "a strained, airy or thin sound",
    "TECHNIQUE": "poor control of register changes, vibrato or ornaments",
    "EXPRESSION": "flat dynamics or phrasing, or little feeling",
}
_PAIRS = "The share of pairs of takes that are ordered as the experts order them."
_TAU = "Pairs in the experts' order less pairs in the other order, from -1 to 1."
_EXACT = "The share of triplets with all three takes in the experts' order."

#: By the metric's key, the issue, or the judge's verdict.
MEANINGS = {
    **{name: f"{meaning.capitalize()}." for name, meaning in KINDS.items()},
    "VOCALIZATION": f"{KINDS['PHONATION'].capitalize()}. It is the data's name for what the prompt "
    "calls PHONATION.",
    "STRICT_HIT": "The model names this very issue of an expert's.",
    "COARSE_HIT": "The model names the right area, but not the details that matter.",
    "MISS": "The model does not mention this issue.",
    "CONTRADICT": "The model says the opposite.",
    "VALID": "Advice that fits the model's own diagnosis, and is concrete and sound.",
    "WEAK": "Advice that is on topic, but general or incomplete.",
    "INVALID": "Advice that is off target, too vague to use, or bad teaching.",
    "VOCALLY_INAPPROPRIATE": "Advice that could harm a voice.",
    "same_song": "The recordings in which everyone sings one song.",
    "diverse_song": "The recordings of many different songs.",
    "macro_f1": "The mean F1 of the seven issues, so that a rare one counts as much as any other.",
    "f1_at_3": "The share of an expert's three issues that the model also names.",
    "top1": "How often the model's first issue is an expert's first.",
    "ndcg_at_3": "Agreement with an expert's list, with more weight on the worst issues.",
    "parent_f1": "F1 over the three groups that the seven issues fall into.",
    "valid_top3_rate": "The share of replies that name three issues.",
    "match": "How often the answer is an issue that the experts agreed on.",
    "valid_prediction_rate": "The share of replies that name an issue.",
    "n": "The number of recordings or segments.",
    "direct_pairwise_accuracy": _PAIRS,
    "direct_kendall_tau": _TAU,
    "direct_exact_accuracy": _EXACT,
    "parsed_pair_rate": "The share of replies that name a winner.",
    "cycle_or_tie_rate": "The share of triplets whose three answers give no strict order.",
    "score_pairwise_accuracy": f"{_PAIRS} Equal ratings count as wrong.",
    "score_kendall_tau": _TAU,
    "score_exact_accuracy": _EXACT,
    "score_tie_rate": "The share of triplets in which two takes have the same rating.",
    "missing_score_rate": "The share of triplets in which a take has no rating.",
    "triplet_n": "The number of triplets, each of which is three takes of one song.",
    "dx_strict": "The share of the experts' issues that the model diagnoses exactly.",
    "dx_hit": "The share of the experts' issues that the model diagnoses exactly or roughly.",
    "rx_valid": "Sound corrections, out of five for each recording. One that is not given counts "
    "as not sound.",
    "e2e": "End to end: sound corrections whose diagnosis also matches an expert's issue, out of "
    "five for each recording.",
    "contradiction_rate": "The share of the experts' issues that the model contradicts.",
    "vocally_inappropriate_rate": "The share of the corrections given that could harm a voice.",
    "mismatched_dx_hit": "dx_hit against the experts of another recording.",
    "listening_gap": "dx_hit less mismatched_dx_hit: what the model gained by listening.",
    "rx_emitted": "The number of corrections given.",
    "generation_parse_failures": "The number of recordings whose reply could not be read.",
    "recordings": "The number of recordings.",
    **{
        f"{kind} {key}": text
        for kind in ("diagnoses", "corrections")
        for key, text in {
            "unique_rate": "The share of distinct claims. It is low for stock phrases.",
            "top5_coverage": "The share of claims that follow the five commonest templates.",
        }.items()
    },
}
