"""Drawing in metres."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from rtaformer.datasets.simulator.camera import SIZE, Shot
from rtaformer.datasets.simulator.room import Colour

OVERSAMPLE = 2
WHITE, INK = (250, 248, 242), (38, 36, 48)


def shade(colour: Colour, amount: float) -> Colour:
    """Towards white for a positive amount, and towards black for a negative one."""
    red, green, blue = (round(v + (255 - v if amount > 0 else v) * amount) for v in colour)
    return red, green, blue


class Canvas:
    def __init__(self, shot: Shot, colour: Colour) -> None:
        self.shot, self.scale = shot, OVERSAMPLE * SIZE[0] / shot.width
        self.image = Image.new("RGB", (SIZE[0] * OVERSAMPLE, SIZE[1] * OVERSAMPLE), colour)
        self.pen = ImageDraw.Draw(self.image)

    def _point(self, point: complex) -> tuple[float, float]:
        x, y = self.shot.pixel(point)
        return x * OVERSAMPLE, y * OVERSAMPLE

    def _corners(self, a: complex, b: complex) -> tuple[int, int, int, int]:
        (left, right), (top, bottom) = map(sorted, zip(self._point(a), self._point(b), strict=True))
        return round(left), round(top), round(right), round(bottom)

    def block(self, a: complex, b: complex, colour: Colour, radius: float = 0.0) -> None:
        self.pen.rounded_rectangle(self._corners(a, b), round(radius * self.scale), colour)

    def oval(self, centre: complex, radii: complex, colour: Colour) -> None:
        self.pen.ellipse(self._corners(centre - radii, centre + radii), colour)

    def disc(self, centre: complex, radius: float, colour: Colour) -> None:
        self.oval(centre, radius * (1 + 1j), colour)

    def shape(self, points: Sequence[complex], colour: Colour) -> None:
        self.pen.polygon([self._point(point) for point in points], colour)

    def limb(self, points: Sequence[complex], width: float, colour: Colour) -> None:
        self.pen.line([self._point(point) for point in points], colour, round(width * self.scale))
        for point in points:
            self.disc(point, width / 2, colour)

    def picture(self) -> Image.Image:
        return self.image.reduce(OVERSAMPLE)
