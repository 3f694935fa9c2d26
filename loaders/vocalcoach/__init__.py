"""VocalCoachBench: its evaluation sets, derived from the annotation tables, and its audio."""

from vocaleval.loaders.sources import Source

OFFICIAL = Source("Hayeonbang/VocalCoachBench", "v2026.10.26")
CREDIT = (
    "VocalCoachBench is by Hayeon Bang, Hounsu Kim, Wonil Kim and Juhan Nam. Each recording "
    "keeps the terms of the corpus that it comes from."
)
