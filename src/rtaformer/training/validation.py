"""Scores a phase's weights on each data set's `val`."""

from collections.abc import Mapping, Sequence

import torch

from rtaformer.evaluation.by_name import Tally, tally
from rtaformer.evaluation.evaluator import Evaluation
from rtaformer.evaluation.recall import recalls
from rtaformer.io.distributed import Distributed
from rtaformer.training.corpus import Corpus, Video, videos
from rtaformer.training.frames import Frames
from rtaformer.training.phases import Phase

METRICS = "R@10", "R@20"
MOST_TALLIED = 1000


@torch.no_grad()
def validate(phase: Phase, val: Mapping[str, Sequence[Video]], processes: Distributed) -> dict[str, dict[str, float]]:
    """With Constraint recall under the `oed` protocol."""
    phase.network.eval()
    scores = {}
    for name, own in val.items():
        mine = []
        for video in processes.share(own):
            graphs = map(phase.frames.graph, phase.predict(video), video)
            mine += Evaluation(video, task=phase.network.config.task).add(graphs).frames()
        frames = [frame for share in processes.gather(mine) for frame in share if len(frame.predicates)]
        if frames:
            found = recalls(sorted(frames, key=lambda frame: frame.label.key))
            scores[name] = {metric: found[metric] for metric in METRICS}
    return scores


@torch.no_grad()
def tally_names(frames: Frames, corpus: Corpus) -> tuple[str, Tally]:
    """On `val` or, with none, on the training frames; and which it was."""
    frames.network.eval()
    split = "val" if any(videos(data.val) for data in corpus.sets) else "train"
    chosen, count = [], 0
    for video in (video for data in corpus.sets for video in videos(getattr(data, split))):
        if count < MOST_TALLIED:
            chosen.append(frames.pictures.prepare(video))
            count += len(video)
    found = (zip(video, frames.predict(video, frames.parse), strict=True) for video in chosen)
    return split, tally((label, frames.graph(prediction, label)) for video in found for label, prediction in video)
