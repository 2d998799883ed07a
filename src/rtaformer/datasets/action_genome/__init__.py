"""Turns the Action Genome download into a data set."""
