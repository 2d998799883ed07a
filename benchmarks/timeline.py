"""Ids on several people, the baseline for actions, and the time of a query.

python benchmarks/timeline.py people VIDEO...           each two videos of one person, side by side and then crossing
python benchmarks/timeline.py differencing OUT OTHER    OUT's results, with the actions that plain differencing gives
python benchmarks/timeline.py query OUT                 over 1,000 copies of OUT's results
"""

import shutil
import sys
from collections import defaultdict
from itertools import cycle, groupby, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import run
from PIL import Image, ImageOps

from rtaformer import Event, Predictor
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.io.csv_files import EVENTS, GRAPHS, TIMELINE, find_results, write_events
from rtaformer.io.inputs import read_frames
from rtaformer.io.jsonl import read_graphs
from rtaformer.io.sampler import Sampler

WIDTH, HEIGHT, FRAMES = 400, 360, 24


def panels(video):
    sampled = islice(filter(Sampler(0.5).wants, read_frames(Path(video))), FRAMES)
    return [ImageOps.fit(frame.picture(), (WIDTH, HEIGHT)) for frame in sampled]


def followed(predictor, first, second, crossing):
    """The ids in each panel, from frame to frame. Crossing, the second slides in front of the first."""
    stream, graphs, count = predictor.stream(), [], min(len(first), len(second))
    lefts = [(round(x), WIDTH - round(x)) for x in np.linspace(0, WIDTH * crossing, count)]
    for number, places in enumerate(lefts):
        picture = Image.new("RGB", (2 * WIDTH, HEIGHT), "grey")
        for panel, left in zip((first, second), places, strict=True):
            picture.paste(panel[number], (left, 0))
        graphs += stream.push(picture, number / 2)
    ids = [], []
    for graph, (_, front) in zip(graphs + stream.close(), lefts, strict=True):
        people = graph.entities.select(np.unique(graph.ends[:, 0]))
        in_front = np.abs(people.boxes[:, ::2].mean(1) - front - WIDTH / 2) < WIDTH / 2
        for side, own in enumerate(ids):
            if len(there := people.ids[in_front == side]) == 1:
                own.append(int(there[0]))
    return ids


def people(*videos):
    predictor, clips = Predictor.load(), list(map(panels, videos))
    for crossing in (False, True):
        found = [followed(predictor, *two, crossing) for two in zip(clips[::2], clips[1::2], strict=True)]
        each = [own for two in found for own in two if own]
        print(
            f"{'crossing' if crossing else 'side by side'}: {sum(len(set(own)) == 1 for own in each)} of {len(each)} "
            f"people have one id; {sum(a != b for own in each for a, b in pairwise(own))} switches in "
            f"{sum(map(len, each))} sightings; {sum(bool({*a} & {*b}) for a, b in found)} videos share an id",
            [[[id for id, _ in groupby(own)] for own in two] for two in found],
        )


def differencing(out, other):
    """An action wherever a frame's line differs from the one before, for a person and an object's name."""
    Path(other).mkdir()
    for name, stem in find_results(Path(out)):
        events, before = [], None
        for graph in read_graphs(Path(f"{stem}{GRAPHS}"), ACTION_GENOME, labels=False):
            now, ends = defaultdict(set), list(zip(graph.entity_ids[:, 0].tolist(), graph.object_names, strict=True))
            for action, predicates in ACTION_GENOME.named_actions:
                now[action] = {ends[row] for row in np.flatnonzero(graph.holding()[:, predicates].any(1))}
                if before is not None:
                    changed = now[action] - before[action] if action.when == "begins" else before[action] - now[action]
                    events += [Event(graph.time, 0, thing, "", "", "", 1, id, 0, action.name) for id, thing in changed]
            before = now
        write_events(Path(other, name + EVENTS), events)
        shutil.copy(f"{stem}{TIMELINE}", other)


def query(out):
    with TemporaryDirectory() as folder:
        for number, (_, stem) in zip(range(1000), cycle(find_results(Path(out)))):
            for suffix in (TIMELINE, EVENTS):
                shutil.copy(f"{stem}{suffix}", Path(folder, f"{number}{suffix}"))
        for question in ((), ("--action", "picks_up", "--object", "cup"), ("--after", "sits_down")):
            print(*question or ["everything"], f"{run('query', folder, *question)[0]:.2f} s")


{"people": people, "differencing": differencing, "query": query}[sys.argv[1]](*sys.argv[2:])
