"""A base for the modules that read all of a vocabulary's families at once."""

from typing import Self

from torch import nn

from rtaformer.core.vocabulary import Vocabulary


class ReadsFamilies(nn.Module):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def inherit(self, other: Self) -> None:
        """No weight belongs to one predicate, so with other families it starts afresh."""
        if self.vocabulary.families == other.vocabulary.families:
            self.load_state_dict(other.state_dict())
