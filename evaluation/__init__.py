"""Tasks, models, the runner, stored runs and the command line."""
