"""A run on disk: its journal of replies and its record of how they were made."""
