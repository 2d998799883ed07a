import json
import re

import numpy as np
import pytest
from helpers import graph, guessed_pair, line, true_pair, write

from rtaformer.core.errors import InputError
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.io import jsonl
from rtaformer.io.jsonl import read_graphs, read_labels
from rtaformer.io.lines import format_line, parse_line

CLEAN = [line(true_pair("sofa/couch"), frame=frame) for frame in (0, 2, 10)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n \t\n"),
        lambda text: text.rstrip(),
        lambda text: "".join(reversed(text.splitlines(keepends=True))),
        lambda text: text.replace("sofa/couch", "sofacouch").replace("looking_at", "lookingat"),
        lambda text: (
            text.replace("sofa/couch", "Sofa/Couch").replace("in_front_of", "In front of").replace("spatial", "SPATIAL")
        ),
        lambda text: text.replace('"frame": 2,', '"frame": 2.0,'),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, save):
    clean = write(tmp_path / "clean.jsonl", CLEAN)
    (tmp_path / "saved.jsonl").write_bytes(save(clean.read_text()).encode())
    assert [json.loads(format_line(label, labels=True)) for label in read_labels(tmp_path / "saved.jsonl")] == CLEAN


@pytest.mark.parametrize(
    ("second", "labels", "message"),
    [
        ('{"video": "v", "frame": 1', True, "not valid JSON"),
        ('{"video": "v", "frame": 1, "pairs": [], "pairs": []}', True, 'duplicate key, "pairs"'),
        (json.dumps(line(true_pair(), frame=1)).replace("attention", "spatial"), True, 'duplicate key, "spatial"'),
        (json.dumps(line(guessed_pair(), frame=1)).replace("unsure", "looking_at"), False, "duplicate key"),
        pytest.param('{"pairs": ' + "[" * 10_000 + "}", True, "not valid JSON", id="brackets"),
        (line(true_pair("chiar"), frame=1), True, "unknown object 'chiar'; did you mean 'chair'?"),
        (line(true_pair("person"), frame=1), True, "unknown object 'person'"),
        (line(true_pair(spatial=["holding"]), frame=1), True, "unknown spatial predicate 'holding'"),
        (line(true_pair(contact=["holding"]), frame=1), True, "unknown family 'contact'"),
        (line(true_pair(attention=["looking_at", "unsure"]), frame=1), True, "attention takes exactly one"),
        (
            line(true_pair(box=[300, 100, 40, 40]), frame=1),
            True,
            "pairs.0.object_box: [300.0, 100.0, 40.0, 40.0] is inverted",
        ),
        (line(true_pair(box=[1, 2, 3]), frame=1), True, "pairs.0.object_box"),
        (line(true_pair(), frame=1, sorce="a.mp4"), True, "unknown key 'sorce'"),
        (line(true_pair(), frame=-1), True, "frame"),
        (line(true_pair()), True, "listed twice, first on line 1"),
        (line(guessed_pair(), frame=1), True, "this is a prediction file"),
        (line(guessed_pair(score=float("nan")), frame=1), False, "pairs.0.score"),
        (line(guessed_pair(spatial={"above": float("nan")}), frame=1), False, "pairs.0.predicates.spatial.above"),
        (line(guessed_pair(spatial={"above": 3.2}), frame=1), False, "less than or equal to 1"),
        (line(guessed_pair(score=None), frame=1), False, "score is missing"),
        (line(guessed_pair(spatial={"above": 0.1, "Above": 0.9}), frame=1), False, "two spellings"),
    ],
)
def test_a_bad_line_is_named_with_its_file_and_number(tmp_path, second, labels, message):
    path = tmp_path / "bad.jsonl"
    path.write_text(f"{json.dumps(CLEAN[0])}\n\n{second if isinstance(second, str) else json.dumps(second)}\n")
    with pytest.raises(InputError, match=rf"bad\.jsonl, line 3: .*{re.escape(message)}"):
        list(read_graphs(path, ACTION_GENOME, labels=labels))


def test_other_encodings_and_endless_lines_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "bad.jsonl"
    path.write_text(json.dumps(CLEAN[0]), encoding="utf-16")
    with pytest.raises(InputError, match="line 1: not UTF-8"):
        read_labels(path)
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 100)
    with pytest.raises(InputError, match="line 1: longer than"):
        read_labels(write(path, CLEAN))


@pytest.mark.parametrize(
    ("vocabulary", "message"),
    [
        ({"objects": ["Mug", "mug"], "families": [{"name": "f", "predicates": ["p"]}]}, "object 'mug' repeats 'Mug'"),
        (
            {"objects": ["mug"], "families": [{"name": "f", "predicates": ["p"], "idle": ["q"]}]},
            "unknown f predicate 'q'",
        ),
        (
            {"objects": ["mug"], "families": [{"name": "f", "predicates": ["p"], "single": True}]},
            "unknown key 'families.0.single'",
        ),
    ],
)
def test_bad_vocabularies(tmp_path, vocabulary, message):
    (tmp_path / "vocabulary.json").write_text(json.dumps(vocabulary))
    with pytest.raises(InputError, match=rf"vocabulary\.json: .*{re.escape(message)}"):
        read_labels(write(tmp_path / "train.jsonl", CLEAN))


@pytest.mark.parametrize("text", ['{"format": 1,\n"format": 1}', "\n" + "[" * 10_000], ids=["twice", "brackets"])
def test_every_json_file_is_as_strict_as_a_line(cli, tmp_path, text):
    for name in ("vocabulary.json", "config.json", "model.safetensors", "ag_test_coco_style.json"):
        (tmp_path / name).write_text(text)
    write(tmp_path / "train.jsonl", CLEAN)
    for command in ("data check .", "info .", "data import action-genome . --out set"):
        result = cli(*command.split())
        assert result.status == 1 and re.search(r"\.json: not valid JSON .* line 2", result.err)


def test_small_scores_keep_their_order_in_a_file():
    written = format_line(graph(guessed_pair(score=1.1e-7), guessed_pair(score=1.2e-7)))
    assert parse_line(written, ACTION_GENOME, labels=False).scores.tolist() == [1.1e-7, 1.2e-7]


def test_triplets_read_in_their_familys_direction():
    seen = graph(
        guessed_pair(
            "chair",
            score=0.5,
            spatial={"beneath": 0.9, "behind": 0.55, "above": 0.4},
            contacting={"not_contacting": 0.2},
        )
    )
    assert seen.triplets() == [
        ("chair", "beneath", "person", 0.45),
        ("person", "looking_at", "chair", 0.35),
        ("chair", "behind", "person", 0.275),
        ("person", "not_contacting", "chair", 0.1),
    ]
    assert seen.triplets(top=1) == seen.triplets()[:1]
    assert seen.triplets(active=True) == [("person", "looking_at", "chair", 0.35)]


def test_distinct_pairs():
    pairs = [
        guessed_pair("bed", score=0.8),
        guessed_pair("bed", box=[302, 100, 342, 140], score=0.9),
        guessed_pair("sofa/couch", box=[302, 100, 342, 141], score=0.7),
        guessed_pair("bed", person=[0, 0, 50, 100], score=0.6),
        guessed_pair("book", box=[0, 0, 9, 9], score=0.4),
        guessed_pair("bed", box=[305, 105, 320, 120], score=0.55),  # a part of the bed
        guessed_pair("bed", person=[110, 160, 190, 260], score=0.55),  # the person's legs
    ]
    np.testing.assert_array_equal(graph(*pairs).distinct(0.5), [1, 3])


def test_networkx_shares_a_node_between_one_persons_pairs():
    network = graph(guessed_pair(), guessed_pair("bed", box=[0, 0, 90, 90])).to_networkx()
    names = network.nodes(data="label")
    assert sorted(name for _, name in names) == ["bed", "cup/glass/bottle", "person"]
    edges = {(names[a], data["predicate"], names[b]): data["score"] for a, b, data in network.edges(data=True)}
    assert len(edges) == 6 and edges["bed", "in_front_of", "person"] == pytest.approx(0.72)
    assert not graph().to_networkx()
