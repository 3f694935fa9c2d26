"""A task's data as a Parquet repository, which plain ``datasets`` opens."""
