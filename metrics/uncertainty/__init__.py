"""How sure a score is, and whether a gap is real. Nothing here knows a benchmark."""
