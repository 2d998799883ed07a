"""Who did what with what, and when: the result of one video, and questions about it."""

from rtaformer.timeline.timeline import Timeline

__all__ = ["Timeline"]
