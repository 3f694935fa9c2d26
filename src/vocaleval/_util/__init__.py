"""Plumbing that knows nothing of audio or of scores."""
