"""Pairs from proposed boxes, named by SigLIP. Not in the paper.

Each person's crop comes with M boxes. For every object, a softmax over those boxes and "none" says both whether the
person has to do with one and where it is. So a thing that many boxes overlap is still reported once, and confidently.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.config import ModelConfig
from rtaformer.core.crops import FLOOR, SEAT
from rtaformer.modeling.geometry import coverage, to_corners, within
from rtaformer.modeling.layers import in_float32, mlp, product, sine_positions, zero
from rtaformer.modeling.pairs.adapter import Adapter
from rtaformer.modeling.pairs.evidence import CUES, USUAL_ACTIONS, Evidence, log_cue
from rtaformer.modeling.pairs.prior import GEOMETRY, pair_geometry
from rtaformer.modeling.pairs.source import PairQueries, PairSource
from rtaformer.modeling.pairs.student import Student
from rtaformer.modeling.tensors import Features, GivenPairs, Queries
from rtaformer.modeling.transformer import Decoder, Memory

HIDDEN, KIND, BOX = 48, 16, GEOMETRY + 3
UNLIKELY, NEVER = -6.0, -30.0
"""The log-odds that training starts from, and those of what cannot be."""
ABSURD = -12.0
"""Added to the logit of what `phrases.ONLY_WITH` rules out. Labels can still outweigh it."""
SECOND = 0.1
"""An object's other proposed boxes keep this share of their scores: a person seldom uses two."""
DETECTED = 5.0
"""On where an object is, the weight of the detector's word. Any box of its own will do for a new name."""
GIVEN = 1.0
"""Added to the log-odds of a box whose class is given, as there is then no doubt of its name."""
FORGET = 0.6
"""In training, the chance that an object's name, or the detector's word on it, is withheld: as it is for a new one."""


class ProposedSource(PairSource):
    learns_boxes = learns_classes = rejects = True
    ordered = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        assert config.text_encoder
        spatial, width = config.spatial, config.spatial.width
        self.evidence = Evidence(config.vocabulary, config.text_encoder.width)
        self.kind = nn.Linear(config.text_encoder.width, KIND, bias=False)
        self.start = nn.Linear(BOX + width + USUAL_ACTIONS, width)
        self.decoder = Decoder(spatial, spatial.pair_layers, spatial.feedforward)
        self.move = mlp(width, width, 4)
        zero(self.move[-1])
        self.score = Scorer(width)
        self.query = mlp(width + KIND + CUES, width, width, dropout=spatial.dropout)
        self.norm = nn.LayerNorm(width)
        self.adapter = None
        if config.adapter:
            self.adapter = Adapter(config.vocabulary, width, config.text_encoder.width, config.backbone.kind)
        self.student = None
        if config.backbone.kind == "dinov2":
            self.student = Student(config.backbone.width, config.text_encoder.width).requires_grad_(False)
        self.scores_use = not self.adapter  # A user who lists an idle pair wants it.

    def forward(
        self, memory: Memory, features: Features, given: GivenPairs | None, every_layer: bool
    ) -> list[PairQueries]:
        """A row for each crop, [B × K, M, ...]."""
        assert features.boxes is not None and features.hints is not None
        embeddings, boxes, hints = self.embeddings(features), features.boxes.flatten(0, 1), features.hints.flatten(0, 1)
        aspect = features.aspect[:, None].expand(-1, features.boxes.shape[1]).reshape(-1, 1)
        crop, person, things, count = embeddings[:, :1], embeddings[:, 1:2], embeddings[:, 2:], hints.shape[1]
        subjects, objects = boxes[:, 1:2].expand(-1, count, -1), boxes[:, 2:]
        said, (is_thing, is_given, is_there) = hints[..., :-3], hints[..., -3:].split(1, -1)
        is_anchor, blends = (is_thing == 0).float(), not self.training or self.adapter is not None
        actions, usual = (logits.expand(-1, count, -1) for logits in self.evidence.of_actions(crop))

        local = within(objects, boxes[:, :1])
        seen = product(coverage(features.places.flatten(0, 1), local), memory.tokens)
        box = torch.cat([pair_geometry(subjects, objects, aspect), is_thing, log_cue(is_thing), is_anchor], -1)
        where = sine_positions(local[..., :2].flip(-1), seen.shape[-1])
        query = self.decoder.decode(self.start(torch.cat([box, seen, usual / 2], -1)), where, memory)[-1]

        with torch.autocast(boxes.device.type, enabled=False):
            heard = torch.maximum(self.evidence.detectable * self._kept(said), is_given)
            cues, kinds = self.evidence.of_objects(crop, things, said, heard), self.kind(4 * self.evidence.names())
            odds = self.score(box, query, kinds * self._kept(said)[..., None], cues) + GIVEN * is_given
            if self.adapter:
                odds = odds + self.adapter.of_objects(query, things, crop)
            odds = torch.where((is_there > 0) & ((is_given == 0) | (said > 0)), odds, NEVER)
            if self.training:
                odds = odds + self.handicaps[0] * (1 - is_given)
            if blends:
                which = self._placing(is_anchor * is_there, is_thing, said) * (1 - is_given)
                whether = self.evidence.zero_shot_objects(person, things) * (1 - is_given)
                odds = _with_total(odds + which, odds + whether)
            logits = self._choose(odds, is_given)
            named = torch.where(is_given > 0, (said > 0).float(), (2 * logits[..., :-1].detach()).softmax(-1))

        as_named = [(named[..., None] * values).sum(2) for values in (kinds, cues)]
        pair = self.norm(query + self.query(torch.cat([query, *as_named], -1)).float())
        moves, prior = in_float32(self.move, pair), actions + ABSURD * product(named, self.evidence.absurd)
        if self.adapter:
            with torch.autocast(boxes.device.type, enabled=False):
                moves = moves + self.adapter.of_boxes(pair, crop, named)
                prior = prior + self.adapter.of_predicates(pair, things, crop, named, NEVER)
        objects = _moved(objects, moves * is_anchor, self.training)
        if self.training:
            prior = prior + self.handicaps[1] * (1 - is_given)
        if blends:
            prior = prior + self.evidence.zero_shot_predicates(person, named.argmax(-1))
        return [PairQueries(subjects, objects, logits, pair, pair, prior)]

    def embeddings(self, features: Features) -> Tensor:
        """[B × K, 2 + M, width] SigLIP's, or the student's guess at them."""
        if self.student:
            assert features.boxes is not None
            return self.student(*(x.flatten(0, 1) for x in (features.tokens, features.places, features.boxes)))
        assert features.detections is not None
        return features.detections.flatten(0, 1)

    def _placing(self, is_anchor: Tensor, is_thing: Tensor, said: Tensor) -> Tensor:
        """[B, M, C] what else is known of which box an object is at. Few examples teach that one anchor suits all."""
        anchor, evidence = is_anchor.cumsum(1) * is_anchor - 1, self.evidence
        misplaced = (anchor >= SEAT) * evidence.bears_nobody + (anchor == FLOOR) * (1 - evidence.is_floor)
        return ABSURD * misplaced + DETECTED * (said + is_thing * evidence.is_new)

    def _kept(self, said: Tensor) -> Tensor:
        """[B, 1, C]"""
        return (
            (torch.rand_like(said[:, :1]) >= FORGET).float()
            if self.training and not self.adapter
            else torch.ones_like(said[:, :1])
        )

    def _choose(self, odds: Tensor, is_given: Tensor) -> Tensor:
        """[B, M, C + 1] each box's logits of being the person's object of each class, or of none."""
        scores = functional.pad(odds, (0, 0, 0, 1)).softmax(1)[:, :-1]
        if not self.training:  # The best box speaks for them all.
            best = torch.arange(scores.shape[1], device=scores.device)[:, None] == scores.argmax(1, keepdim=True)
            scores = torch.where(best, scores.sum(1, keepdim=True), scores * is_given.clamp(min=SECOND))
            is_new = self.evidence.is_new  # Someone who asks for a seat wants no chair in its place.
            scores = scores * (1 - (scores * is_new).amax(-1, keepdim=True) * (1 - is_new))
        scores = scores / (scores.sum(-1, keepdim=True) + 1e-4).clamp(min=1)
        return torch.cat([scores, 1 - scores.sum(-1, keepdim=True)], -1).clamp(min=1e-12).log()

    def by_frame(self, queries: Queries, features: Features) -> Queries:
        """The queries of the people who are not there hold no object."""
        total, frames = self.config.spatial.queries, features.aspect.shape[0]

        def pad(value: Tensor) -> Tensor:
            value = value.reshape(frames, -1, value.shape[-1])
            return torch.cat([value, value.new_zeros(frames, total, value.shape[-1])], 1)[:, :total]

        padded = queries.map(pad)
        is_padding = pad(torch.ones_like(queries.object_logits[..., :1])) == 0
        nothing = functional.pad(torch.full_like(padded.object_logits[..., 1:], NEVER), (0, 1))
        padded.object_logits = torch.where(is_padding, nothing, padded.object_logits)
        return padded


def _moved(boxes: Tensor, moves: Tensor, within_picture: bool) -> Tensor:
    """Each side by its own share of the box. In training it costs little to overshoot, as a floor runs out of sight."""
    outwards = boxes[..., [2, 3, 2, 3]] * boxes.new_tensor([-1, -1, 1, 1])
    corners = to_corners(boxes) + (moves.clamp(max=3).exp() - 1) * outwards
    low, high = (corners.lerp(corners.clamp(0, 1), 0.97) if within_picture else corners).split(2, -1)
    return torch.cat([(low + high) / 2, (high - low).abs()], -1)


def _with_total(odds: Tensor, other: Tensor) -> Tensor:
    """[B, M, C] which box an object is at, by `odds`, and whether it is there at all, by the `other`."""
    return odds + other.logsumexp(1, keepdim=True) - odds.logsumexp(1, keepdim=True)


class Scorer(nn.Module):
    """The log-odds [B, M, C] that a box is an object in use. It has no weight for any one name."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_box, self.of_kind, self.of_cues = (nn.Linear(size, HIDDEN) for size in (BOX, KIND, CUES))
        self.of_query = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, HIDDEN))
        self.together, self.cues_alone, self.in_use = (
            mlp(HIDDEN, HIDDEN // 2, 1),
            nn.Linear(CUES, 1),
            nn.Linear(width, 1),
        )

    def forward(self, box: Tensor, query: Tensor, kinds: Tensor, cues: Tensor) -> Tensor:
        hidden = (self.of_box(box) + self.of_query(query))[:, :, None] + self.of_kind(kinds) + self.of_cues(cues)
        return (self.together(hidden.relu()) + self.cues_alone(cues))[..., 0] + self.in_use(query) + UNLIKELY
