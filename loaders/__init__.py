"""Releases and users' files in; items, ``datasets`` objects and audio out."""
