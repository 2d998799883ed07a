"""Simulated clips with exact labels: a jointed figure in a room, seen from the side.

The world is in metres, with x to the right and y up from the floor. Points are complex numbers, x + y·j.
"""
