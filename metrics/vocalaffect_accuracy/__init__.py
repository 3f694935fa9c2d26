"""The folder that ``evaluate.load("vocalaffect_accuracy")`` opens."""
