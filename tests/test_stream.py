import weakref
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import stirred
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rtaformer import InputError, Predictor
from rtaformer.core.postprocess import to_graph
from rtaformer.core.preprocess import batched, to_pixels
from rtaformer.core.window import Window, outermost, stacked
from rtaformer.io.inputs import read_frames
from rtaformer.io.sampler import Sampler
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.tensors import Queries, best_objects, predicate_probabilities


def noise(count):
    return np.random.default_rng(0).integers(256, size=(count, 30, 50, 3), dtype=np.uint8)


def assert_same(first, second, tolerance=1e-5):
    assert (first.frame, first.time, first.size) == (second.frame, second.time, second.size)
    np.testing.assert_allclose(first.predicates, second.predicates, atol=tolerance)
    np.testing.assert_allclose(first.scores, second.scores, atol=tolerance)
    np.testing.assert_allclose(first.object_boxes, second.object_boxes, atol=tolerance * max(first.size))


@pytest.mark.parametrize("count", [1, 2, 14])
@pytest.mark.parametrize(
    "design", ["{}", "{future: 0}", "{streams: joint}", "{past: 1, future: 2, align: true, track: true}", "null"]
)
def test_streaming_equals_batch(tiny_network, design, count):
    network, frames = stirred(tiny_network(f"model.temporal={design}")), noise(count)
    config, stream = network.config, Predictor(TorchEngine(network)).stream(threshold=0)
    given_out = [stream.push(frame, time=index / 2) for index, frame in enumerate(frames)]
    assert [len(graphs) for graphs in given_out] == [int(index >= stream.delay) for index in range(count)]
    streamed = [graph for graphs in (*given_out, stream.close()) for graph in graphs]

    with torch.no_grad():
        inputs = batched([to_pixels(Image.fromarray(frame), config) for frame in frames])
        parsed = network.parse(*map(torch.from_numpy, inputs.values()))
        chosen = [outermost(key, count, config.temporal) if config.temporal else [key] for key in range(count)]
        batch = network.refine(*stacked([Window.gather(some, parsed.__getitem__) for some in chosen], Queries.join))
    assert len(streamed) == count
    for key, graph in enumerate(streamed):
        assert_same(graph, to_graph(batch[key].arrays(), config, (50, 30), video="", frame=key, time=key / 2))
        np.testing.assert_allclose(graph.scores, best_objects(batch[key].object_logits)[0], atol=1e-5)
        expected = predicate_probabilities(batch[key].predicate_logits, config.vocabulary)
        np.testing.assert_allclose(graph.predicates, expected, atol=1e-5)


def test_each_frame_is_parsed_once_and_only_the_window_is_held(tiny_network):
    engine, parsed = TorchEngine(tiny_network()), []
    parse = engine.parse

    def spied(inputs):
        queries = parse(inputs).copy()
        parsed.append(weakref.ref(queries))
        return queries

    engine.parse = spied
    stream = Predictor(engine).stream()
    for frame in noise(40):
        stream.push(frame)
    assert len(parsed) == 40
    assert sum(queries() is not None for queries in parsed) == 4 + 4 + 1


def test_pushing_every_frame_of_a_video_equals_predicting_it(tiny_model, clip):
    predictor = Predictor.load(tiny_model)
    stream, other = predictor.stream(threshold=0), predictor.stream()
    pushed = []
    for frame in read_frames(clip):
        pushed += stream.push(np.asarray(frame.picture()), time=frame.time)
        other.push(noise(1)[0], time=frame.time)  # Two streams on one model share nothing.
    pushed += stream.close()
    assert [graph.frame for graph in pushed] == list(range(0, 111, 10))
    for first, second in zip(pushed, predictor.predict(clip, threshold=0), strict=True):
        assert_same(first, second)


@pytest.mark.parametrize(
    ("times", "taken"),
    [
        ([n / 10 for n in range(12)], [0, 0.5, 1.0]),
        ([0, 0.49, 1.02, 1.48], [0, 0.49, 1.02, 1.48]),
        ([600, 600.1, 603, 603.1, 603.5], [600, 603, 603.5]),
        ([0, 0, 0.5, 0.5], [0, 0.5]),
    ],
)
def test_sampling(times, taken):
    assert list(filter(Sampler(0.5).takes, times)) == taken


@given(st.floats(5, 240), st.floats(0.25, 2))
def test_sampling_never_drifts(rate, interval):
    taken = list(filter(Sampler(interval).takes, (n / rate for n in range(round(20 * rate)))))
    assert all(abs(time - n * interval) <= 0.61 / rate for n, time in enumerate(taken))
    assert all(a < b for a, b in pairwise(taken)) and len(taken) >= 19.5 // interval


def test_misuse_is_explained(tiny_network):
    stream = Predictor(TorchEngine(tiny_network())).stream()
    with pytest.raises(InputError, match="RGB bytes"):
        stream.push(np.zeros((3, 30, 50), np.float32))
    stream.push(noise(1)[0], time=5)
    with pytest.raises(InputError, match="time went back"):
        stream.push(noise(1)[0], time=4)
    assert len(stream.close()) == 1 and stream.close() == []
    with pytest.raises(InputError, match="closed"):
        stream.push(noise(1)[0])
