"""The one network class. `parse` reads each frame once; `refine` adds time from the parsed frames."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from rtaformer.config import ModelConfig
from rtaformer.model.align import same_index
from rtaformer.model.backbones import empty_backbone
from rtaformer.model.delta import Displacement
from rtaformer.model.detector import DetectorHeads, SubjectContext
from rtaformer.model.heads import PairHeads, Pairs
from rtaformer.model.layers import in_float32, zero
from rtaformer.model.prior import PairPrior
from rtaformer.model.spatial import Encoder, InstancePairDecoder, Memory, RelationContextDecoder
from rtaformer.model.temporal import TemporalAggregation
from rtaformer.model.tensors import Features, Queries, Refined, best_objects
from rtaformer.model.window import Window

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalise(pixels: Tensor) -> Tensor:
    channels = zip(pixels.unbind(1), MEAN, DEVIATION, strict=True)
    return torch.stack([(channel / 255 - mean) / deviation for channel, mean, deviation in channels], 1)


class Network(nn.Module):
    """Built without its borrowed weights; `pretrained.borrow` loads those."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        spatial, vocabulary = config.spatial, config.vocabulary
        self.backbone = empty_backbone(config.backbone)
        self.encoder = Encoder(self.backbone.width, spatial)
        self.pair_decoder = InstancePairDecoder(spatial)
        self.pair_heads = (
            DetectorHeads(config) if config.borrows_detector else PairHeads(spatial.width, len(vocabulary.objects))
        )
        self.prior = PairPrior(config.prior, vocabulary) if config.prior else None
        self.context = SubjectContext(config) if config.borrows_detector and spatial.relation_layers else None
        if spatial.relation_layers:
            self.relation_decoder = RelationContextDecoder(spatial)
            self.predicate_head = nn.Linear(spatial.width, len(vocabulary.predicates))
            if self.prior:
                zero(self.predicate_head)
        self.temporal = TemporalAggregation(config) if config.temporal else None
        for module in self.borrowed():
            module.requires_grad_(False).eval()

    def borrowed(self) -> list[nn.Module]:
        """The parts that come from another checkpoint. They are never trained and never stored."""
        if isinstance(self.pair_heads, DetectorHeads):
            return [self.backbone, self.encoder, self.pair_decoder, self.pair_heads.category, self.pair_heads.box]
        return [self.backbone]

    def own_parameters(self) -> dict[str, nn.Parameter]:
        """What training makes, and a model folder holds."""
        borrowed = {id(parameter) for module in self.borrowed() for parameter in module.parameters()}
        return {name: parameter for name, parameter in self.named_parameters() if id(parameter) not in borrowed}

    @torch.no_grad()
    def load_own(self, weights: Mapping[str, Tensor]) -> None:
        for name, value in weights.items():
            self.get_parameter(name).copy_(value)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.borrowed():
            module.eval()
        return self

    def compile_parts(self) -> None:
        """Compile the backbone and the encoder, which are most of the work and free of control flow."""
        self.backbone.compile()
        self.encoder.compile()

    @property
    def device(self) -> torch.device:
        return self.pair_decoder.positions.device

    def parse(self, pixels: Tensor, aspect: Tensor | None = None) -> Queries:
        """RGB bytes [B, 3, H, W] to each frame's queries. `aspect` [B] is the pictures' shape before resizing."""
        return self.read(self.encode(pixels, aspect))[-1]

    def refine(self, window: Window) -> Refined:
        """The key frames' prediction, in the light of the other frames."""
        if self.temporal:
            return self.temporal(window)
        key = window.current[:, 0]
        change = Displacement.between(window.previous[:, 0], key)
        boxes = key.subject_boxes, key.object_boxes
        return Refined(*boxes, key.object_logits, key.predicate_logits, same_index(key), change.rho, change.trust)

    @torch.no_grad()
    def encode(self, pixels: Tensor, aspect: Tensor | None = None) -> Features:
        """The frozen first half of `parse`, which training can cache."""
        grid = self.backbone(normalise(pixels))
        frames, rows, columns, _ = grid.shape
        axes = [torch.arange(1, count + 1, device=grid.device).float() / count for count in (rows, columns)]
        places = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).flatten(0, 1).expand(frames, -1, -1)
        if aspect is None:
            aspect = places.new_full((frames,), pixels.shape[3] / pixels.shape[2])
        if not self.config.borrows_detector:
            return Features(grid.flatten(1, 2), places, aspect)
        memory = self.encoder(grid.flatten(1, 2), places, padded=False)
        return Features(memory.tokens, places, aspect, self.pair_decoder(memory)[-1])

    def read(self, features: Features, every_layer: bool = False) -> list[Queries]:
        """The second half of `parse`: the last layer's queries or, for the auxiliary losses, every layer's."""
        spatial, padded = self.config.spatial, self.config.picture.keep_aspect
        if features.pair is None:
            memory = self.encoder(features.tokens, features.places, padded)
            pair_layers = self.pair_decoder(memory)[0 if every_layer else -1 :]
        else:
            memory, pair_layers = Memory.at(features.tokens, features.places, padded), [features.pair]
        found, priors, contents = zip(*(self._read_pairs(pair, features.aspect) for pair in pair_layers), strict=True)

        def queries(pairs: Pairs, prior: Tensor, pair: Tensor, relation: Tensor) -> Queries:
            logits = prior + in_float32(self.predicate_head, relation) if spatial.relation_layers else prior
            return Queries(*pairs, logits, pair, relation, prior)

        if not spatial.relation_layers:
            return [queries(found[-1], priors[-1], pair_layers[-1], pair_layers[-1])]

        relations = self.relation_decoder(pair_layers[-1], memory, contents[-1])
        # The two decoders' layers go together from the last one back; a shallower one repeats its first.
        relations = (relations[:1] * len(pair_layers) + relations)[-len(pair_layers) :]
        return list(map(queries, found, priors, pair_layers, relations))

    def _read_pairs(self, pair: Tensor, aspect: Tensor) -> tuple[Pairs, Tensor, Tensor]:
        """A layer's boxes and classes, the prior's logits for them, and what its relation queries start from."""
        content = pair if self.config.spatial.quick else torch.zeros_like(pair)
        if self.prior is None:
            return (self.pair_heads(pair), pair.new_zeros(*pair.shape[:2], self.predicate_head.out_features), content)
        # The prior learns from true boxes alone, so it stays an honest baseline for the rest.
        with torch.autocast(pair.device.type, enabled=False):
            if isinstance(self.pair_heads, DetectorHeads):
                with torch.no_grad():
                    pairs, subjects = self.pair_heads(pair, aspect, self.prior)
            else:
                pairs = self.pair_heads(pair)
            with torch.no_grad():
                guess = self.prior(*pairs[:2], best_objects(pairs.object_logits)[1], aspect[:, None])
            if self.context:
                content = self.context(pair, subjects, pairs, guess)
        return pairs, guess.predicate_logits, content

    @torch.no_grad()
    def start_temporal(self, sign: int = 1) -> None:
        """Add phase one's heads to phase two's, which start at zero, so that it begins with the same predictions.

        A model that is to be fine-tuned takes them out again first, with `sign` -1.
        """
        assert self.temporal
        for name, parameter in self.temporal.named_parameters():
            if name.startswith(("pair_heads.", "predicate_head.")):
                parameter.add_(self.get_parameter(name), alpha=sign)
