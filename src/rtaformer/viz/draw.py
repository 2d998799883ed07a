"""Draws a graph, or a label, on its picture."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from rtaformer.core.boxes import Floats, iou
from rtaformer.core.graph import NO_ID, SceneGraph
from rtaformer.io.frame import full_size

PALETTE = ("#4cc9f0", "#f9c74f", "#f78fb3", "#80ed99", "#c8a2ff", "#ff9f5a", "#5eead4", "#d9f99d")
WHITE, INK = "#ffffff", "#14161f"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has no accented letters, so a system one comes first."""
    for name in ("DejaVuSans.ttf", "Arial.ttf", "arial.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def draw(picture: Image.Image, graph: SceneGraph, caption: str = "", inks: Sequence[str] = ()) -> Image.Image:
    """A copy of the picture, which may be a scaled one, with the graph on it. By default, each person has an ink."""
    picture = picture.copy()
    pen, unit = ImageDraw.Draw(picture), max(10, round(max(picture.size) / 50))
    scale = np.tile(np.divide(picture.size, graph.size or picture.size), 2)
    boxes, line = graph.entities.boxes * scale, max(1, round(unit / 6))
    people, person_of = np.unique(graph.ends[:, 0], return_inverse=True)
    inks = inks or [PALETTE[person % len(PALETTE)] for person in person_of]
    vocabulary, holds, tags = graph.vocabulary, graph.holding(), [(np.zeros(2), caption, WHITE)] * bool(caption)
    for person, entity in enumerate(people):
        own, id = {inks[row] for row in np.flatnonzero(person_of == person).tolist()}, graph.entities.ids[entity]
        pen.rectangle(boxes[entity].tolist(), outline=(ink := own.pop() if len(own) == 1 else WHITE), width=line + 1)
        tags.append((boxes[entity, :2], graph.entities.names[entity] + f" #{id}" * bool(id != NO_ID), ink))
    for row, name in enumerate(graph.object_names):
        ends = boxes[graph.ends[row]]
        pen.rectangle(ends[1].tolist(), outline=inks[row], width=line)
        if (holds[row] & vocabulary.active).any():
            pen.line([((box[:2] + box[2:]) / 2).tolist() for box in ends], inks[row], line)
        said = [vocabulary.predicates[index] for index in np.flatnonzero(holds[row])[::-1]]
        tags.append((ends[1, :2], f"{name}: {', '.join(said)}".replace("_", " "), inks[row]))
    _write_tags(picture, tags, unit)
    return picture


def _write_tags(picture: Image.Image, tags: Sequence[tuple[Floats, str, str]], unit: int) -> None:
    """Each above its point or, in a crowd, at the nearest free place in the picture."""
    pen, taken, height, font = ImageDraw.Draw(picture), np.empty((0, 4)), unit * 1.35, _font(unit)
    for (x, y), text, ink in tags:
        text = " ".join(text.split())
        width, y = pen.textlength(text, font) + unit / 2, np.clip(y - height, 0, max(0, picture.height - height))
        lefts = np.clip([x, *taken[:, 2], *(taken[:, 0] - width)], 0, max(0, picture.width - width))
        tops = [y, *np.arange(y % height, picture.height - height, height)]
        corners = np.stack(np.meshgrid(lefts, tops), -1).reshape(-1, 2)
        places = np.hstack([corners, np.add(corners, (width, height))])
        cost = np.hypot(*(corners - (x, y)).T) + 1e6 * iou(places, taken).sum(1)
        taken = np.vstack([taken, place := places[cost.argmin()]])
        pen.rectangle(place.tolist(), fill=ink)
        pen.text((place[0] + unit / 4, place[1] + unit / 10), text, INK, font)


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
