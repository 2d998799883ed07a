"""Whole jobs, which join a model to the files that it reads and writes."""
