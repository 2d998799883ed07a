"""What boxes alone say about a pair. It needs no pixels, so boxes-only labels train it. Not in the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rtaformer.core.config import PriorConfig
from rtaformer.core.vocabulary import Vocabulary
from rtaformer.modeling.classifier import ClassEmbedding, LinearClassifier, Rows
from rtaformer.modeling.geometry import TINY, area, from_corners, intersection, to_corners
from rtaformer.modeling.layers import mlp

GEOMETRY = 16


def _squash(x: Tensor) -> Tensor:
    """asinh, which the ONNX exporter lacks: linear near zero, and logarithmic far from it."""
    return x.sign() * (x.abs() + (x.square() + 1).sqrt()).log()


def pair_geometry(subject: Tensor, thing: Tensor, aspect: Tensor) -> Tensor:
    """[..., GEOMETRY] numbers that stay the same when the scene is moved, scaled or mirrored."""
    stretch = torch.stack([aspect, torch.ones_like(aspect)] * 2, -1)
    subject, thing = torch.broadcast_tensors(subject * stretch, thing * stretch)
    subject, thing = (torch.cat([box[..., :2], box[..., 2:].clamp(min=1e-3)], -1) for box in (subject, thing))
    (sx, sy, sw, sh), (ox, oy, ow, oh) = subject.unbind(-1), thing.unbind(-1)
    across, down, unit = (ox - sx).abs(), oy - sy, (sw * sh).sqrt()
    shared = intersection(subject, thing)
    offsets = [
        across / sw,
        down / sh,
        across / ow,
        down / oh,
        (across - (sw + ow) / 2) / unit,  # the gap between them, sideways
        (down.abs() - (sh + oh) / 2) / unit,  # and upwards
        (down + (sh - oh) / 2) / sh,  # top to top
        (down - (sh - oh) / 2) / sh,  # bottom to bottom
        (down + (sh - oh) / 2) / sw,  # top to top in body widths, which a cut-off body keeps
    ]
    ratios = [sw / sh, ow / oh, ow / sw, oh / sh]
    overlaps = [shared / area(subject), shared / area(thing), shared / (area(subject) + area(thing) - shared)]
    parts = _squash(2 * torch.stack(offsets, -1)), torch.stack(ratios, -1).log(), 2 * torch.stack(overlaps, -1)
    return torch.cat(parts, -1)


class PriorOutput(NamedTuple):
    predicate_logits: Tensor
    """[..., P]"""
    engaged: Tensor
    """[...] the logit that this subject does something with this object."""
    hidden: Tensor
    """[..., width]"""


class PairPrior(nn.Module):
    """An MLP on the object's class and the two boxes' relative geometry."""

    def __init__(self, config: PriorConfig, vocabulary: Vocabulary, ground: int | None = None) -> None:
        """`ground` is the class of an object that a source cannot find, and that is to be guessed."""
        super().__init__()
        self.ground = None if ground is None else Ground(config, ground)
        self.objects = ClassEmbedding(vocabulary, config.width)
        self.geometry = nn.Linear(GEOMETRY, config.width)
        self.body = nn.Sequential(
            nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(config.width, config.width), nn.ReLU()
        )
        rows = Rows(vocabulary, "predicates", extra=1)
        self.out = nn.Sequential(nn.Dropout(config.dropout), LinearClassifier(config.width, rows))

    def forward(self, subject_boxes: Tensor, object_boxes: Tensor, objects: Tensor, aspect: Tensor) -> PriorOutput:
        geometry = pair_geometry(subject_boxes.float(), object_boxes.float(), aspect)
        hidden = self.body(self.objects(objects) + self.geometry(geometry))
        logits = self.out(hidden)
        return PriorOutput(logits[..., :-1], logits[..., -1], hidden)


class Ground(nn.Module):
    """From a person's box, and whether anything stands in front of them: is their ground in view, and where?"""

    def __init__(self, config: PriorConfig, object: int) -> None:
        super().__init__()
        self.object = object
        self.body = mlp(13, config.width, config.width, 5)

    def forward(self, people: Tensor, things: Tensor, scores: Tensor, aspect: Tensor) -> tuple[Tensor, Tensor]:
        """People [B, Q, 4], among things [B, M, 4] with `scores` [B, M], to a logit [B, Q] and a box [B, Q, 4]."""
        x, y, width, height = people.unbind(-1)
        below = torch.stack([x, y + 0.75 * height, width, 0.2 * height], -1)[:, :, None]
        covered = (intersection(below, things[:, None]) / (area(below) + TINY) * scores[:, None]).amax(-1, keepdim=True)
        corners = to_corners(people).clamp(0, 1)
        size = people[..., 2:].clamp(min=1e-3).log()
        shape = size[..., :1] - size[..., 1:] + aspect.log()[..., None]
        cut_off = torch.exp(-50 * torch.cat([corners[..., :2], 1 - corners[..., 2:]], -1))
        wide = aspect.log()[..., None].expand_as(shape)
        out = self.body(torch.cat([4 * corners - 2, size + 1, shape, wide, cut_off, 2 * covered], -1))
        left, right, top, bottom = out[..., 1:].sigmoid().unbind(-1)
        box = torch.stack([left, top * bottom, left + (1 - left) * right, bottom], -1)
        return out[..., 0], from_corners(box)
