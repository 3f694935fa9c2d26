"""VocalCoachBench's parsers and scores, matching the authors' evaluator 0.2.0, quirks included."""

EVALUATION_MODE = "strict_all_attempts"
PARSER_VERSION = 1
PROTOCOLS = ("main", "simple")
SUBSETS = {"A": "same_song", "B": "diverse_song"}
CITATION = "Hayeon Bang, Hounsu Kim, Wonil Kim and Juhan Nam. NeurIPS 2026. arXiv:2609.04241."
