"""The public functions. The command line only calls these, and prints what they return."""
