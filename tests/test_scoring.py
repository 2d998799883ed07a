import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import CUP, SHARED, graph, guessed_pair, line, needs_real_data, true_pair, write
from hypothesis import given
from hypothesis import strategies as st

from rtaformer.core.protocols import Protocol
from rtaformer.core.vocabulary import ACTION_GENOME
from rtaformer.evaluation.compare import compare
from rtaformer.evaluation.evaluator import Evaluation

FAMILIES = {family.name: family.predicates for family in ACTION_GENOME.families}


def results(labels, predictions, protocol="oed"):
    return Evaluation(labels, Protocol(protocol)).add(predictions).results()


@needs_real_data
@pytest.mark.parametrize("case", sorted(SHARED.glob("scoring/*/expected.json")), ids=lambda path: path.parent.name)
def test_the_peers_own_figures(cli, tmp_path, case):
    for protocol, modes in json.loads(case.read_text()).items():
        files = case.with_name("labels.jsonl"), "--predictions", case.with_name("predictions.jsonl")
        assert cli("evaluate", *files, "--protocol", protocol, "--json", "out.json").status == 0
        ours = json.loads((tmp_path / "out.json").read_text())["all"]
        for mode, expected in modes.items():
            assert {name: ours[mode][name] for name in expected} == pytest.approx(expected, abs=1e-4)


CHAIR = [20, 150, 90, 260]


@pytest.mark.parametrize(
    ("truth", "guesses", "sttran", "oed", "oed_nms"),
    [
        ([true_pair()], [guessed_pair()], 100, 100, 100),
        (
            [true_pair(spatial=["in_front_of", "behind"], contacting=["holding", "touching"])],
            [guessed_pair()],
            60,
            60,
            60,
        ),
        ([true_pair(box=[300, 100, 310, 110])], [guessed_pair(box=[300, 100, 310, 104.6])], 100, 0, 0),
        (
            [true_pair(), true_pair("chair", CHAIR)],
            [*[guessed_pair()] * 4, guessed_pair("chair", CHAIR, score=0.3)],
            50,
            50,
            100,
        ),
        (
            [true_pair(box=[320, 100, 335, 115])],
            [guessed_pair(box=[300, 100, 315, 115]), guessed_pair(box=[320, 100, 335, 115], score=0.8)],
            100,
            100,
            0,
        ),
        ([true_pair(box=[460, 100, 520, 140])], [guessed_pair(box=[460, 100, 480, 140])], 0, 100, 100),
        ([true_pair(contacting=["wearing", "wearing"])], [guessed_pair()], 50, 200 / 3, 200 / 3),
        ([true_pair(spatial=None, contacting=["wearing"])], [guessed_pair()], 50, 50, 50),
        ([true_pair()], [*[guessed_pair("person", score=1)] * 4, guessed_pair(score=0.5)], 0, 0, 100),
    ],
    ids=[
        "plain",
        "multi-label",
        "plus-one",
        "duplicates",
        "disjoint-nms",
        "clipping",
        "listed-twice",
        "unlabelled",
        "person",
    ],
)
def test_what_sets_the_protocols_apart(truth, guesses, sttran, oed, oed_nms):
    found = [
        results([graph(*truth)], [graph(*guesses)], name)["all"]["with"]["R@10"]
        for name in ("sttran", "oed", "oed-nms")
    ]
    assert found == pytest.approx([sttran, oed, oed_nms])


def overlap(a, b, extra):
    width, height = min(a[2], b[2]) - max(a[0], b[0]) + extra, min(a[3], b[3]) - max(a[1], b[1]) + extra
    shared = max(width, 0) * max(height, 0)
    return shared / (sum((box[2] - box[0] + extra) * (box[3] - box[1] + extra) for box in (a, b)) - shared)


def slow_hits(truth, guesses, protocol, mode, k):
    """(predicate, was it hit) for each true triplet, by the protocol's text, one triplet at a time."""
    ends = ("subject_box", "object_box")
    candidates = []
    for pair in guesses:
        for family, names in FAMILIES.items():
            scores = {name: pair["predicates"][family].get(name, 0) for name in names}
            if mode == "with" or (mode == "semi" and family == "attention"):
                names = [max(names, key=scores.get)]
            elif mode == "semi":
                names = [name for name in names if scores[name] > 0.9]
            candidates += [(pair["score"] * scores[name], name, pair) for name in names]
    candidates.sort(key=lambda candidate: -candidate[0])
    if protocol == "oed-nms":
        kept = []
        for candidate in candidates[: 500 if mode == "no" else None]:
            rivals = [
                pair for _, name, pair in kept if (name, pair["object"]) == (candidate[1], candidate[2]["object"])
            ]
            unit = [[[v / 256 for v in pair[end]] for end in ends] for pair in (candidate[2], *rivals)]
            if all(overlap(unit[0][0], s, 1) * overlap(unit[0][1], o, 1) <= 0.9 for s, o in unit[1:]):
                kept.append(candidate)
        candidates = kept
    hits = []
    for pair in truth:
        boxes = [pair[end] if protocol == "sttran" else [min(v, 256) for v in pair[end]] for end in ends]
        if any(box[0] == box[2] or box[1] == box[3] for box in boxes):
            continue
        for names in pair["predicates"].values():
            for name in names if protocol == "sttran" else set(names):
                found = any(
                    (said, guess["object"]) == (name, pair["object"])
                    and all(
                        overlap(box, guess[end], protocol == "sttran") >= 0.5
                        for box, end in zip(boxes, ends, strict=True)
                    )
                    for _, said, guess in candidates[:k]
                )
                hits.append((name, found))
    return hits


def random_frame(random):
    """Boxes on a coarse grid and scores in 32nds are exact in float32, and make ties and close calls common."""

    def box():
        corner = random.choice([0, 16, 224], 2, p=[0.6, 0.3, 0.1])
        return [*corner.tolist(), *(corner + random.choice([48, 64, 96], 2)).tolist()]

    def ends():
        return {"subject_box": box(), "object_box": box(), "object": str(random.choice(["bed", "book"]))}

    truth = [
        ends()
        | {
            "predicates": {
                f: random.choice(n[:4], 1 if f == "attention" else random.integers(1, 3)).tolist()
                for f, n in FAMILIES.items()
            }
        }
        for _ in range(random.integers(1, 4))
    ]
    guesses = [
        ends()
        | {"score": random.integers(33) / 32}
        | {
            "predicates": {
                f: {name: random.integers(33) / 32 for name in n[:6] if random.random() < 0.8}
                for f, n in FAMILIES.items()
            }
        }
        for _ in range(random.choice([0, 1, 3, 25]))
    ]
    return truth, guesses


@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from(list(Protocol)))
def test_equals_a_slow_obvious_scorer(seed, count, protocol):
    random = np.random.default_rng(seed)
    frames = [random_frame(random) for _ in range(count)]
    sides = [[graph(*frame[side], frame=n, size=[256, 256]) for n, frame in enumerate(frames)] for side in (0, 1)]
    fast = results(sides[0], sides[1][::-1], protocol)["all"]
    for mode in protocol.modes:
        for k in (10, 20, 50):
            hits = [slow_hits(*frame, protocol, mode, k) for frame in frames]
            by_name = [
                [[hit for name, hit in frame if name == wanted] for frame in hits]
                for wanted in ACTION_GENOME.predicates
            ]
            by_name = [[frame for frame in own if frame] for own in by_name if any(own)]
            assert fast[mode][f"R@{k}"] == pytest.approx(
                100 * np.mean([np.mean([hit for _, hit in frame]) for frame in hits])
            )
            assert fast[mode][f"mR@{k}"] == pytest.approx(100 * sum(np.concatenate(own).mean() for own in by_name) / 26)
            assert fast[mode][f"mR_framewise@{k}"] == pytest.approx(
                100 * sum(np.mean(list(map(np.mean, own))) for own in by_name) / 26
            )


@pytest.mark.parametrize("protocol", Protocol)
def test_a_family_that_a_frames_labels_never_speak_of_takes_no_place(protocol):
    names = ACTION_GENOME.objects[:8]
    sure = {"attention": {"looking_at": 1}, "spatial": {"above": 1, "in": 1}, "contacting": {"holding": 0.95}}
    guesses = [graph(*(guessed_pair(name, **sure) for name in names))]
    silent = [true_pair(name, attention=None, spatial=None) for name in names]
    scores = results([graph(*silent)], guesses, protocol)["all"]
    assert [scores[mode]["R@10"] for mode in protocol.modes] == pytest.approx([100] * len(protocol.modes))
    # One pair that speaks of a family, if only to say that none holds, has it ranked.
    spoken = results([graph(true_pair(names[0], attention=None, spatial=[]), *silent[1:])], guesses, protocol)
    assert spoken["all"]["with"]["R@10"] == pytest.approx(25)


def test_detection_is_told_apart_from_predicate_accuracy():
    truth = graph(
        true_pair(), true_pair("chair", CHAIR), true_pair("bed", CHAIR), true_pair("book", CUP, contacting=["touching"])
    )
    pairs = results([truth], [graph(guessed_pair(), guessed_pair("chair", CHAIR, score=0.1), guessed_pair("book"))])[
        "pairs"
    ]
    assert (pairs["detected"], pairs["found"], pairs["objects"]["bed"]["detected"]) == (75, 50, 0)
    assert pairs["accuracy"]["contacting"] == {"accuracy": 50, "cases": 2}


def test_a_frame_with_no_prediction_scores_zero_and_is_counted_aloud(cli, tmp_path):
    write(tmp_path / "labels.jsonl", [line(true_pair()), line(true_pair(), frame=1), line(frame=2)])
    write(tmp_path / "guesses.jsonl", [line(guessed_pair()), line(guessed_pair(), frame=7)])
    result = cli("evaluate", "labels.jsonl", "--predictions", "guesses.jsonl", "--json", "out.json")
    scores = json.loads((tmp_path / "out.json").read_text())
    assert (scores["frames"], scores["all"]["with"]["R@10"]) == (2, 50)
    assert "1 labelled frames have no prediction" in result.out and "1 predicted frames have no label" in result.out


@pytest.mark.parametrize(
    ("guesses", "cause"),
    [
        ([], "is empty"),
        ([line(frame=1)], "frame numbers differ"),
        ([line(video="V.mp4")], "spelt differently"),
        ([line(video="other")], "other videos"),
        ([line(guessed_pair(), size=[960, 540])], "size is [960, 540], but [480, 270]"),
    ],
)
def test_predictions_that_meet_no_label_name_the_likely_cause(cli, tmp_path, guesses, cause):
    write(tmp_path / "labels.jsonl", [line(true_pair())])
    result = cli(
        "evaluate", "labels.jsonl", "--predictions", write(tmp_path / "guesses.jsonl", guesses), "--json", "out.json"
    )
    assert result.status == 1 and cause in result.err
    assert not (tmp_path / "out.json").exists()


def test_results_never_overwrite_an_input(cli, tmp_path):
    before = write(tmp_path / "labels.jsonl", [line(true_pair())]).read_text()
    assert cli("evaluate", "labels.jsonl", "--predictions", "labels.jsonl", "--json", "./labels.jsonl").status == 1
    assert (tmp_path / "labels.jsonl").read_text() == before


def test_help_and_scoring_do_not_import_torch(tmp_path):
    write(tmp_path / "l.jsonl", [line(true_pair())])
    for command in (
        "--help",
        "evaluate l.jsonl --predictions l.jsonl --report r.html",
        "compare l.jsonl l.jsonl l.jsonl",
    ):
        run = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "rtaformer", *command.split()],
            capture_output=True,
            text=True,
            check=True,
        )
        imported = {row.split("|")[-1].strip() for row in run.stderr.splitlines()}
        assert "typer" in imported and "torch" not in imported


def test_compare_draws_whole_videos_and_pairs_the_draws():
    keys = [{"video": f"v{video}", "frame": frame} for video in range(10) for frame in range(20)]
    labels = [graph(true_pair(), **key) for key in keys]

    def right_on(videos):
        return Evaluation(labels).add(graph(guessed_pair(), **key) for key in keys[: 20 * videos])

    def first_row(a, b):
        return compare(right_on(a), right_on(b))["rows"][0]

    assert first_row(5, 5)["interval"] == [0, 0]
    # One video of ten is drawn 0 to 3 times in 95% of draws; 200 independent frames would give 6 to 14.
    row = first_row(5, 6)
    assert (row["metric"], row["a"], row["b"], row["difference"]) == (
        "R@10",
        pytest.approx(50),
        pytest.approx(60),
        pytest.approx(10),
    )
    assert row["interval"] == pytest.approx([0, 30])
    assert first_row(1, 10)["interval"][0] > 0
