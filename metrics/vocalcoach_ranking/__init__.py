"""The folder that ``evaluate.load("vocalcoach_ranking")`` opens."""
