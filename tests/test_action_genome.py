"""The real files are not at hand, so these are built to their documented layout."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
from helpers import ffmpeg, needs_ffmpeg, read
from PIL import Image

from rtaformer.core.errors import InputError
from rtaformer.datasets.action_genome.extract import extract
from rtaformer.datasets.action_genome.unpickle import load_pickle

NUMBERS = (2, 5, 11)
VAL = "VAL06"  # a name that the fixed rule sends to val


def thing(split, name="sofa/couch", bbox=(10.5, 20.0, 30.0, 16.0), visible=True):
    lists = {"attention": ["looking_at"], "spatial": ["beneath", "behind"], "contacting": ["sitting_on"]}
    relations = {f"{family}_relationship": names if visible else None for family, names in lists.items()}
    return {
        "class": name,
        "bbox": bbox if visible else None,
        **relations,
        "visible": visible,
        "metadata": {"set": split, "tag": ""},
    }


def person(there=True):
    if not there:
        return {"bbox": np.zeros((0, 4), np.float32)}
    return {
        "bbox": np.array([[5, 6, 40, 44]], np.float32),
        "bbox_score": np.array([0.9], np.float32),
        "bbox_size": (64, np.int64(48)),
        "bbox_mode": "xyxy",
        "keypoints": np.zeros((1, 17, 3), np.float32),
    }


def official(root, protocol=3):
    objects, people = {}, {}
    for number in reversed(NUMBERS):  # out of order and interleaved, as in the real file
        for video, split in (("TRAIN", "train"), ("TEST1", "test"), (VAL, "train")):
            key = f"{video}.mp4/{number:06d}.png"
            objects[key] = [thing(split, visible=False), thing(split), thing(split, "dish", (1.0, 1.0, 15.5, 30.0))]
            people[key] = person()
    extra = {
        "TRAIN.mp4/000020.png": ([thing("train", visible=False)], person()),
        "TRAIN.mp4/000021.png": ([thing("train")], person(there=False)),
        "SHORT.mp4/000001.png": ([thing("test")], person()),
    }
    for key, both in extra.items():
        objects[key], people[key] = both
    (root / "annotations").mkdir(parents=True)
    (root / "annotations/object_bbox_and_relationship.pkl").write_bytes(pickle.dumps(objects, protocol))
    (root / "annotations/person_bbox.pkl").write_bytes(pickle.dumps(people, protocol))
    return root


PAIR = {
    "subject_box": [5, 6, 40, 44],
    "object_box": [10.5, 20, 40.5, 36],
    "object": "sofa/couch",
    "predicates": {"attention": ["looking_at"], "spatial": ["beneath", "behind"], "contacting": ["sitting_on"]},
}


def film(path, *options, rate=30):
    path.parent.mkdir(parents=True, exist_ok=True)
    ffmpeg("-f", "lavfi", "-i", f"testsrc=s=64x48:r={rate}:d=2", *options, "-pix_fmt", "yuv420p", path)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_import_filters_converts_and_splits(cli, tmp_path, protocol):
    result = cli(
        "data", "import", "action-genome", official(tmp_path / "ag", protocol), "--out", "set", "--min-side", 16
    )
    assert result.status == 0
    for split, video in (("train", "TRAIN"), ("val", VAL), ("test", "TEST1")):
        assert read(tmp_path / f"set/{split}.jsonl") == [
            {"video": video, "frame": n - 1, "size": [64, 48], "pairs": [PAIR]} for n in NUMBERS
        ]
    counts = json.loads((tmp_path / "set/import.json").read_text())["counts"]
    assert (
        counts["frames dropped: no object left"] == counts["frames dropped: no person box"] == {"train": 1, "test": 0}
    )
    assert counts["objects dropped: --min-side"] == {"train": 6, "test": 3}
    assert counts["videos dropped: --min-frames"] == {"train": 0, "test": 1}
    assert "177,330" in result.out and "3 videos are missing" in result.out and "TEST1.mp4" in result.out


def test_oeds_json_gives_the_same_lines(cli, tmp_path):
    images = [{"id": n, "file_name": f"frames/TEST1.mp4/{n:06d}.png", "width": 64, "height": 48} for n in NUMBERS]
    entries = [
        {"category_id": 1, "bbox": [5, 6, 35, 38], "attention_rel": [], "spatial_rel": [], "contact_rel": []},
        {
            "category_id": 31,
            "bbox": [10.5, 20, 30, 16],
            "attention_rel": [0],
            "spatial_rel": [4, 6],
            "contact_rel": [19],
        },
    ]
    (tmp_path / "ag/annotations").mkdir(parents=True)
    data = {"images": images, "annotations": [entry | {"image_id": n} for n in NUMBERS for entry in entries]}
    (tmp_path / "ag/annotations/ag_test_coco_style.json").write_text(json.dumps(data))
    assert cli("data", "import", "action-genome", "ag", "--out", "set").status == 0
    assert read(tmp_path / "set/test.jsonl") == [
        {"video": "TEST1", "frame": n - 1, "size": [64, 48], "pairs": [PAIR]} for n in NUMBERS
    ]


@needs_ffmpeg
def test_frames_are_used_where_present_and_extracted_resumably_where_not(cli, tmp_path):
    root, command = official(tmp_path / "ag"), ("data", "import", "action-genome", "ag", "--out", "set")
    film(root / "videos/TRAIN.mp4")
    (root / "videos/TEST1.mp4").write_text("an expired link")
    (root / f"frames/{VAL}.mp4").mkdir(parents=True)
    for number in NUMBERS:
        Image.new("RGB", (64, 48)).save(root / f"frames/{VAL}.mp4/{number:06d}.png")

    first = cli(*command)
    assert first.status == 1 and "TEST1.mp4: not a readable video" in first.err
    assert read(tmp_path / "set/val.jsonl")[0]["source"] == f"../ag/frames/{VAL}.mp4/000002.png"
    assert [one["time"] for one in read(tmp_path / "set/train.jsonl")] == [0.033333, 0.133333, 0.333333]
    assert "time" not in read(tmp_path / "set/val.jsonl")[0]  # Its video is not at hand.
    kept, lost, _ = extracted = sorted((tmp_path / "set/frames/TRAIN.mp4").iterdir())
    assert [path.name for path in extracted] == ["000002.png", "000005.png", "000011.png"]

    lost.unlink()
    stamp = kept.stat().st_mtime_ns
    shutil.copy(root / "videos/TRAIN.mp4", root / "videos/TEST1.mp4")
    assert cli(*command).status == 0
    assert lost.exists() and kept.stat().st_mtime_ns == stamp
    assert all("source" in line for line in read(tmp_path / "set/test.jsonl"))
    assert cli("data", "check", "set").status == 0
    assert "choose another --out" in cli(*command, "--min-side", 16).err


@needs_ffmpeg
@pytest.mark.parametrize(
    ("options", "rate"),
    [
        ([], "30"),
        ([], "30000/1001"),
        (["-vf", "select='not(between(n,10,14))'", "-fps_mode", "vfr"], "30"),
        (["-vf", "select='not(eq(n,7)+between(n,20,21)+between(n,30,39))'", "-fps_mode", "vfr"], "25"),
        (["-vf", "select='gte(n,30)+not(mod(n,3))'", "-fps_mode", "vfr", "-bf", "0"], "30"),
        (["-output_ts_offset", "0.5"], "30"),
        (["-f", "lavfi", "-i", "anullsrc=d=2", "-vf", "select='gte(n,4)'", "-fps_mode", "vfr"], "30"),
    ],
    ids=["steady", "ntsc", "gap", "gaps", "slow-start", "late-start", "sound-first"],
)
def test_frames_are_numbered_as_ffmpeg_numbers_them(tmp_path, options, rate):
    film(video := tmp_path / "clip.mp4", *options, rate=rate)
    (tmp_path / "theirs").mkdir()
    ffmpeg("-i", video, tmp_path / "theirs/%06d.png")
    theirs = np.array([Image.open(path) for path in sorted((tmp_path / "theirs").iterdir())], float)
    assert extract(video, range(1, len(theirs) + 1), tmp_path / "ours") is None
    for expected, path in zip(theirs, sorted((tmp_path / "ours").iterdir()), strict=True):
        errors = np.abs(theirs - np.array(Image.open(path))).mean((1, 2, 3))
        assert np.array_equal(theirs[errors.argmin()], expected), path.name
    assert "before frame 999" in extract(video, [999], tmp_path / "ours")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({"key": MakesAFolder()}), r"names \w+\.mkdir"),
        (pickle.dumps(np.array([1, "a"], object)), "only numbers"),
        (pickle.dumps({"a": list(range(99))})[:-20], "damaged"),
        (b"<html>Sign in</html>", "not a pickle"),
    ],
)
def test_other_pickles_are_refused_unrun(tmp_path, content, message):
    (tmp_path / "file.pkl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_pickle(tmp_path / "file.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ({"../up.mp4/000001.png": [thing("train")]}, "expected a frame key"),
        ({"A.mp4/000001.png": [thing("train", "yacht")]}, "A.mp4/000001.png: unknown object 'yacht'"),
        ({"A.mp4/000001.png": [thing("train", bbox=(1, 1, -5, 5))]}, "inverted"),
        ({"A.mp4/000001.png": "text"}, "not laid out as"),
    ],
)
def test_bad_annotations_are_named_and_leave_nothing(cli, tmp_path, objects, message):
    (tmp_path / "object_bbox_and_relationship.pkl").write_bytes(pickle.dumps(objects))
    (tmp_path / "person_bbox.pkl").write_bytes(pickle.dumps({key: person() for key in objects}))
    result = cli("data", "import", "action-genome", tmp_path, "--out", "set")
    assert result.status == 1 and message in result.err
    assert not (tmp_path / "set").exists()
