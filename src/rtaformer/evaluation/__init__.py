"""Scores predictions against labels, in NumPy alone."""
