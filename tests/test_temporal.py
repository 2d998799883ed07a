from dataclasses import replace

import pytest
import torch
from helpers import random_frames, random_queries, stirred, window

from rtaformer.core.config import SpatialConfig, TemporalConfig
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.core.window import outermost
from rtaformer.modeling.temporal.dta import Aggregator, relation_rank


def test_the_layers_read_the_best_160_100_and_60_of_200_references():
    stream, seen = Aggregator(8, SpatialConfig(width=8, heads=2), TemporalConfig(feedforward=8)), []
    for layer in stream.layers:
        layer.register_forward_pre_hook(
            lambda _, __, kwargs: seen.append(kwargs["memory"][0, :, 0].tolist()), with_kwargs=True
        )
    rank = torch.randperm(200).float().view(1, 2, 100)
    queries = torch.cat([torch.zeros(1, 1, 100), rank], 1)[..., None].expand(-1, -1, -1, 8)
    stream(queries, rank)
    assert seen == [list(range(199, 199 - count, -1)) for count in (160, 100, 60)]


def test_saliency_raises_the_references_that_moved():
    references = replace(
        random_queries(1, 1, 2), object_logits=torch.zeros(1, 1, 2, 4), predicate_logits=torch.zeros(1, 1, 2, 26)
    )
    rho, product = torch.tensor([[[1.0, 3.0]]]), 1 / 4 * 1 / 3 * 1 / 2 * 1 / 2
    assert relation_rank(references, rho, 0, ACTION_GENOME).flatten().tolist() == pytest.approx([product] * 2)
    assert relation_rank(references, rho, 1, ACTION_GENOME).flatten().tolist() == pytest.approx(
        [1.5 * product, 2.5 * product]
    )


@pytest.mark.parametrize(
    ("key", "frames", "future", "expected"),
    [
        (10, 30, 4, [10, 6, 14]),
        (0, 30, 4, [0, 1, 4]),
        (29, 30, 4, [29, 25, 28]),
        (0, 1, 4, [0, 0, 0]),
        (10, 30, 0, [10, 6, 9]),
    ],
)
def test_references(key, frames, future, expected):
    assert outermost(key, frames, TemporalConfig(future=future)) == expected


@pytest.mark.parametrize(
    "design",
    [
        "{}",
        "{streams: joint, injection: none}",
        "{streams: relation}",
        "{align: true, change_head: true, track: true}",
    ],
)
def test_phase_two_starts_as_the_identity(tiny_network, design):
    network = tiny_network(f"model.temporal={design}")
    network.start_temporal()
    frames = network.parse(*random_frames(3, 3, 42, 56))
    refined = network.refine(*window([1, 0, 2], frames))
    for name in ("subject_boxes", "object_boxes", "object_logits", "predicate_logits"):
        torch.testing.assert_close(getattr(refined, name)[0], getattr(frames, name)[1])


def test_boxes_come_from_the_instance_stream_and_predicates_from_the_relation_stream(tiny_network):
    network = stirred(tiny_network())
    current, previous = random_queries(1, 3, 8), random_queries(1, 3, 8)
    plain = network.refine(current, previous)
    other_past = network.refine(current, replace(previous, relation=torch.randn(1, 3, 8, 32)))
    other_pairs = network.refine(replace(current, pair=torch.randn(1, 3, 8, 32)), previous)
    assert torch.equal(plain.object_boxes, other_past.object_boxes)
    assert not torch.allclose(plain.predicate_logits, other_past.predicate_logits)
    assert torch.equal(plain.predicate_logits, other_pairs.predicate_logits)
    assert not torch.allclose(plain.object_boxes, other_pairs.object_boxes)
