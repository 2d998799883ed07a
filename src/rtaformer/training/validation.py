"""Scores a phase's weights on each data set's `val`."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from rtaformer.model.pictures import to_graph
from rtaformer.processes import Processes
from rtaformer.scoring.protocols import Protocol
from rtaformer.scoring.recall import score_frame
from rtaformer.training.corpus import Video
from rtaformer.training.phases import Phase

KS = (10, 20)


@torch.no_grad()
def validate(phase: Phase, val: Mapping[str, Sequence[Video]], processes: Processes) -> dict[str, dict[str, float]]:
    """With Constraint recall under the `oed` protocol."""
    phase.network.eval()
    scores = {}
    for name, videos in val.items():
        mine = []
        for video in processes.share(videos):
            for label, prediction in zip(video, phase.predict(video), strict=True):
                assert label.size
                graph = to_graph(
                    prediction, label.vocabulary, label.size, video=label.video, frame=label.frame, time=None
                )
                if len(ranks := score_frame(label, graph, Protocol.OED).ranks[0]):
                    mine.append([(ranks < k).mean() for k in KS])
        if recalls := sorted(row for share in processes.gather(mine) for row in share):
            scores[name] = {f"R@{k}": 100 * float(recall) for k, recall in zip(KS, np.mean(recalls, 0), strict=True)}
    return scores
