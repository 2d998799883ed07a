"""Small things that many tests make."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.core.window import Window, stacked
from rtaformer.io.lines import parse_line
from rtaformer.modeling.tensors import Queries
from rtaformer.runtime.tracking.people import subjects_of
from rtaformer.runtime.tracking.scene import Scene
from rtaformer.runtime.tracking.tracker import Tracker

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the real labelled data is not beside the checkout")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")

PERSON, CUP = [100, 20, 200, 260], [300, 100, 340, 140]


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def true_pair(name="cup/glass/bottle", box=CUP, person=PERSON, **families):
    predicates = {"attention": ["looking_at"], "spatial": ["in_front_of"], "contacting": ["holding"]} | families
    predicates = {family: names for family, names in predicates.items() if names is not None}
    return {"subject_box": person, "object_box": box, "object": name, "predicates": predicates}


def guessed_pair(name="cup/glass/bottle", box=CUP, person=PERSON, score=0.9, **families):
    predicates = {
        "attention": {"looking_at": 0.7, "not_looking_at": 0.2, "unsure": 0.1},
        "spatial": {"in_front_of": 0.8},
        "contacting": {"holding": 0.6},
    }
    return {
        "subject_box": person,
        "object_box": box,
        "object": name,
        "score": score,
        "predicates": predicates | families,
    }


def line(*pairs, video="v", frame=0, **more):
    return {"video": video, "frame": frame, "size": [480, 270], **more, "pairs": list(pairs)}


def graph(*pairs, labels=None, **head):
    labels = not any("score" in pair for pair in pairs) if labels is None else labels
    return parse_line(json.dumps(line(*pairs, **head)), ACTION_GENOME, labels=labels)


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(one) + "\n" for one in lines), encoding="utf-8")
    return path


def read(path):
    return [json.loads(text) for text in path.read_text(encoding="utf-8").splitlines()]


def random_queries(*shape, width=32, objects=35, predicates=26):
    def boxes():
        return torch.rand(*shape, 4) * 0.4 + 0.2

    logits, pair, relation = (
        torch.randn(*shape, objects + 1) * 3,
        torch.randn(*shape, width),
        torch.randn(*shape, width),
    )
    return Queries(
        boxes(), boxes(), logits, torch.randn(*shape, predicates), pair, relation, torch.zeros(*shape, predicates)
    )


def random_frames(*shape):
    """The arguments of `Network.parse`."""
    return torch.randint(256, shape, dtype=torch.uint8), torch.full(shape[:1], shape[3] / shape[2])


def window(frames, queries):
    """The arguments of `Network.refine`, for one key frame."""
    return stacked([Window.gather(frames, queries.__getitem__)], Queries.join)


def stirred(network, seed=0):
    """Move the parts that start at zero off it, so that they show in the output."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for parameter in network.own_parameters().values():
            parameter.add_(torch.randn_like(parameter) * 0.05)
    return network.eval()


def room(seed=0, size=(480, 270)):
    """A picture with something at every scale, in its own colours."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)).resize(size) for n in (4, 16, 64)]
    return Image.fromarray((np.mean(layers, 0) * random.uniform(0.3, 1, 3)).astype(np.uint8))


def tracked(frames, pictures=None, threshold=0.5, seconds=0.5, vocabulary=ACTION_GENOME):
    """Each frame's pairs, or its graph, through a tracker. The last graph ends what is open."""
    tracker, graphs, still = Tracker(vocabulary, threshold, seconds), [], Scene(room())
    for n, one in enumerate(frames):
        if isinstance(one, list):
            one = parse_line(json.dumps(line(*one, frame=n, time=n * seconds)), vocabulary, labels=False)
        scene = Scene(pictures[n]) if pictures else still
        graphs.append(tracker.update(one, tracker.cast(subjects_of(one, 0.25), one.size, n * seconds, scene)))
    (events, intervals), last = tracker.close(), graphs.pop()
    return [*graphs, replace(last, events=last.events + events, intervals=last.intervals + intervals)]
