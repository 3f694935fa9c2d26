"""Linear probes along a model, which show where it loses what a task asks about."""
