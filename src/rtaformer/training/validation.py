"""Scores a phase's weights on each data set's `val`."""

from collections.abc import Mapping, Sequence

import torch

from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.recall import recalls
from rtaformer.io.distributed import Distributed
from rtaformer.training.corpus import Video
from rtaformer.training.phases import Phase

METRICS = "R@10", "R@20"


@torch.no_grad()
def validate(phase: Phase, val: Mapping[str, Sequence[Video]], processes: Distributed) -> dict[str, dict[str, float]]:
    """With Constraint recall under the `oed` protocol."""
    phase.network.eval()
    scores = {}
    for name, videos in val.items():
        mine = []
        for video in processes.share(videos):
            graphs = map(phase.frames.graph, phase.predict(video), video)
            mine += Evaluation(video, task=phase.network.config.task).add(graphs).frames()
        frames = [frame for share in processes.gather(mine) for frame in share if len(frame.predicates)]
        if frames:
            found = recalls(sorted(frames, key=lambda frame: frame.label.key))
            scores[name] = {metric: found[metric] for metric in METRICS}
    return scores
