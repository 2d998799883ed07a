"""Two models on the same frames, with a paired bootstrap over videos.

Frames of one video are far from independent, so whole videos are drawn, and the same draw serves both models.
"""

from typing import Any

import numpy as np

from rtaformer.evaluation.evaluator import Evaluation, split
from rtaformer.evaluation.recall import resampled_recalls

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
        video_of = np.array([videos[frame.label.video] for frame in ours[group]])
        enough = len(set(video_of)) > 1
        for index, mode in enumerate(first.protocol.modes):
            a, b = (resampled_recalls(side[group], index, video_of, weights) for side in (ours, theirs))
            for name in (name for name in a if "framewise" not in name):
                gain = b[name] - a[name]
                interval = np.nanpercentile(gain[1:], (2.5, 97.5)).tolist() if enough else None
                values = {"a": float(a[name][0]), "b": float(b[name][0]), "difference": float(gain[0])}
                rows.append({"frames": group, "mode": mode, "metric": name, **values, "interval": interval})
    return {
        "protocol": first.protocol.value,
        "task": first.task.value,
        "videos": len(videos),
        "draws": DRAWS,
        "rows": rows,
    }
