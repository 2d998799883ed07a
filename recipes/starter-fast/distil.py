"""Distils `starter` into DINOv2-S: python distil.py PICTURES DATA OUT. README.md has the method."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from rtaformer.core.boxes import to_corners
from rtaformer.core.config import BackboneConfig, DetectorConfig, PhaseConfig, PictureConfig
from rtaformer.core.crops import blank_crops
from rtaformer.core.preprocess import channels_first
from rtaformer.io import hub
from rtaformer.io.jsonl import read_labels
from rtaformer.io.pictures import read_picture
from rtaformer.io.progress import track
from rtaformer.io.recipes import load_recipe
from rtaformer.modeling.checkpoint import load_model, save_model
from rtaformer.modeling.classifier import NamedByText
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_pretrained
from rtaformer.modeling.tensors import Features, GivenPairs
from rtaformer.training.frames import Frames
from rtaformer.training.loop import learning_rate
from rtaformer.training.views import View, degraded

CROP, DETECTOR = (196, 196), (288, 216)
"""The crop has as many tokens as the teacher's."""
EMBEDDINGS = PhaseConfig(steps=3000, batch=64, learning_rate=2e-3, weight_decay=0.1, warmup=0.05, decay=0.8)
ANSWERS = PhaseConfig(steps=1500, batch=32, learning_rate=7e-4, weight_decay=0.1, warmup=0.05, decay=0.8)
TEMPERATURE = 2
PLACES = torch.cartesian_prod(*[torch.arange(1, 15) / 14] * 2)
random = np.random.default_rng(0)


def student_of(teacher):
    """With the teacher's trained parts, but for the one that reads the backbone."""
    backbone = BackboneConfig(revision=hub.REVISIONS[BackboneConfig().id])
    detector = DetectorConfig.from_data(teacher.config.detector.model_dump() | {"size": DETECTOR})
    changes = {"backbone": backbone, "picture": PictureConfig(size=CROP), "detector": detector}
    student = Network(teacher.config.model_copy(update=changes))
    student.load_own(
        {name: value for name, value in teacher.own_parameters().items() if not name.startswith("encoder.")}
    )
    return student


def person_crops(teacher, data):
    """Each labelled person as filmed and as degraded, with the detector's boxes."""
    with TemporaryDirectory() as cache:
        frames, augment = Frames(teacher, Path(cache), cache_features=False), load_recipe("starter").train.augment
        lines = [line for name in ("starter", "room") for line in read_labels(data / name / "train.jsonl")]
        for line in track(frames.pictures.prepare(lines), "Reading people", len(lines)):
            for number in (0, 1):
                if (inputs := frames.inputs(line, View.numbered(line.video, number, augment)))["boxes"].any():
                    yield {name: value if name == "aspect" else value[:, :1] for name, value in inputs.items()}


def random_boxes(count, least, power):
    sides = least + (1 - least) * random.random((count, 1)) ** power
    size = (sides * np.exp(random.uniform(-0.3, 0.3, (count, 2)))).clip(max=1)
    return np.hstack([size / 2 + (1 - size) * random.random((count, 2)), size])


def random_crops(teacher, pictures):
    """One of each photo, with random boxes."""
    paths = [path for folder in ("coco", "doors/images", "stanford40") for path in sorted(pictures.glob(f"{folder}/*"))]
    for path in track(paths, "Reading photos", len(paths)):
        picture, inputs = read_picture(path), blank_crops(teacher.config)
        picture.thumbnail((640, 640))
        picture = degraded(picture, random) if random.random() < 0.5 else picture
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else picture
        window = to_corners(random_boxes(1, 0.45, 0.7)[0]).clip(0, 1) * (picture.size * 2)
        inputs["pixels"][0, 0] = channels_first(picture, teacher.config.picture.size, tuple(window))
        inputs["boxes"][0, 0] = np.vstack([[0.5, 0.5, 1, 1], random_boxes(1, 0.5, 1), random_boxes(32, 0.1, 2)])
        yield inputs


@torch.no_grad()
def examples(teacher, student, crops):
    """What the two frozen backbones make of each crop."""
    for inputs in crops:
        pixels, aspect, boxes, hints = (torch.from_numpy(inputs[key]) for key in ("pixels", "aspect", "boxes", "hints"))
        taught = teacher.encode(pixels, aspect, GivenPairs(boxes, hints=hints))
        small = channels_first(Image.fromarray(inputs["pixels"][0, 0].transpose(1, 2, 0)), CROP)
        yield {
            "tokens": student.backbone.grid(torch.from_numpy(small)[None])[0].flatten(0, 1).half(),
            "memory": teacher.encoder.projection(taught.tokens)[0, 0].half(),
            "embeddings": taught.detections[0, 0].half(),
            "aspect": aspect[0],
            "boxes": boxes[0, 0],
            "hints": hints[0, 0].half(),
        }


class Lessons:
    def __init__(self, teacher, student):
        self.teacher, self.student, self.evidence = teacher, student, teacher.pairs.evidence
        self.teacher.encoder.projection = nn.Identity()  # Its output is stored.
        phrases, actions = self.evidence.rival_phrases.embeddings.flatten(0, 1), self.evidence.rival_actions.embeddings
        texts = torch.cat([(phrases - phrases.mean(0)).flatten(0, 1), 3 * (actions - actions.mean(0))])
        _, spread, axes = torch.linalg.svd(texts, full_matrices=False)
        self.texts = (axes.T * spread)[:, :256] * 100 / len(texts) ** 0.5
        """The directions in which phrases differ, scaled to logits."""

    def embeddings(self, batch):
        """For the crop, the person and ten more boxes: as a vector, along the phrases, and as a choice of name."""
        chosen = torch.cat([torch.arange(2), 2 + torch.randperm(24)[:10]])
        tokens, boxes, taught = batch["tokens"], batch["boxes"][:, chosen], batch["embeddings"][:, chosen]
        with torch.autocast("cpu"):
            guess = self.student.pairs.student(tokens, PLACES.expand(len(tokens), -1, -1), boxes)
            memory = self.student.encoder.projection(tokens)

        def names(rows, templates):
            ours, theirs = (self.evidence.rival_phrases(x[:, rows], templates) / TEMPERATURE for x in (guess, taught))
            gap = functional.kl_div(ours.log_softmax(2), theirs.log_softmax(2), log_target=True, reduction="none")
            return gap.sum(2).mean(-1)

        weights = boxes.any(-1) * torch.where(chosen < 2, 4.0, 1.0)
        by_box = 2 * (1 - (guess * taught).sum(-1)) + 0.1 * ((guess - taught) @ self.texts).square().sum(-1)
        by_box = ((by_box + names(slice(None), 2)) * weights).sum() / weights.sum()
        return (
            by_box
            + names(slice(2), None).mean()
            + functional.mse_loss(memory.float(), batch["memory"]) / batch["memory"].var()
        )

    def answers(self, batch):
        """Each object's score, and the predicates of the boxes that the teacher believes in."""
        places, aspect = PLACES.expand(len(batch["aspect"]), 1, -1, -1), batch["aspect"]
        tokens, memory, embeddings, boxes, hints = (
            batch[key][:, None] for key in ("tokens", "memory", "embeddings", "boxes", "hints")
        )
        with torch.autocast("cpu"):
            with torch.no_grad():
                taught = self.teacher.decode(Features(memory, places, aspect, embeddings, boxes, hints))[-1]
            guess = self.student.decode(Features(tokens, places, aspect, None, boxes, hints))[-1]
        guess, taught = (side[:, : hints.shape[2]] for side in (guess, taught))
        ours, theirs = (side.object_logits.softmax(-1)[..., :-1] for side in (guess, taught))
        objects = functional.binary_cross_entropy(ours.amax(1).clamp(1e-6, 1 - 1e-6), theirs.amax(1), reduction="sum")
        gaps = (guess.predicate_logits.clamp(-6, 6) - taught.predicate_logits.clamp(-6, 6)).square().mean(-1)
        weights = theirs.amax(-1) + 0.02
        return objects / len(aspect) + 0.1 * (gaps * weights).sum() / weights.sum()


def draw(rows, count):
    rows = [rows[index] for index in random.integers(len(rows), size=count)]
    return {key: torch.stack([row[key] for row in rows]).float() for key in rows[0]}


def fit(student, phase, loss):
    names = {part.embeddings for part in student.modules() if isinstance(part, NamedByText)}
    learned = [one.requires_grad_() for one in student.own_parameters().values() if one not in names]
    groups = [{"params": [one for one in learned if one.ndim > 1]}]
    groups += [{"params": [one for one in learned if one.ndim < 2], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, weight_decay=phase.weight_decay, betas=(0.9, 0.98), fused=True)
    student.eval().pairs.student.train()  # The rest answers as it will when it predicts.
    for step in track(range(phase.steps), "Distilling", phase.steps):
        for group in optimiser.param_groups:
            group["lr"] = learning_rate(step, phase)
        optimiser.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(learned, 1.0)
        optimiser.step()


def distil(teacher, student, people, photos, out):
    lessons, both = Lessons(teacher, student), people + photos
    last = student.pairs.student.mlp[-1]
    last.weight.data *= 0.1
    last.bias.data = 5 * draw(both, 256)["embeddings"][:, :8].mean((0, 1))
    fit(student, EMBEDDINGS, lambda: lessons.embeddings(draw(both, EMBEDDINGS.batch)))
    fit(
        student,
        ANSWERS,
        lambda: lessons.embeddings(draw(both, ANSWERS.batch)) + lessons.answers(draw(people, ANSWERS.batch)),
    )
    save_model(student, out, "", half=True)


def main(pictures, data, out):
    torch.manual_seed(0)
    teacher = load_model("starter")
    student = load_pretrained(student_of(teacher))
    crops = person_crops(teacher, data), random_crops(teacher, pictures)
    distil(teacher, student, *(list(examples(teacher, student, some)) for some in crops), out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
