"""The Relation Context Decoder, which follows every source of pairs."""

from collections.abc import Sequence

from torch import Tensor

from rtaformer.core.config import SpatialConfig
from rtaformer.modeling.pairs.source import PairQueries
from rtaformer.modeling.transformer import Decoder, Memory


class RelationContextDecoder(Decoder):
    """Reads each pair's relation from the picture. The pair is its query's position."""

    def __init__(self, config: SpatialConfig) -> None:
        super().__init__(config, config.relation_layers, config.relation_feedforward)

    def forward(self, pairs: Sequence[PairQueries], memory: Memory) -> list[Tensor]:
        """Relation queries [B, Q, D] for each of a source's layers, all read from its last.

        The two stacks go together from the last layer back. If this one is shallower, it repeats its first.
        """
        relations = self.decode(pairs[-1].content, pairs[-1].pair, memory)
        return (relations[:1] * len(pairs) + relations)[-len(pairs) :]
