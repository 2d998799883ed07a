"""To CVAT and Label Studio and back, and what those tools really export."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from helpers import CUP, PERSON, SHARED, line, needs_real_data, read, true_pair, write
from PIL import Image

from rtaformer.io.jsonl import read_splits

TOOLS = "cvat", "label-studio"
OTHER = [250.25, 30, 330, 250]
NAME = "a~20b~2F~3Cc~3E.000010.train.jpg"


def said(folder):
    """Everything that the labels say, in no order."""
    return {
        (split, label.key, label.time, label.size, label.source and label.source.resolve()): sorted(
            np.column_stack(
                [
                    label.classes,
                    label.entity_ids,
                    label.ids,
                    label.pair_boxes.reshape(-1, 8),
                    label.predicates,
                    label.labelled,
                ]
            ).tolist()
        )
        for split, labels in read_splits(Path(folder)).items()
        for label in labels
    }


@pytest.fixture
def data(clip):
    """Ids and none, two people with one thing, a thing as a subject, unlabelled and empty families, an empty frame."""
    ids = [{"id": 7, "subject_id": 0, "object_id": 0}, {"id": 8, "subject_id": -5, "object_id": 0}]
    frames = [
        [
            true_pair(contacting=["holding", "touching", "wiping"]) | ids[0],
            true_pair(person=OTHER, spatial=[]) | ids[1],
        ],
        [
            true_pair(attention=None),
            true_pair(person=OTHER),
            true_pair("table", OTHER, CUP) | {"subject": "cup/glass/bottle"},
        ],
        [true_pair(attention=None, spatial=None, contacting=None)],
        [],
    ]
    lines = [
        line(*pairs, video="a b/<c>", frame=10 * n, time=n, source=str(clip), size=[448, 336])
        for n, pairs in enumerate(frames)
    ]
    write(Path("data/train.jsonl"), lines)
    write(Path("data/val.jsonl"), [lines[0] | {"video": ".é~"}])
    Path("data/coverage.json").write_text('{"objects": ["table"]}')
    return Path("data")


def exported(cli, tool, data):
    assert cli("data", "export", tool, data, "--out", "tool").status == 0
    return Path("tool")


def imported(cli, tool, path, *more):
    result = cli("data", "import", tool, path, "--out", "back", *more)
    assert result.status == 0, result.err
    return result.out


@pytest.mark.parametrize("tool", TOOLS)
def test_a_round_trip_loses_nothing_and_never_replaces_corrections(cli, data, tool):
    folder = exported(cli, tool, data)
    assert "0 of them differ" in imported(cli, tool, folder) and said("back") == said(data)
    assert Image.open(folder / "images" / NAME).size == (448, 336)
    assert json.loads(Path("back/coverage.json").read_text())["objects"] == ["table"]
    assert "is not an empty folder" in cli("data", "import", tool, folder, "--out", "back").err


@needs_real_data
@pytest.mark.parametrize("tool", TOOLS)
def test_the_real_homes_come_back_whole(cli, tool):
    lines = [one | {"source": str(SHARED / "homes" / one["source"])} for one in read(SHARED / "homes/test.jsonl")]
    imported(cli, tool, exported(cli, tool, write(Path("data/test.jsonl"), lines).parent))
    assert said("back") == said("data") and len(said("back")) == 96


@pytest.mark.parametrize(("tool", "file"), [("cvat", "annotations.xml"), ("label-studio", "tasks.json")])
def test_an_archive_from_elsewhere_brings_its_frames_and_pictures(cli, data, tool, file):
    folder = exported(cli, tool, data)
    Path("downloads").mkdir()
    with ZipFile("downloads/job.zip", "w") as archive:
        for path in (folder / file, *folder.glob("images/*")):
            archive.write(path, path.relative_to(folder))
    imported(cli, tool, "downloads/job.zip")
    assert [key[:2] for key in said("back")] == [key[:2] for key in said(data)]
    assert "0 errors" in cli("data", "check", "back").out and read(Path("back/val.jsonl"))[0]["source"].startswith(
        "footage/"
    )
    shutil.rmtree("back")
    imported(cli, tool, "downloads/job.zip", "--data", data)
    assert said("back") == said(data)


def submitted(folder, change=lambda results: None):
    """As Label Studio exports them, with the second frame changed."""
    tasks = json.loads((folder / "tasks.json").read_text())
    for task in tasks:
        task |= {"id": 1, "annotations": [{"result": task["predictions"][0]["result"]}], "predictions": [3]}
    change(tasks[1]["annotations"][0]["result"])
    return tasks


def save(tasks):
    return write(Path("tool/project-1-at-2027.json"), [tasks])


def test_label_studios_corrections_arrive_and_what_nobody_submitted_does_not(cli, data):
    def change(results):
        results[0]["value"]["x"] += 25
        arrows = [one for one in results if one["type"] == "relation"]
        first = arrows[0]
        first |= {"from_id": first["to_id"], "to_id": first["from_id"], "labels": ["Wiping"]}  # Drawn backwards.
        results.remove(arrows[2])

    tasks = submitted(exported(cli, "label-studio", data), change)
    tasks[0]["annotations"].append({"result": [], "was_cancelled": True})
    tasks[2]["annotations"] = []
    out = imported(cli, "label-studio", save(tasks))
    assert "1 of them differ" in out and "1 tasks that nobody" in out and "1 boxes that are in no relation" in out
    first, second, last = read(Path("back/train.jsonl"))
    assert (len(first["pairs"]), len(second["pairs"]), last["frame"]) == (2, 2, 30)
    assert second["pairs"][0]["subject_box"] == [212, 20, 312, 260]
    assert second["pairs"][0]["predicates"] == {"contacting": ["wiping"]}
    assert "name the file to import" in cli("data", "import", "label-studio", "tool", "--out", "again").err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda results: results.pop(0), "has been deleted"),
        (lambda results: results[1]["value"].update(rectanglelabels=["mugg"]), "unknown label 'mugg'"),
        (lambda results: results[-1].update(labels=["juggling"]), "unknown relation label 'juggling'"),
        (lambda results: results[-1].update(labels=["unsure", "looking_at"]), "attention takes exactly one"),
        (lambda results: results[1]["value"].update(rotation=30), "rotated by 30°"),
        (lambda results: [one.update(original_width=640) for one in results], "for other footage"),
    ],
)
def test_label_studios_faults_are_named_with_their_frame(cli, data, change, cause):
    result = cli(
        "data", "import", "label-studio", save(submitted(exported(cli, "label-studio", data), change)), "--out", "back"
    )
    assert result.status == 1 and cause in result.err and NAME in result.err and not Path("back").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: image.remove(image[0]), "has been deleted"),
        (lambda image: image[1].set("label", "mugg"), "unknown label 'mugg'"),
        (
            lambda image: setattr(image[1].find("*[@name='spatial']"), "text", "near"),
            "unknown spatial predicate 'near'",
        ),
        (lambda image: setattr(image[1].find("*[@name='subject']"), "text", ""), "could be with 2 boxes"),
        (lambda image: image[1].set("rotation", "340.00"), "rotated by 340°"),
        (lambda image: image.set("width", "640"), "for other footage"),
        (lambda image: image.set("name", NAME.replace("000010", "000011")), "for other footage"),
    ],
)
def test_cvats_faults_are_named_with_their_frame(cli, data, change, cause):
    tree = ElementTree.parse(path := exported(cli, "cvat", data) / "annotations.xml")
    change(tree.find(f"image[@name='{NAME}']"))
    tree.write(path)
    result = cli("data", "import", "cvat", path, "--out", "back")
    assert result.status == 1 and cause in result.err and NAME[:-11] in result.err and not Path("back").exists()


def cvat_box(frame, box, outside=0, **attributes):
    corners = " ".join(f'{name}="{value}"' for name, value in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True))
    inner = "".join(f'<attribute name="{name}">{value}</attribute>' for name, value in attributes.items())
    return f'<box frame="{frame}" outside="{outside}" occluded="0" keyframe="1" {corners}>{inner}</box>'


def test_cvats_tracks_are_interpolated_until_they_leave(cli, clip):
    cup = cvat_box(10, CUP, contacting="touching") + cvat_box(20, np.add(CUP, 20), contacting="holding")
    Path("annotations.xml").write_text(
        f"""<annotations><meta><task><id>3</id><stop_frame>110</stop_frame><source>{clip.name}</source>
        <original_size><width>448</width><height>336</height></original_size></task></meta>
        <track id="4" label="person">{cvat_box(0, PERSON)}</track>
        <track id="5" label="cup/glass/bottle">{cup}{cvat_box(30, np.add(CUP, 20), outside=1)}</track></annotations>"""
    )
    imported(cli, "cvat", "annotations.xml", "--footage", clip.parent, "--fps", 2)
    lines = read(Path("back/train.jsonl"))
    assert [(one["frame"], one["time"]) for one in lines] == [(5 * n, n / 2) for n in range(23)]
    pairs = [
        (one["frame"], pair["object_box"][0], *pair["predicates"]["contacting"])
        for one in lines
        for pair in one["pairs"]
    ]
    assert pairs == [(10, 300, "touching"), (15, 310, "touching"), (20, 320, "holding"), (25, 320, "holding")]
    assert (lines[2]["pairs"][0]["subject_id"], lines[2]["pairs"][0]["object_id"]) == (4, 5)


@pytest.mark.parametrize(
    ("rate", "frames"), [(10, range(11)), (24, range(5))], ids=["its-own-rate", "the-default-rate"]
)
def test_label_studios_tracks_count_from_one_at_the_projects_rate(cli, clip, rate, frames):
    def track(id, label, *keys):
        sequence = [
            {"frame": n, "enabled": on, "x": x, "y": 0, "width": 25, "height": 50, "time": n / rate}
            for n, on, x in keys
        ]
        return {"id": id, "type": "videorectangle", "value": {"labels": [label], "sequence": sequence}}

    results = [track("p", "person", (1, True, 0), (11, False, 0)), track("c", "chair", (1, True, 0), (11, False, 50))]
    results.append({"type": "relation", "from_id": "p", "to_id": "c", "labels": ["sitting_on"]})
    task = {"data": {"video": f"/data/upload/1/0a1b2c3d-{clip.name}"}, "annotations": [{"result": results}]}
    path = write(Path("project.json"), [[task]])
    assert "give its folder as --footage" in cli("data", "import", "label-studio", path, "--out", "back").err
    imported(cli, "label-studio", path, "--footage", clip.parent)
    lines = read(Path("back/train.jsonl"))
    assert [one["frame"] for one in lines] == list(frames) and len({one["pairs"][0]["object_id"] for one in lines}) == 1
    lefts = [one["pairs"][0]["object_box"][0] for one in lines]
    assert lefts == pytest.approx([224 * (frame / 10) * (rate / 10) for frame in frames], abs=12 * (rate != 10) + 1e-6)


def test_coco_gives_boxes_alone_with_its_own_names(cli):
    Path("coco/images").mkdir(parents=True)
    for name in "ab":
        Image.new("RGB", (480, 270)).save(f"coco/images/{name}.png")
    boxes = [
        (1, 1, [0, 0, 50, 200], 0),
        (1, 1, [300, 0, 50, 200], 0),
        (1, 9, [360, 90, 20, 20], 0),
        (1, 1, [0, 0, 400, 99], 1),
    ]
    keys = "image_id", "category_id", "bbox", "iscrowd"
    coco = {
        "images": [
            {"id": n, "file_name": f"{name}.png", "width": 480, "height": 270} for n, name in enumerate("ab", 1)
        ],
        "categories": [{"id": 1, "name": "Person"}, {"id": 9, "name": "kettle"}],
        "annotations": [dict(zip(keys, box, strict=True)) for box in (*boxes, (2, 9, [1, 1, 9, 9], 0))],
    }
    write(Path("coco/annotations/instances.json"), [coco])
    assert "boxes alone" in imported(cli, "coco", "coco/annotations/instances.json")
    pair = {"subject_box": [300, 0, 350, 200], "object_box": [360, 90, 380, 110], "object": "kettle", "predicates": {}}
    assert read(Path("back/train.jsonl")) == [line(pair, video="a", source="../coco/images/a.png")]


@pytest.mark.parametrize(
    "name", ["../../../../outside.txt", "/tmp/outside.txt", "a\\..\\..\\outside.txt", "C:/outside.txt"]
)
def test_an_archive_never_writes_outside_its_folder(cli, tmp_path, name):
    with ZipFile("job.zip", "w") as archive:
        archive.writestr("annotations.xml", "<annotations/>")
        archive.writestr(name, "x")
    assert "leads outside" in cli("data", "import", "cvat", "job.zip", "--out", "a/b/back").err
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["job.zip"]


def test_an_archive_that_is_cut_or_swollen_is_refused(cli, monkeypatch):
    with ZipFile("job.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", " " * 10**6)
    monkeypatch.setattr("rtaformer.io.archives.HARMLESS_BYTES", 0)
    assert "too much" in cli("data", "import", "cvat", "job.zip", "--out", "back").err
    Path("cut.zip").write_bytes(Path("job.zip").read_bytes()[:500])
    assert "cut.zip: the archive is damaged" in cli("data", "import", "cvat", "cut.zip", "--out", "back").err
