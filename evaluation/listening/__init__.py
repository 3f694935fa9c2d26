"""Listening studies: people answer a task in a browser, and their folder is a run."""
