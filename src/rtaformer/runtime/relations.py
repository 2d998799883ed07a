"""From prediction lines, by way of their timeline, to relations with a box in every frame."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from rtaformer.core.boxes import Floats
from rtaformer.core.events import Interval
from rtaformer.core.graph import NO_ID, THRESHOLD, SceneGraph, by_video
from rtaformer.core.relations import Relation
from rtaformer.io.relation_files import MOST_SUBMITTED
from rtaformer.runtime.tracking.people import Person, subjects_of
from rtaformer.runtime.tracking.scene import Scene
from rtaformer.runtime.tracking.tracker import FAINT, Tracker
from rtaformer.runtime.tracking.tracks import PATIENCE

USUAL_FPS = 30
"""For lines that have no time."""

Sightings = dict[tuple[int, int], dict[int, Floats]]
"""By subject's and object's id, and then by frame, the two boxes."""


def relations_of(graphs: Iterable[SceneGraph], threshold: float = THRESHOLD) -> Iterator[tuple[str, list[Relation]]]:
    """Each video's best relations. The graphs may come in any order, and need no ids."""
    followed = (graph.select(graph.distinct(FAINT * threshold)) for graph in graphs)
    for name, video in by_video(followed).items():
        frames = np.array([graph.frame for graph in video])
        times = np.array([graph.time for graph in video], float)
        times = times if (np.diff(times, prepend=-np.inf) > 0).all() else frames / USUAL_FPS
        intervals, sightings = _timeline(video, times, threshold)
        # A change came at some time between two key frames, so each speaks for half of the gap on either side.
        spaced = np.concatenate([2 * frames[:1] - frames[:2][-1], frames, 2 * frames[-1:] - frames[-2:][0] + 1])
        edges = ((spaced[:-1] + spaced[1:] + 1) // 2).clip(min=0)
        relations = []
        for one in sorted(intervals, key=lambda one: -one.confidence)[:MOST_SUBMITTED]:
            first, last = times.searchsorted([one.start - 1e-4, one.end - 1e-4])
            seen, every = sightings[one.subject_id, one.object_id], np.arange(edges[first], edges[max(last, first + 1)])
            corners = np.reshape(list(seen.values()), (-1, 8)) - (0, 0, 1, 1) * 2
            boxes = np.column_stack([np.interp(every, list(seen), column) for column in corners.T]).round()
            triplet = one.subject, one.predicate, one.object
            relations.append(Relation(triplet, int(every[0]), boxes[:, :4], boxes[:, 4:], one.confidence))
        yield name, relations


def _timeline(video: list[SceneGraph], times: Floats, threshold: float) -> tuple[list[Interval], Sightings]:
    """As a stream makes it. There are no pictures, so the lines' own ids and their boxes decide who is who."""
    tracker = Tracker(video[0].vocabulary, threshold, float(np.diff(times).min(initial=1)))
    still, has_ids = Scene(Image.new("RGB", (64, 64), "grey")), any((g.entity_ids != NO_ID).any() for g in video)
    side = int(max(graph.pair_boxes.max(initial=1) for graph in video))
    intervals, people = list[Interval](), list[Person]()
    sightings: Sightings = defaultdict(dict)
    for graph, time in zip(video, times.tolist(), strict=True):
        size = graph.size or (side, side)
        cast = tracker.cast(subjects_of(graph, tracker.threshold / 2), size, time, still, has_ids)
        # A line lists a subject only in its pairs, so one that has just gone from them is taken to be idle.
        people = [*cast.people, *(one for one in people if one not in cast.people and time - one.seen_at < PATIENCE)]
        cast = cast._replace(people=people, boxes=np.reshape([one.box for one in people], (-1, 4)))
        tracked = tracker.update(replace(graph, size=size), cast)
        intervals += tracked.intervals
        for (subject, thing), boxes in zip(tracked.entity_ids.tolist(), tracked.pair_boxes, strict=True):
            sightings[subject, thing].setdefault(graph.frame, boxes)
    return intervals + list(tracker.close()[1]), sightings
