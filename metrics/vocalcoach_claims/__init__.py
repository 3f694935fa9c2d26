"""The folder that ``evaluate.load("vocalcoach_claims")`` opens."""
