"""Two models on the same frames, with a paired bootstrap over videos.

Frames of one video are far from independent, so whole videos are drawn, and the same draw serves both models.
"""

from typing import Any

import numpy as np

from rtaformer.core.boxes import Floats
from rtaformer.evaluation.evaluator import Evaluation, split
from rtaformer.evaluation.recall import resampled_recalls

DRAWS = 2000


def drawn_videos(count: int) -> Floats:
    """[1 + DRAWS, count] how often each video is drawn. The first row is the data as it is."""
    return np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)])


def gain_of(a: Floats, b: Floats, videos: int) -> dict[str, Any]:
    """From two models' scores in each of those rows."""
    interval = np.nanpercentile((b - a)[1:], (2.5, 97.5)).tolist() if videos > 1 else None
    return {"a": float(a[0]), "b": float(b[0]), "difference": float(b[0] - a[0]), "interval": interval}


def compare(first: Evaluation, second: Evaluation) -> dict[str, Any]:
    """For each group of frames, mode and recall: both scores, second minus first, and its 95% interval."""
    videos = {video: index for index, video in enumerate(dict.fromkeys(video for video, _ in first.labels))}
    weights = drawn_videos(len(videos))
    frames = first.frames(), second.frames()
    ours, theirs = (split(side, first.steps(side)) for side in frames)
    rows = []
    for group in filter(ours.get, ours):
        video_of = np.array([videos[frame.label.video] for frame in ours[group]])
        for index, mode in enumerate(first.protocol.modes):
            a, b = (resampled_recalls(side[group], index, video_of, weights) for side in (ours, theirs))
            for name in (name for name in a if "framewise" not in name):
                gain = gain_of(a[name], b[name], len(set(video_of)))
                rows.append({"frames": group, "mode": mode, "metric": name, **gain})
    return {
        "protocol": first.protocol.value,
        "task": first.task.value,
        "videos": len(videos),
        "draws": DRAWS,
        "rows": rows,
    }
