"""Leaderboards, which the report, the Space, the command line and Python all share."""
