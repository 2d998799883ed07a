"""The labels: every predicate follows from the state of the world, and none from the script."""

import cmath
import math

from rtaformer.datasets.simulator.figure import Figure
from rtaformer.datasets.simulator.room import ON_WALL, SEAT_HEIGHT, SEATS, Thing

GAZE = 0.4
"""The figure looks at what lies within this many radians of its line of sight."""


def relations(figure: Figure, thing: Thing, place: complex, held: bool) -> dict[str, list[str]]:
    contact = _contact(figure, thing, place, held)
    return {
        "attention": [_attention(figure, place)],
        "spatial": _spatial(figure, thing, place, contact[0]),
        "contacting": contact,
    }


def _attention(figure: Figure, place: complex) -> str:
    if abs(figure.pose.yaw) < 0.5:
        return "unsure"
    return "looking_at" if abs(cmath.phase((place - figure.head) / figure.gaze)) < GAZE else "not_looking_at"


def _contact(figure: Figure, thing: Thing, place: complex, held: bool) -> list[str]:
    if held:
        if thing.name == "bag":
            return ["carrying"]
        use = {"cup/glass/bottle": "drinking_from", "sandwich": "eating"}.get(thing.name)
        return [use, "holding"] if use and abs(place - figure.mouth) < 0.22 else ["holding"]
    if thing.name in SEATS:
        over = abs(figure.hip.real - place.real) < thing.size.real / 2
        if over and figure.hip.imag < SEAT_HEIGHT + 0.2 and figure.pose.thigh > 1.05:
            return ["lying_on" if figure.pose.lean < -0.7 else "sitting_on"]
    elif thing.name not in ON_WALL and figure.pose.lean > 0.1:
        hand = figure.hand - place
        if abs(hand.real) < thing.size.real / 2 and abs(hand.imag) < thing.size.imag / 2 + 0.07:
            return ["leaning_on" if thing.name == "table" and figure.pose.lean > 0.4 else "touching"]
    return ["not_contacting"]


def _spatial(figure: Figure, thing: Thing, place: complex, contact: str) -> list[str]:
    if contact in ("sitting_on", "lying_on"):
        return ["beneath", "behind"] if contact == "sitting_on" else ["beneath"]
    ahead = (place.real - figure.hip.real) * math.copysign(1, figure.pose.facing)
    if abs(ahead) < max(0.2, thing.size.real / 2):
        return ["above" if place.imag - thing.size.imag / 2 > figure.head.imag else "on_the_side_of"]
    return ["in_front_of" if ahead > 0 else "behind"]
