"""What is in a room, and how it and the figure look."""

import colorsys
from dataclasses import dataclass
from random import Random

Colour = tuple[int, int, int]

SEAT_HEIGHT, TABLE_HEIGHT, REACH = 0.42, 0.74, 1.75
"""The figure keeps within `REACH` of the room's middle."""

SEATS = {"chair": 0.62 + 1.0j, "sofa/couch": 1.75 + 0.92j, "bed": 1.9 + 0.95j}
ON_TABLE = {
    "cup/glass/bottle": 0.3 + 0.34j,
    "sandwich": 0.4 + 0.28j,
    "book": 0.32 + 0.38j,
    "phone/camera": 0.24 + 0.38j,
    "laptop": 0.52 + 0.38j,
}
ON_WALL = {"television": 1.0 + 0.62j, "window": 0.9 + 0.85j, "picture": 0.62 + 0.5j}


@dataclass(frozen=True)
class Thing:
    name: str
    centre: complex
    """Where it starts."""
    size: complex
    colour: Colour
    trim: Colour
    facing: int = 1

    @property
    def portable(self) -> bool:
        return self.name == "bag" or (self.name in ON_TABLE and self.name != "laptop")


@dataclass(frozen=True)
class Room:
    things: list[Thing]
    """Every one is labelled in every frame."""
    wall: Colour
    floor: Colour
    stripes: float
    """The wallpaper's spacing, or 0 for paint."""
    rug: Colour
    lamp: float
    skin: Colour
    hair: Colour
    shirt: Colour
    trousers: Colour

    def find(self, *names: str) -> Thing | None:
        return next((thing for thing in self.things if thing.name in names), None)


def tint(
    random: Random, light: tuple[float, float], vivid: tuple[float, float], hue: tuple[float, float] = (0, 1)
) -> Colour:
    red, green, blue = colorsys.hls_to_rgb(random.uniform(*hue), random.uniform(*light), random.uniform(*vivid))
    return round(255 * red), round(255 * green), round(255 * blue)


def furnish(random: Random) -> Room:
    """Three things, now and then four, so that a frame has about ten triplets."""

    def wood() -> Colour:
        return tint(random, (0.3, 0.5), (0.3, 0.5), (0.05, 0.1))

    def place(name: str, x: float, bottom: float, size: complex, facing: int = 1) -> Thing:
        colour = wood() if name == "table" else tint(random, (0.42, 0.6), (0.3, 0.55))
        return Thing(name, complex(x, bottom + size.imag / 2), size, colour, wood(), facing)

    side, things = random.choice((-1, 1)), []
    has_seat = random.random() < 0.85
    if has_seat:
        name = random.choice(list(SEATS))
        x = random.uniform(0.6, 1.5) if name == "chair" else random.uniform(0.85, 1.05)
        things.append(place(name, side * x, 0, SEATS[name], -side))
    x = -side * random.uniform(1.0, 1.5)
    if not has_seat or random.random() < 0.75:
        things.append(place("table", x, 0, complex(random.uniform(0.8, 1.05), TABLE_HEIGHT)))
        name = random.choice(["cup/glass/bottle", *ON_TABLE])
        things.append(
            place(name, x + side * random.uniform(0.05, 0.2), TABLE_HEIGHT, ON_TABLE[name] * random.uniform(0.9, 1.15))
        )
    else:
        things.append(place("bag", x, 0, (0.46 + 0.5j) * random.uniform(0.9, 1.1)))
    if len(things) < 3 or random.random() < 0.15:
        name = random.choice(list(ON_WALL))
        things.insert(
            0,
            place(name, random.uniform(-1.3, 1.3), random.uniform(1.35, 1.6), ON_WALL[name] * random.uniform(0.9, 1.1)),
        )
    return Room(
        things,
        wall=tint(random, (0.8, 0.92), (0.15, 0.45)),
        floor=tint(random, (0.55, 0.75), (0.2, 0.45), (0.05, 0.12)),
        stripes=random.choice((0, 0, 0.3, 0.5)),
        rug=tint(random, (0.6, 0.78), (0.25, 0.5)),
        lamp=random.uniform(-1.6, 1.6),
        skin=tint(random, (0.4, 0.8), (0.4, 0.6), (0.05, 0.09)),
        hair=tint(random, (0.08, 0.28), (0.2, 0.6), (0.02, 0.12)),
        shirt=tint(random, (0.42, 0.62), (0.45, 0.7)),
        trousers=tint(random, (0.2, 0.36), (0.2, 0.5), (0.5, 0.75)),
    )
