"""Two models on the same frames, with a paired bootstrap over videos.

Frames of one video are far from independent, so whole videos are drawn, and the same draw serves both models.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rtaformer.boxes import Floats
from rtaformer.scoring.evaluation import Evaluation, split
from rtaformer.scoring.protocols import KS
from rtaformer.scoring.recall import FrameScore

DRAWS = 2000


def compare(first: Evaluation, second: Evaluation, seed: int = 0) -> dict[str, Any]:
    """For each group of frames, mode and recall: both scores, second minus first, and its 95% interval."""
    videos = {video: index for index, video in enumerate(dict.fromkeys(video for video, _ in first.labels))}
    drawn = np.random.default_rng(seed).multinomial(len(videos), np.full(len(videos), 1 / len(videos)), DRAWS)
    weights = np.vstack([np.ones(len(videos)), drawn])  # The first row is the data as it is.
    frames = first.frames(), second.frames()
    ours, theirs = (split(side, first.steps(side)) for side in frames)
    rows = []
    for group in filter(ours.get, ours):
        enough = len({frame.label.video for frame in ours[group]}) > 1
        for index, mode in enumerate(first.protocol.modes):
            a, b = (_recalls(side[group], index, videos, weights) for side in (ours, theirs))
            for name in a:
                gain = b[name] - a[name]
                interval = np.nanpercentile(gain[1:], (2.5, 97.5)).tolist() if enough else None
                values = {"a": float(a[name][0]), "b": float(b[name][0]), "difference": float(gain[0])}
                rows.append({"frames": group, "mode": mode, "metric": name, **values, "interval": interval})
    return {"protocol": first.protocol.value, "videos": len(videos), "draws": DRAWS, "rows": rows}


def _recalls(frames: Sequence[FrameScore], mode: int, videos: dict[str, int], weights: Floats) -> dict[str, Floats]:
    """R@K and pooled mR@K under each row of `weights` [draws, videos]."""
    sizes = np.array([len(frame.predicates) for frame in frames])
    video = np.array([videos[frame.label.video] for frame in frames]).repeat(sizes)
    predicates, ranks = (
        np.concatenate([f.predicates for f in frames]),
        np.concatenate([f.ranks[mode] for f in frames]),
    )
    width, share = len(frames[0].label.vocabulary.predicates), (1 / sizes).repeat(sizes)

    def total(values: Any) -> Floats:
        return weights @ np.bincount(video, values, len(videos))

    def by_predicate(values: Any) -> Floats:
        return weights @ np.bincount(video * width + predicates, values, len(videos) * width).reshape(-1, width)

    occurrences = np.maximum(by_predicate(None), 1)
    with np.errstate(invalid="ignore"):  # A draw may hold no frame of this group.
        recalls = {f"R@{k}": 100 * total(share * (ranks < k)) / total(share) for k in KS}
    return recalls | {f"mR@{k}": 100 * (by_predicate(ranks < k) / occurrences).mean(1) for k in KS}
