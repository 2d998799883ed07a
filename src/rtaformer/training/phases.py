"""What each phase trains, on which samples, with which losses. `loop.py` runs either."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from rtaformer.core.config import PhaseConfig, TrainConfig
from rtaformer.core.graph import SceneGraph
from rtaformer.core.window import REFERENCES, Window, candidates
from rtaformer.modeling.layers import learned
from rtaformer.modeling.tensors import Prediction, Queries
from rtaformer.training.balance import handicaps
from rtaformer.training.change_loss import change_loss, changes
from rtaformer.training.corpus import Order, Sample, Video, videos
from rtaformer.training.frames import Frames, Parse, ViewedFrame
from rtaformer.training.losses import Losses, set_losses
from rtaformer.training.matcher import Match, match
from rtaformer.training.prior_loss import PriorLoss
from rtaformer.training.ssia import positives, ssia
from rtaformer.training.targets import Targets
from rtaformer.training.views import View

GPU_TOKENS, CPU_TOKENS = 32_768, 5_000
"""Patches a pass. The CPU has no fused attention with dropout, and keeps every attention map."""


def _frames(samples: Sequence[Sample]) -> list[ViewedFrame]:
    return [(sample.video[frame], sample.view) for sample in samples for frame in sample.frames]


class Phase(ABC):
    name: str
    number: int
    starts_trained = False
    """Its first weights already predict, so they are the ones to beat on `val`."""

    def __init__(self, frames: Frames, sets: Sequence[Sequence[SceneGraph]], config: TrainConfig) -> None:
        self.frames, self.network, self.config = frames, frames.network, config
        self.settings: PhaseConfig = getattr(config, self.name)
        keys = [[(video, key) for video in videos(lines) for key in range(len(video))] for lines in sets]
        self.keys = [key for of_set in keys for key in of_set]
        self.order = Order([len(of_set) for of_set in keys], (config.seed, self.number)) if self.keys else None

    def samples(self, step: int) -> list[Sample]:
        """The step's whole batch. It depends on nothing but the seed and the step."""
        random = np.random.default_rng([self.config.seed, 4 + self.number, step])
        samples = []
        for index in self.order.batch(step, min(self.settings.batch, len(self.keys))) if self.order else []:
            video, key = self.keys[index]
            number = int(random.integers(self.settings.views or 2**31))
            view = View.numbered(video[0].video, number, self.config.augment)
            samples.append(Sample(video, self.choose_frames(key, len(video), random), view))
        return samples

    def cache_entries(self, frames_per_sample: int) -> int:
        return min(
            len(self.keys) * (self.settings.views or 0), self.settings.steps * self.settings.batch * frames_per_sample
        )

    def targets(self, labels: Sequence[SceneGraph]) -> Targets:
        return Targets.of(labels).to(self.network.device)

    def set_losses(self, prediction: Prediction, targets: Targets, whole: Targets) -> tuple[Losses, Match]:
        found = match(prediction, targets, self.network.pairs, self.config.loss)
        return set_losses(prediction, targets, found, whole, self.network.pairs, self.config.loss), found

    def passes(self, samples: int) -> int:
        """Into how many parts to split this many samples, for their activations to fit in memory."""
        return 1

    def prefetch(self, samples: Sequence[Sample]) -> None:  # noqa: B027
        """These samples are next."""

    def losses_without_pictures(self, step: int) -> Losses:
        return {}

    @abstractmethod
    def parameters(self) -> dict[str, nn.Parameter]: ...

    @abstractmethod
    def train_mode(self) -> None: ...

    @abstractmethod
    def choose_frames(self, key: int, count: int, random: np.random.Generator) -> list[int]: ...

    @abstractmethod
    def losses(self, part: Sequence[Sample], batch: Sequence[Sample]) -> Losses:
        """This part's share of the batch's losses."""

    @abstractmethod
    def predict(self, video: Video) -> Iterator[Prediction]: ...


class SpatialPhase(Phase):
    """Phase one: spatial parsing, with SSIA between each key frame and the one before it."""

    name, number = "spatial", 0

    def __init__(self, frames: Frames, sets: Sequence[Sequence[SceneGraph]], config: TrainConfig) -> None:
        super().__init__(frames, sets, config)
        self.starts_trained = config.fine_tunes and self.settings.steps > 0
        if self.keys:
            objects, predicates = handicaps([video[key] for video, key in self.keys], config.loss)
            self.network.pairs.handicaps = objects.to(self.network.device), predicates.to(self.network.device)
        prior = self.network.pairs.prior
        self.prior_loss = PriorLoss(prior, sets, config) if prior else None
        if prior and len(self.parameters()) == len(learned(prior)):
            self.order = None  # Nothing that is trained reads a picture.
        if self.order and frames.feature_cache:
            frames.feature_cache.reserve(self.keys[0][0], self.cache_entries(2))

    def parameters(self) -> dict[str, nn.Parameter]:
        return {name: value for name, value in learned(self.network).items() if not name.startswith("temporal.")}

    def train_mode(self) -> None:
        self.network.train()

    def choose_frames(self, key: int, count: int, random: np.random.Generator) -> list[int]:
        return [key, key - 1] if key else [key]

    def passes(self, samples: int) -> int:
        tokens = 2 * samples * math.prod(self.network.config.picture.size) / self.network.backbone.stride**2
        return math.ceil(tokens / (GPU_TOKENS if self.network.device.type == "cuda" else CPU_TOKENS))

    def prefetch(self, samples: Sequence[Sample]) -> None:
        self.frames.prefetch(_frames(samples))

    def losses_without_pictures(self, step: int) -> Losses:
        return self.prior_loss(step) if self.prior_loss else {}

    def losses(self, part: Sequence[Sample], batch: Sequence[Sample]) -> Losses:
        frames = _frames(part)
        layers = self.frames.decode(frames, every_layer=True)
        targets, whole = self._every_label(part), self._every_label(batch)
        # Each layer is matched and scored as if it were more frames, so the auxiliary losses add up.
        repeated = Targets.join([targets] * len(layers), torch.cat)
        losses, found = self.set_losses(Queries.join(layers, torch.cat), repeated, whole)
        if self.config.loss.ssia and self.network.pairs.learns_boxes:
            keys, anchors = self._anchors(part, targets)
            found, pair = found[-len(frames) :][keys], layers[-1].pair
            total = ssia(
                pair[keys + 1], pair[keys], found.query, anchors & found.matched, self.config.loss.ssia_temperature
            )
            losses["ssia"] = self.config.loss.ssia * total / self._anchors(batch, whole)[1].sum().clamp(min=1)
        return losses

    def _every_label(self, samples: Sequence[Sample]) -> Targets:
        return self.targets([sample.label(which) for sample in samples for which in range(len(sample.frames))])

    def _anchors(self, samples: Sequence[Sample], targets: Targets) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows of the key frames that have a frame before them (in the next row), and their positives."""
        lengths = np.array([len(sample.frames) for sample in samples])
        keys = torch.from_numpy((lengths.cumsum() - lengths)[lengths == 2]).to(self.network.device)
        return keys, positives(targets[keys + 1], targets[keys], self.config.loss.ssia_iou)

    def predict(self, video: Video) -> Iterator[Prediction]:
        return (self.frames.parse(video, frame, View()) for frame in range(len(video)))


class TemporalPhase(Phase):
    """Phase two: TADI, DTA and the temporal heads, on the queries of the frozen spatial model."""

    name, number, starts_trained = "temporal", 1, True

    def __init__(self, frames: Frames, sets: Sequence[Sequence[SceneGraph]], config: TrainConfig) -> None:
        super().__init__(frames, sets, config)
        assert self.network.temporal
        self.temporal = self.network.temporal
        self.network.eval()
        self.parse: Parse = frames.parse
        if self.keys and self.settings.views:
            cache = frames.query_cache()
            cache.reserve(self.keys[0][0], self.cache_entries(6 * cache.run))
            self.parse = cache.get

    def parameters(self) -> dict[str, nn.Parameter]:
        return learned(self.temporal, "temporal")

    def train_mode(self) -> None:
        self.network.eval()
        self.temporal.train()

    def choose_frames(self, key: int, count: int, random: np.random.Generator) -> list[int]:
        near = candidates(key, count, self.temporal.config)
        return [key, *sorted(random.choice(near, REFERENCES, replace=len(near) < REFERENCES).tolist())]

    def losses(self, part: Sequence[Sample], batch: Sequence[Sample]) -> Losses:
        refined = self.frames.refine([self._window(sample) for sample in part])
        targets, whole = (self.targets([sample.label() for sample in samples]) for samples in (part, batch))
        losses, found = self.set_losses(refined, targets, whole)
        if refined.change_logits is not None:
            truth, all_truth = (changes(samples).to(self.network.device) for samples in (part, batch))
            losses["change"] = self.config.loss.change * change_loss(refined.change_logits, found, truth, all_truth)
        return losses

    def _window(self, sample: Sample) -> Window[Queries]:
        return Window.gather(sample.frames, lambda frame: self.parse(sample.video, frame, sample.view))

    def predict(self, video: Video) -> Iterator[Prediction]:
        return self.frames.predict(video, self.parse)
