"""Paints one moment."""

import cmath

from PIL import Image, ImageFilter

from rtaformer.datasets.simulator.camera import SIZE, Shot
from rtaformer.datasets.simulator.canvas import INK, WHITE, Canvas, shade
from rtaformer.datasets.simulator.figure import HEAD, Figure
from rtaformer.datasets.simulator.room import Room, Thing
from rtaformer.datasets.simulator.script import Moment

SKY, LEAF, SUN, BREAD = (168, 214, 240), (104, 172, 104), (252, 214, 110), (226, 178, 110)


def paint(room: Room, moment: Moment, shot: Shot) -> Image.Image:
    if not shot.lit:
        return Image.new("RGB", SIZE)
    canvas = Canvas(shot, room.wall)
    _backdrop(canvas, room)
    for thing, place in zip(room.things, moment.places, strict=True):
        if thing is not moment.held:
            _thing(canvas, thing, place)
    _body(canvas, room, moment.figure)
    if moment.held:
        _thing(canvas, moment.held, moment.places[room.things.index(moment.held)])
    canvas.limb(moment.figure.arm, 0.1, room.skin)
    canvas.limb(moment.figure.arm[:2], 0.13, shade(room.shirt, -0.15))
    for centre, radius, colour in shot.balloons:
        canvas.limb([centre, centre - 2.6j * radius], 0.012, shade(colour, -0.4))
        canvas.shape(
            [centre - 1.05j * radius, *(centre + radius * (x - 1.25j) for x in (-0.1, 0.1))], shade(colour, -0.15)
        )
        canvas.oval(centre, radius * (1 + 1.15j), colour)
        canvas.oval(centre + radius * (-0.4 + 0.5j), radius * (0.16 + 0.26j), shade(colour, 0.55))
    picture = canvas.picture()
    return picture.filter(ImageFilter.GaussianBlur(shot.blur)) if shot.blur > 0.2 else picture


def _backdrop(canvas: Canvas, room: Room) -> None:
    for n in range(-10, 10) if room.stripes else ():
        canvas.block(n * room.stripes, (n + 0.4) * room.stripes + 4j, shade(room.wall, -0.035))
    canvas.block(-4 - 2j, 4 + 0.22j, room.floor)
    canvas.block(-4 + 0.22j, 4 + 0.33j, WHITE)
    for n in range(-8, 9):
        canvas.limb([0.4 * n + 0.21j, 0.85 * n - 1.2j], 0.012, shade(room.floor, -0.1))
    canvas.oval(-0.28j, 1.5 + 0.24j, room.rug)
    canvas.oval(-0.28j, 1.2 + 0.16j, shade(room.rug, 0.25))
    canvas.limb([room.lamp + 4j, room.lamp + 2.7j], 0.02, INK)
    canvas.disc(room.lamp + 2.52j, 0.07, SUN)
    canvas.shape(
        [room.lamp + p for p in (-0.08 + 2.75j, 0.08 + 2.75j, 0.24 + 2.52j, -0.24 + 2.52j)], shade(room.rug, -0.3)
    )


def _body(canvas: Canvas, room: Room, figure: Figure) -> None:
    canvas.limb(figure.far_arm, 0.1, shade(room.skin, -0.15))
    canvas.limb(figure.far_arm[:2], 0.13, shade(room.shirt, -0.3))
    for leg, light in zip(figure.legs, (-0.25, 0), strict=True):
        canvas.limb(leg[:3], 0.16, shade(room.trousers, light))
        canvas.limb(leg[2:], 0.12, shade(WHITE, light / 2 - 0.05))
    spine = figure.shoulder - figure.hip
    canvas.disc(figure.hip, 0.15, room.trousers)
    canvas.limb([figure.hip + 0.25 * spine, figure.hip + 0.85 * spine], 0.32, room.shirt)

    turn = abs(figure.pose.yaw)

    def face(forward: float, up: float) -> complex:
        return figure.head + HEAD * (forward * figure.gaze + up * figure.crown)

    canvas.disc(figure.head, HEAD, room.skin)
    canvas.disc(face(turn, -0.1), 0.05, shade(room.skin, -0.1))
    rim = [cmath.rect(1.08, 0.35 + 0.35 * turn + n * (2.44 + 0.75 * turn) / 14) for n in range(15)]
    canvas.shape([*(face(p.real, p.imag) for p in rim), face(-0.2 * turn, 0.5 - 0.25 * turn)], room.hair)
    for eye in (0.38 + 0.17 * turn, -0.38 + 0.93 * turn):
        canvas.disc(face(eye, 0.12), 0.052, WHITE)
        canvas.disc(face(eye + 0.08 * turn, 0.12), 0.03, INK)
    canvas.limb(
        [face(0.65 * turn + side * (0.2 - 0.1 * turn), -0.52) for side in (-1, 1)], 0.022, shade(room.skin, -0.5)
    )


def _thing(canvas: Canvas, thing: Thing, place: complex) -> None:
    """Each is drawn in a unit square, which is stretched over its box and mirrored to face its way."""

    def at(x: float, y: float) -> complex:
        return place + complex((x - 0.5) * thing.size.real * thing.facing, (y - 0.5) * thing.size.imag)

    def block(x1: float, y1: float, x2: float, y2: float, colour: tuple[int, int, int], radius: float = 0.02) -> None:
        canvas.block(at(x1, y1), at(x2, y2), colour, radius)

    colour, trim = thing.colour, thing.trim
    match thing.name:
        case "chair":
            block(0, 0, 0.13, 1, trim)
            block(0.87, 0, 1, 0.36, trim)
            block(0, 0.32, 1, 0.44, colour, 0.04)
            block(0.03, 0.55, 0.24, 0.97, colour, 0.05)
        case "sofa/couch":
            for x in (0.06, 0.9):
                block(x, 0, x + 0.04, 0.15, trim)
            block(0.04, 0.12, 0.96, 1, shade(colour, -0.15), 0.12)
            for x in (0.1, 0.505):
                block(x, 0.26, x + 0.395, 0.48, shade(colour, 0.15), 0.06)
            for x in (0, 0.89):
                block(x, 0.12, x + 0.11, 0.68, colour, 0.08)
        case "bed":
            block(0.02, 0.14, 0.98, 0.28, trim)
            block(0.04, 0.26, 0.96, 0.47, WHITE, 0.05)
            block(0.06, 0.45, 0.26, 0.6, shade(colour, 0.7), 0.07)
            block(0.32, 0.2, 0.96, 0.5, colour, 0.05)
            block(0, 0, 0.05, 1, trim, 0.04)
            block(0.95, 0, 1, 0.6, trim, 0.04)
        case "table":
            for x in (0.08, 0.84):
                block(x, 0, x + 0.08, 0.9, shade(colour, -0.2))
            block(0.08, 0.76, 0.92, 0.9, shade(colour, -0.2))
            block(0, 0.89, 1, 1, colour)
        case "cup/glass/bottle":
            block(0.5, 0.22, 1, 0.8, shade(colour, -0.2), 0.06)
            block(0.6, 0.36, 0.87, 0.66, WHITE, 0.03)
            block(0, 0, 0.72, 1, colour, 0.04)
            block(0, 0.72, 0.72, 0.86, WHITE, 0)
        case "sandwich":
            block(0.04, 0, 0.96, 0.3, BREAD, 0.04)
            block(0.04, 0.52, 0.96, 1, BREAD, 0.07)
            block(0.03, 0.27, 0.97, 0.42, (214, 84, 70))
            block(0, 0.42, 1, 0.56, LEAF)
        case "book":
            block(0, 0, 1, 1, colour)
            block(0, 0, 0.16, 1, shade(colour, -0.35))
            block(0.32, 0.58, 0.86, 0.8, WHITE, 0)
            block(0.1, 0.04, 1, 0.14, WHITE, 0)
        case "phone/camera":
            block(0, 0, 1, 1, INK, 0.04)
            block(0.13, 0.14, 0.87, 0.92, shade(colour, 0.5))
        case "laptop":
            block(0.1, 0.1, 0.9, 1, INK)
            block(0.15, 0.22, 0.85, 0.92, shade(colour, 0.5), 0)
            block(0, 0, 1, 0.13, (176, 180, 190))
        case "bag":
            canvas.limb([at(0.28, 0.6), at(0.36, 0.95), at(0.64, 0.95), at(0.72, 0.6)], 0.04, trim)
            block(0, 0, 1, 0.68, colour, 0.07)
            block(0.25, 0.14, 0.75, 0.44, shade(colour, -0.2), 0.03)
        case "television":
            block(0, 0, 1, 1, INK, 0.03)
            block(0.04, 0.08, 0.96, 0.93, shade(colour, 0.2), 0)
            canvas.shape([at(0.43, 0.32), at(0.43, 0.7), at(0.62, 0.51)], WHITE)
        case "window":
            block(0, 0, 1, 1, WHITE)
            for x, y in ((0.07, 0.07), (0.53, 0.07), (0.07, 0.53), (0.53, 0.53)):
                block(x, y, x + 0.4, y + 0.4, SKY, 0)
            canvas.disc(at(0.75, 0.75), 0.08, SUN)
        case "picture":
            block(0, 0, 1, 1, trim)
            block(0.08, 0.1, 0.92, 0.9, shade(colour, 0.65), 0)
            canvas.shape([at(0.08, 0.1), at(0.36, 0.7), at(0.56, 0.34), at(0.7, 0.52), at(0.92, 0.1)], colour)
