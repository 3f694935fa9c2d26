"""Perceptual thresholds: the smallest change that a model gets right three times in four."""
