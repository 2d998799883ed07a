"""What each phase trains, on which clips, with which losses. `loop.py` runs either."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from rtaformer.config import PhaseConfig, TrainConfig
from rtaformer.graph import SceneGraph
from rtaformer.model.tensors import Prediction, Queries
from rtaformer.model.window import REFERENCES, Window, candidates
from rtaformer.training import alignment
from rtaformer.training.changes import change_loss, changes
from rtaformer.training.corpus import Clip, Order, Video, videos
from rtaformer.training.frames import Frames, Parse, Shot
from rtaformer.training.losses import Losses, set_losses
from rtaformer.training.matcher import Match, match
from rtaformer.training.prior import PriorLessons
from rtaformer.training.targets import Targets
from rtaformer.training.views import View

GPU_TOKENS, CPU_TOKENS = 32_768, 5_000
"""Patches a pass. The CPU has no fused attention with dropout, and keeps every attention map."""


def _shots(clips: Sequence[Clip]) -> list[Shot]:
    return [(clip.video[frame], clip.view) for clip in clips for frame in clip.frames]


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

    def clips(self, step: int) -> list[Clip]:
        """The step's whole batch. It depends on nothing but the seed and the step."""
        random = np.random.default_rng([self.config.seed, 4 + self.number, step])
        clips = []
        for index in self.order.batch(step, min(self.settings.batch, len(self.keys))) if self.order else []:
            video, key = self.keys[index]
            number = int(random.integers(self.settings.views or 2**31))
            view = View.numbered(video[0].video, number, self.config.augment)
            clips.append(Clip(video, self.choose_frames(key, len(video), random), view))
        return clips

    def cache_entries(self, frames_per_clip: int) -> int:
        return min(
            len(self.keys) * (self.settings.views or 0), self.settings.steps * self.settings.batch * frames_per_clip
        )

    def targets(self, labels: Sequence[SceneGraph]) -> Targets:
        return Targets.of(labels).to(self.network.device)

    def set_losses(self, prediction: Prediction, targets: Targets, whole: Targets) -> tuple[Losses, Match]:
        model = self.network.config
        found = match(prediction, targets, model.vocabulary, self.config.loss, model.borrows_detector)
        return set_losses(
            prediction, targets, found, whole, model.vocabulary, self.config.loss, model.borrows_detector
        ), found

    def passes(self, clips: int) -> int:
        """Into how many parts to split this many clips, for their activations to fit in memory."""
        return 1

    def prefetch(self, clips: Sequence[Clip]) -> None:  # noqa: B027
        """These clips are next."""

    def box_losses(self, step: int) -> Losses:
        """The step's losses that need no pictures."""
        return {}

    @abstractmethod
    def parameters(self) -> dict[str, nn.Parameter]: ...

    @abstractmethod
    def train_mode(self) -> None: ...

    @abstractmethod
    def choose_frames(self, key: int, count: int, random: np.random.Generator) -> list[int]: ...

    @abstractmethod
    def losses(self, part: Sequence[Clip], batch: Sequence[Clip]) -> Losses:
        """This part's share of the batch's losses."""

    @abstractmethod
    def predict(self, video: Video) -> Iterator[Prediction]: ...


class SpatialPhase(Phase):
    """Phase one: spatial parsing, with SSIA between each key frame and the one before it."""

    name, number = "spatial", 0

    def __init__(self, frames: Frames, sets: Sequence[Sequence[SceneGraph]], config: TrainConfig) -> None:
        super().__init__(frames, sets, config)
        self.starts_trained = config.fine_tunes and self.settings.steps > 0
        self.lessons = PriorLessons(self.network, sets, config) if self.network.prior else None
        if self.network.config.borrows_detector and not self.network.config.spatial.relation_layers:
            self.order = None  # Nothing that is trained reads a picture.
        if self.order and frames.feature_cache:
            frames.feature_cache.reserve(self.keys[0][0][0], self.cache_entries(2))

    def parameters(self) -> dict[str, nn.Parameter]:
        return {
            name: value for name, value in self.network.own_parameters().items() if not name.startswith("temporal.")
        }

    def train_mode(self) -> None:
        self.network.train()

    def choose_frames(self, key: int, count: int, random: np.random.Generator) -> list[int]:
        return [key, key - 1] if key else [key]

    def passes(self, clips: int) -> int:
        model = self.network.config
        tokens = 2 * clips * math.prod(model.picture.size) / (32 if model.borrows_detector else 14) ** 2
        return math.ceil(tokens / (GPU_TOKENS if self.network.device.type == "cuda" else CPU_TOKENS))

    def prefetch(self, clips: Sequence[Clip]) -> None:
        self.frames.prefetch(_shots(clips))

    def box_losses(self, step: int) -> Losses:
        return self.lessons.losses(step) if self.lessons else {}

    def losses(self, part: Sequence[Clip], batch: Sequence[Clip]) -> Losses:
        shots = _shots(part)
        layers = self.network.read(self.frames.features(shots), every_layer=True)
        targets, whole = self._every_label(part), self._every_label(batch)
        # Each layer is matched and scored as if it were more frames, so the auxiliary losses add up.
        repeated = Targets.join([targets] * len(layers), torch.cat)
        losses, found = self.set_losses(Queries.join(layers, torch.cat), repeated, whole)
        if self.config.loss.ssia and not self.network.config.borrows_detector:
            keys, anchors = self._anchors(part, targets)
            found, pair = found[-len(shots) :][keys], layers[-1].pair
            total = alignment.ssia(
                pair[keys + 1], pair[keys], found.query, anchors & found.matched, self.config.loss.ssia_temperature
            )
            losses["ssia"] = self.config.loss.ssia * total / self._anchors(batch, whole)[1].sum().clamp(min=1)
        return losses

    def _every_label(self, clips: Sequence[Clip]) -> Targets:
        return self.targets([clip.label(which) for clip in clips for which in range(len(clip.frames))])

    def _anchors(self, clips: Sequence[Clip], targets: Targets) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows of the key frames that have a frame before them (in the next row), and their positives."""
        lengths = np.array([len(clip.frames) for clip in clips])
        keys = torch.from_numpy((lengths.cumsum() - lengths)[lengths == 2]).to(self.network.device)
        return keys, alignment.positives(targets[keys + 1], targets[keys], self.config.loss.ssia_iou)

    def predict(self, video: Video) -> Iterator[Prediction]:
        return (self.frames.parse(graph, View()) for graph in video)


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
            cache.reserve(self.keys[0][0][0], self.cache_entries(6))
            self.parse = cache.get

    def parameters(self) -> dict[str, nn.Parameter]:
        return dict(self.temporal.named_parameters("temporal"))

    def train_mode(self) -> None:
        self.network.eval()
        self.temporal.train()

    def choose_frames(self, key: int, count: int, random: np.random.Generator) -> list[int]:
        near = candidates(key, count, self.temporal.config)
        return [key, *sorted(random.choice(near, REFERENCES, replace=len(near) < REFERENCES).tolist())]

    def losses(self, part: Sequence[Clip], batch: Sequence[Clip]) -> Losses:
        refined = self.network.refine(Window.cat([self.frames.window(clip, self.parse) for clip in part]))
        targets, whole = (self.targets([clip.label() for clip in clips]) for clips in (part, batch))
        losses, found = self.set_losses(refined, targets, whole)
        if refined.change_logits is not None:
            truth, all_truth = (changes(clips).to(self.network.device) for clips in (part, batch))
            losses["change"] = self.config.loss.change * change_loss(refined.change_logits, found, truth, all_truth)
        return losses

    def predict(self, video: Video) -> Iterator[Prediction]:
        return self.frames.refine(video, self.parse)
