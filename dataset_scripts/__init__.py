"""Datasets out: programs that write sets in a release's layout."""
