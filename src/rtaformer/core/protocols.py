"""What a model is asked for, and whose rules it is scored by."""

from enum import StrEnum


class Task(StrEnum):
    SGDET = "sgdet"
    """Scene graph detection: the model gets pixels alone."""
    SGCLS = "sgcls"
    """Scene graph classification: it gets the true boxes too."""
    PREDCLS = "predcls"
    """Predicate classification: and their classes."""

    @property
    def gives_boxes(self) -> bool:
        return self is not Task.SGDET

    @property
    def gives_classes(self) -> bool:
        return self is Task.PREDCLS


class Protocol(StrEnum):
    OED = "oed"
    OED_NMS = "oed-nms"
    STTRAN = "sttran"
    VIDVRD = "vidvrd"
    """Scores relations through time, where the others score frames."""

    @property
    def modes(self) -> tuple[str, ...]:
        return ("with", "semi", "no") if self is Protocol.STTRAN else ("with", "no")
