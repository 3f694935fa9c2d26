"""The folder that ``evaluate.load("vocalcoach_segment")`` opens."""
