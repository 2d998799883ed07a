"""Draws a graph, or a label, on its picture."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from rtaformer.core.graph import NO_ID, SceneGraph
from rtaformer.io.frame import full_size

PALETTE = ("#4cc9f0", "#f9c74f", "#f78fb3", "#80ed99", "#c8a2ff", "#ff9f5a", "#5eead4", "#d9f99d")
SUBJECT, INK = "#ffffff", "#14161f"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has no accented letters, so a system one comes first."""
    for name in ("DejaVuSans.ttf", "Arial.ttf", "arial.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def draw(picture: Image.Image, graph: SceneGraph, caption: str = "") -> Image.Image:
    """A copy of the picture with the graph on it. The picture may be a scaled one of the graph's."""
    picture = picture.copy()
    pen, unit = ImageDraw.Draw(picture), max(10, round(max(picture.size) / 50))
    scale = np.tile(np.divide(picture.size, graph.size or picture.size), 2)
    boxes, line = graph.entities.boxes * scale, max(1, round(unit / 6))
    subjects, objects = boxes[graph.ends[:, 0]], boxes[graph.ends[:, 1]]
    vocabulary, holds, tags = graph.vocabulary, graph.holding(), []
    for entity in np.unique(graph.ends[:, 0]):
        pen.rectangle(boxes[entity].tolist(), outline=SUBJECT, width=line)
        if (kind := graph.entities.classes[entity]) != vocabulary.subject_class:
            tags.append((boxes[entity, 0], boxes[entity, 1], vocabulary.classes[kind], SUBJECT))
    for row, name in enumerate(graph.object_names):
        id = row if graph.ids is None or graph.ids[row] == NO_ID else int(graph.ids[row])
        colour = PALETTE[id % len(PALETTE)]
        pen.rectangle(objects[row].tolist(), outline=colour, width=line)
        if (holds[row] & vocabulary.active).any():
            pen.line([((box[:2] + box[2:]) / 2).tolist() for box in (subjects[row], objects[row])], colour, line)
        said = [vocabulary.predicates[index] for index in np.flatnonzero(holds[row])[::-1]]
        tags.append((objects[row, 0], objects[row, 1], f"{name}: {', '.join(said)}".replace("_", " "), colour))

    taken: list[tuple[float, float, float]] = []
    height, font = unit * 1.35, _font(unit)
    for x, y, text, colour in [*([(0, 0, caption, SUBJECT)] if caption else []), *tags]:
        text = " ".join(text.split())
        width = pen.textlength(text, font) + unit / 2
        x, y = max(0, min(x, picture.width - width)), max(0, y - height)
        while any(x < right and left < x + width and abs(y - top) < height - 0.5 for left, top, right in taken):
            y += height
        taken.append((x, y, x + width))
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x + unit / 4, y + unit / 10), text, INK, font)
    return picture


def sheet(pictures: Sequence[Image.Image], columns: int = 3) -> Image.Image:
    width, height = (max(picture.size[axis] for picture in pictures) + 4 for axis in (0, 1))
    page = Image.new("RGB", (width * min(columns, len(pictures)), height * -(-len(pictures) // columns)), INK)
    for index, picture in enumerate(pictures):
        page.paste(picture, (index % columns * width + 2, index // columns * height + 2))
    return page


def sized(picture: Image.Image, longest: int = 640) -> Image.Image:
    """Larger or smaller, so that text drawn on it is legible."""
    return ImageOps.contain(picture, (longest, longest))


def write_samples(path: Path, samples: Sequence[tuple[SceneGraph, Image.Image]]) -> None:
    drawn = [
        draw(sized(picture), replace(graph, size=full_size(picture)), f"{graph.video}, frame {graph.frame}")
        for graph, picture in samples
    ]
    kind = Image.registered_extensions().get(path.suffix.lower())
    with path.open("xb") as file:
        sheet(drawn).save(file, kind if kind in Image.SAVE else "JPEG")
