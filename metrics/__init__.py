"""Parsing, scoring and statistics. Each folder here is one ``evaluate`` module."""
