"""Temporal designs that are not in the paper. Each is a field of `TemporalConfig`."""
