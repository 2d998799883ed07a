"""People and things keep their ids, and their names, through a video."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import CUP, graph, guessed_pair, read, room, tracked
from PIL import ImageDraw, ImageOps

from rtaformer import Timeline
from rtaformer.runtime.tracking.scene import Scene

OTHER, BED, FAR = [0, 20, 80, 260], [0, 100, 400, 260], [10, 10, 50, 50]


def ids(graphs):
    return [one.entity_ids.tolist() for one in graphs]


def walk(*paths):
    """A red and a blue person, each with a cup, at each frame's x or out of sight. Returns each one's ids."""
    frames, pictures = [], []
    for places in zip(*paths, strict=True):
        pictures.append(room())
        frames.append([])
        for colour, x in zip(("red", "blue"), places, strict=False):
            if x is not None:
                ImageDraw.Draw(pictures[-1]).rectangle(person := [x, 60, x + 60, 240], colour)
                cup = [x + 20, 100 + 60 * (colour == "red"), x + 40, 120 + 60 * (colour == "red")]
                frames[-1].append(guessed_pair(box=cup, person=person))
    found = [set(), set()]
    for one in tracked(frames, pictures):
        for box, both in zip(one.object_boxes, one.entity_ids.tolist(), strict=True):
            found[int(box[1] == 100)].add(tuple(both))
    return found


@pytest.mark.parametrize(
    "paths",
    [
        ([20, 80, 140, None, 260, 320], [380, 320, 260, 200, 140, 80]),
        ([20, 80, 140, 170, 140, 80], [380, 320, 260, 220, 260, 320]),
        ([100, 100, 170, 170], [170, 170, 100, 100]),
    ],
    ids=["cross", "meet and turn back", "swap between two frames"],
)
def test_two_people_keep_their_ids_and_their_things(paths):
    assert walk(*paths) == [{(0, 2)}, {(1, 3)}]


def test_someone_who_comes_back_is_known_by_their_colours_for_a_while():
    red, blue = walk([20, 20, *[None] * 20, 400], [None] * 12 + [20] * 11)
    assert {id for id, _ in red} == {0} and {id for id, _ in blue} == {2}
    assert len({id for id, _ in walk([20, 20, *[None] * 70, 20])[0]}) == 2


def test_a_moving_camera_and_a_change_of_size_change_no_id():
    wide, frames, pictures = room(size=(1000, 270)), [], []
    for n, left in enumerate(range(0, 300, 60)):
        scale, move = 1 + n % 2, np.array([left, 0, left, 0])
        person, cup = ((box - move) * scale for box in ([300, 20, 380, 260], [400, 100, 420, 120]))
        pair = guessed_pair(box=cup.tolist(), person=person.tolist())
        frames.append(graph(pair, time=n / 2, size=[480 * scale, 270 * scale]))
        pictures.append(wide.crop((left, 0, left + 480, 270)).resize(frames[-1].size))
    assert ids(tracked(frames, pictures)) == [[[0, 1]]] * 5
    assert Scene(pictures[1]).shift_from(Scene(pictures[0])) == pytest.approx((-60 / 480, 0), abs=0.02)


@pytest.mark.parametrize("border", [0, 100], ids=["plain", "within the same black bars"])
def test_a_cut_ends_every_id_and_interval(border):
    pictures = [ImageOps.expand(room(seed), (border, 0)) for seed in (0, 0, 1, 2)]
    graphs = tracked([[guessed_pair()]] * 4, pictures)
    assert ids(graphs) == [[[0, 1]], [[0, 1]], [[2, 3]], [[4, 5]]]
    timeline = Timeline.of(graphs).filter(predicate="holding")
    assert [one[:2] for one in timeline.intervals] == [(0, 1), (1, 1.5), (1.5, 2)] and not timeline.actions


def test_a_person_keeps_their_id_from_one_thing_to_the_next_and_two_people_share_a_bed():
    cup, bed = guessed_pair(), guessed_pair("bed", BED, [102, 20, 200, 262])
    others_bed, faint = guessed_pair("bed", BED, OTHER), guessed_pair("book", FAR, score=0.01)
    assert ids(tracked([[cup], [bed], [others_bed, cup, bed, faint]])) == [
        [[0, 1]],
        [[0, 2]],
        [[3, 2], [0, 1], [0, 2], [0, -1]],
    ]


def test_a_thing_that_is_handed_over_keeps_its_id():
    left, right = [100, 20, 200, 260], [350, 20, 450, 260]
    stays = [guessed_pair("floor", [0, 250, 480, 270], person) for person in (left, right)]
    graphs = tracked([[guessed_pair(person=person), *stays] for person in (left, left, right, right)])
    assert [one[0] for one in ids(graphs)] == [[0, 2], [0, 2], [1, 2], [1, 2]]


def test_ids_follow_pairs_not_rows_and_scores_are_untouched():
    def cup(x):
        return guessed_pair(box=[x, 100, x + 20, 120])

    bed, others_bed = guessed_pair("bed", BED), guessed_pair("bed", BED, [380, 20, 470, 260], 0.8)
    frames = [[cup(210), bed, others_bed], [others_bed, bed | {"score": 0.3}, cup(160), cup(161)], [], [bed, cup(220)]]
    graphs = tracked(frames)
    assert [one.ids.tolist() for one in graphs] == [[0, 1, 2], [2, 1, 0, -1], [], [1, 0]]
    assert [one.scores.tolist() for one in graphs] == [[pair["score"] for pair in pairs] for pairs in frames]


def names(story, **settings):
    frames = [[guessed_pair({"b": "book", "l": "laptop"}[letter], CUP)] for letter in story]
    return [(one.object_names[0][0], int(one.entity_ids[0, 1])) for one in tracked(frames, **settings)]


def test_a_thing_has_one_name_and_one_that_takes_its_place_is_another():
    assert names("bbblbb") == [("b", 1)] * 6
    assert names("bbbblllll") == [("b", 1)] * 5 + [("l", 2)] * 4


def test_for_scoring_no_query_is_renamed():
    assert names("bblb", threshold=0) == [("b", 1), ("b", 1), ("l", -1), ("b", 1)]


def test_the_users_ids_outrank_place():
    def given(id, box):
        return replace(graph(guessed_pair(box=box) | {"subject_id": 7, "object_id": id}), time=0)

    assert [one.ids.tolist() for one in tracked([given(1, CUP), given(2, CUP), given(1, FAR)])] == [[0], [1], [0]]


def test_predict_gives_the_one_person_one_id(cli, clip):
    assert cli("predict", clip, "--model", "sim", "--out", "out").status == 0
    pairs = [pair for one in read(Path(f"out/{clip.stem}.jsonl")) for pair in one["pairs"]]
    assert len(pairs) > 24 and {pair["subject_id"] for pair in pairs} == {0}
    assert len({(pair["id"], pair["object_id"], pair["object"]) for pair in pairs}) == len({p["id"] for p in pairs})
