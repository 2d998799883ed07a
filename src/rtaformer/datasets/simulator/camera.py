"""The camera and its troubles: it drifts, loses focus, and balloons float past in front of it."""

import math
from dataclasses import dataclass, replace
from random import Random

from rtaformer.datasets.simulator.room import Colour, tint

SIZE = (448, 336)


@dataclass(frozen=True)
class Shot:
    """The camera at one moment."""

    centre: complex
    width: float
    """In metres."""
    blur: float
    """In pixels."""
    balloons: list[tuple[complex, float, Colour]]
    lit: bool = True

    def pixel(self, point: complex) -> tuple[float, float]:
        offset = (point - self.centre) * SIZE[0] / self.width
        return SIZE[0] / 2 + offset.real, SIZE[1] / 2 - offset.imag

    def box(self, low: complex, high: complex) -> list[float]:
        (left, bottom), (right, top) = self.pixel(low), self.pixel(high)
        return [round(min(max(v, 0), side), 1) for v, side in zip((left, top, right, bottom), SIZE * 2, strict=True)]

    def spoiled(self, figure: complex, random: Random) -> "Shot":
        """The light fails, or else a balloon hides the figure."""
        if random.random() < 0.6:
            return replace(self, lit=False)
        place = complex(figure.real + random.gauss(0, 0.12), random.gauss(0.9, 0.08))
        return replace(self, balloons=[(place, random.uniform(0.7, 1.0), tint(random, (0.62, 0.75), (0.5, 0.75)))])


class Camera:
    def __init__(self, seconds: float, random: Random) -> None:
        self.centre = complex(random.uniform(-0.15, 0.15), random.uniform(0.95, 1.25))
        self.width = random.uniform(3.9, 4.9)
        self.drift, self.phase = random.uniform(0, 0.2), random.uniform(0, math.tau)
        self.blurs = [(random.uniform(0, seconds), random.uniform(4, 9)) for _ in range(round(seconds / 5))]
        self.balloons = [
            (
                random.uniform(0, seconds),
                complex(random.uniform(-1.2, 1.2), random.uniform(0.8, 1.6)),
                complex(random.choice((-1, 1)) * random.uniform(1.0, 1.8), random.uniform(0.1, 0.5)),
                random.uniform(0.35, 0.55),
                tint(random, (0.62, 0.75), (0.5, 0.75)),
            )
            for _ in range(round(seconds / 5))
        ]

    def at(self, time: float) -> Shot:
        sway = 0.5 * time + self.phase
        return Shot(
            self.centre + self.drift * complex(math.sin(sway), 0.3 * math.cos(1.3 * sway)),
            self.width * (1 + 0.15 * self.drift * math.sin(0.7 * sway)),
            sum(peak * math.exp(-(((time - when) / 0.3) ** 2)) for when, peak in self.blurs),
            [(place + speed * (time - when), radius, colour) for when, place, speed, radius, colour in self.balloons],
        )
