"""The one way by which files reach a user's folders.

A command replaces only what it wrote itself, from the same input, and only if nobody has changed it since.
"""
