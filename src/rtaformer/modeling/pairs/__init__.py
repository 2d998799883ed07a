"""Where a network's subject-object pairs come from. `source.PairSource` is all that the rest of it knows."""

from rtaformer.core.config import PAIRS, ModelConfig
from rtaformer.io.plugins import load_plugin
from rtaformer.modeling.pairs.detected import DetectedSource
from rtaformer.modeling.pairs.given import GivenSource
from rtaformer.modeling.pairs.learned import LearnedSource
from rtaformer.modeling.pairs.proposed import ProposedSource
from rtaformer.modeling.pairs.source import PairSource

SOURCES: dict[str, type[PairSource]] = {
    "learned": LearnedSource,
    "detected": DetectedSource,
    "given": GivenSource,
    "proposed": ProposedSource,
}


def source_of(config: ModelConfig) -> type[PairSource]:
    plugin = config.spatial.plugin
    return load_plugin(PAIRS, plugin, PairSource) if plugin else SOURCES[config.pair_source]
