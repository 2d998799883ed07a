"""Chooses the frames that are worth a person's time: changes and doubts, and no two alike."""

from collections.abc import Sequence

import numpy as np

from rtaformer.core.boxes import Bools, Floats, paired_iou
from rtaformer.core.graph import SceneGraph

EMPTY, CHANGE, DOUBT = 0.25, 1.0, 1.0
"""What a frame with no pair is worth beside a plain one, and the most that a change and a doubt add."""
APART = 20.0
"""Seconds after which two frames of a video count as different, whatever they show."""


def choose(videos: Sequence[Sequence[SceneGraph]], budget: int) -> list[list[SceneGraph]]:
    """Each next frame has the greatest worth times its difference from the nearest one that is chosen."""
    worth = [_worth(video) for video in videos]
    looks = [_looks(video) for video in videos]
    novelty, chosen = [np.full(len(video), 2.0) for video in videos], [list[int]() for _ in videos]
    for _ in range(min(budget, sum(map(len, videos)))):
        own = max(range(len(videos)), key=lambda video: (worth[video] * novelty[video]).max())
        frame = int((worth[own] * novelty[own]).argmax())
        times, facts, bodies = looks[own]
        differing = (facts != facts[frame]).sum(1) / (facts | facts[frame]).sum(1).clip(1)
        moved = 1 - paired_iou(bodies, bodies[frame], 1)
        novelty[own] = np.minimum(
            novelty[own], ((differing + moved) / 2 + abs(times - times[frame]) / APART).clip(max=1)
        )
        novelty[own][frame] = -1
        chosen[own].append(frame)
    return [[video[frame] for frame in sorted(own)] for video, own in zip(videos, chosen, strict=True)]


def _worth(video: Sequence[SceneGraph]) -> Floats:
    changes = {event.time for graph in video for event in graph.events}
    worth = []
    for graph in video:
        sure = np.append(graph.scores, graph.predicates[:, graph.vocabulary.active])
        doubt = (4 * sure * (1 - sure)).max(initial=0)
        worth.append((1 if len(graph) else EMPTY) + CHANGE * (graph.time in changes) + DOUBT * doubt)
    return np.array(worth)


def _looks(video: Sequence[SceneGraph]) -> tuple[Floats, Bools, Floats]:
    """Each frame's time, which of the video's triplets it has, and the box of its best pair's subject."""
    said = [{triplet[:3] for triplet in graph.triplets(active=True)} for graph in video]
    every = sorted(set().union(*said))
    facts = np.array([[fact in own for fact in every] for own in said], bool)
    bodies = np.array([graph.subject_boxes[0] if len(graph) else np.zeros(4) for graph in video])
    return np.array([graph.time or 0 for graph in video]), facts, bodies
