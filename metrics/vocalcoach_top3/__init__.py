"""The folder that ``evaluate.load("vocalcoach_top3")`` opens."""
