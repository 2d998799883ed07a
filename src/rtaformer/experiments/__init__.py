"""The ablations and the benchmark."""
