"""The folder that ``evaluate.load("vocalgrad_accuracy")`` opens."""
