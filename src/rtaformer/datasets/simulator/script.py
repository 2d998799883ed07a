"""What the figure does: a random chain of actions, as poses in time."""

import bisect
import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from rtaformer.datasets.simulator.figure import STANDING, Figure, Pose
from rtaformer.datasets.simulator.room import REACH, SEAT_HEIGHT, SEATS, Room, Thing

SPEED = 1.15
"""Walking, in metres a second."""


class Key(NamedTuple):
    time: float
    pose: Pose
    item: complex | None
    """Where the portable thing rests on the way to this pose; None while it is in the hand."""


class Moment(NamedTuple):
    figure: Figure
    places: list[complex]
    """The centre of each of the room's things."""
    held: Thing | None


def grip(thing: Thing) -> complex:
    """From a thing's centre to the hand that holds it."""
    return thing.size.imag * (0.45j if thing.name == "bag" else -0.2j)


class Script:
    def __init__(self, room: Room, seconds: float, random: Random) -> None:
        self.room, self.random = room, random
        self.seat, self.table = room.find(*SEATS), room.find("table")
        self.item = next((thing for thing in room.things if thing.portable), None)
        self.resting = self.item.centre if self.item else None
        self.posture = "standing"
        # It starts well before the clip, which can then open on any action.
        self.keys = [Key(-random.uniform(4, 20), Pose(random.uniform(-1, 1)), self.resting)]
        last = None
        while self.keys[-1].time < seconds:
            options = {action: weight for action, weight in self._options().items() if weight and action != last}
            last = random.choices(list(options), list(options.values()))[0]
            last()

    def at(self, time: float) -> Moment:
        index = bisect.bisect_left(self.keys, time, key=lambda key: key.time)
        before, after = self.keys[index - 1], self.keys[index]
        share = (time - before.time) / (after.time - before.time)
        steady = before.pose.stride and after.pose.stride
        figure = Figure(before.pose.towards(after.pose, share if steady else share * share * (3 - 2 * share)))
        held = self.item if after.item is None else None
        item = figure.hand - grip(held) if held else after.item
        return Moment(
            figure,
            [item if thing is self.item and item is not None else thing.centre for thing in self.room.things],
            held,
        )

    @property
    def pose(self) -> Pose:
        return self.keys[-1].pose

    @property
    def holding(self) -> bool:
        return self.item is not None and self.resting is None

    def _options(self) -> dict[Callable[[], None], float]:
        light = self.holding and self.item is not None and self.item.name != "bag"
        if self.posture == "lying":
            return {self.sit_up: 1}
        if self.posture == "sitting":
            roomy = self.seat is not None and self.seat.name != "chair"
            return {
                self.glance: 2,
                self.use: 3 * light,
                self.lie_down: 2 * (roomy and not self.holding),
                self.stand_up: 2,
            }
        return {
            self.wander: 1,
            self.glance: 1.5,
            self.sit_down: 2 * (self.seat is not None and (light or not self.holding)),
            self.pick_up: 3 * (self.resting is not None),
            self.use: 4 * light,
            self.put_down: 1.5 * self.holding,
            self.touch: 1.2 * (self.table is not None and not self.holding),
        }

    def _move(self, seconds: float, **changes: float) -> None:
        self.keys.append(Key(self.keys[-1].time + seconds, self.pose._replace(**changes), self.resting))

    def _wait(self, least: float = 1.2, most: float = 3.0) -> None:
        self._move(self.random.uniform(least, most))

    def _rest_hand(self) -> dict[str, float]:
        if self.holding and self.item and self.item.name != "bag":
            return {"hand_forward": 0.4, "hand_up": -0.3}
        if self.posture == "sitting":
            return {"hand_forward": 0.28, "hand_up": -0.38}
        return {"hand_forward": 0.05, "hand_up": -0.56}

    def _turn(self, facing: float) -> None:
        self._move(0.3, facing=facing, yaw=facing, pitch=0)

    def _walk(self, x: float) -> None:
        distance = x - self.pose.x
        if abs(distance) > 0.05:
            self._turn(math.copysign(1, distance))
            self._move(0.1, stride=0.42)
            self._move(abs(distance) / SPEED, x=x)
            self._move(0.1, stride=0)

    def _look(self, point: complex, pose: Pose) -> dict[str, float]:
        line = point - Figure(pose).head
        return {"yaw": math.copysign(1, line.real), "pitch": max(-0.9, min(0.9, math.atan2(line.imag, abs(line.real))))}

    def _reach(self, point: complex, lean: float) -> None:
        """Step up to a point and put the hand on it, crouching if it is low."""
        facing = -math.copysign(1, point.real) if abs(point.real) < 0.3 else math.copysign(1, point.real)
        self._walk(point.real - facing * (0.45 + 0.4 * lean))
        self._turn(facing)
        crouch = {"hip": 0.6, "thigh": 1.0, "shin": -0.6} if point.imag < 0.6 else {}
        pose = self.pose._replace(lean=lean, **crouch)
        arm = point - Figure(pose).shoulder
        self._move(
            0.5, lean=lean, hand_forward=arm.real * facing, hand_up=arm.imag, **crouch, **self._look(point, pose)
        )

    def _straighten(self, seconds: float = 0.5) -> None:
        self._move(seconds, hip=STANDING, lean=0, thigh=0, shin=0, pitch=0, yaw=self.pose.facing, **self._rest_hand())

    def wander(self) -> None:
        self._walk(self.random.uniform(-REACH, REACH) * 0.85)
        self._wait(0.8, 2.0)

    def glance(self) -> None:
        if self.random.random() < 0.2:
            self._move(0.25, yaw=0, pitch=0)
        else:
            around = [thing.centre for thing in self.room.things if not (thing is self.item and self.holding)]
            self._move(0.25, **self._look(self.random.choice(around), self.pose))
        self._wait()

    def pick_up(self) -> None:
        assert self.item and self.resting is not None
        self._reach(self.resting + grip(self.item), 0.5 if self.item.name == "bag" else 0.15)
        self.resting = None
        self._straighten()
        self._wait(0.5, 1.5)

    def put_down(self) -> None:
        assert self.item
        spot = self.item.centre + self.random.uniform(-0.1, 0.1)
        self._reach(spot + grip(self.item), 0.5 if self.item.name == "bag" else 0.15)
        self.resting = spot
        self._straighten()
        self._wait(0.5, 1.5)

    def use(self) -> None:
        """Drink, eat or read."""
        assert self.item
        if self.item.name in ("cup/glass/bottle", "sandwich"):
            self._move(0.4, hand_forward=0.28, hand_up=0.08, yaw=self.pose.facing, pitch=0.15)
        else:
            self._move(0.4, hand_forward=0.5, hand_up=-0.02, yaw=self.pose.facing, pitch=-0.4)
        self._wait(1.5, 3.0)
        self._move(0.4, pitch=0, **self._rest_hand())

    def touch(self) -> None:
        """Use the laptop, or rest a hand on the table, or lean on it."""
        assert self.table
        if laptop := self.room.find("laptop"):
            self._reach(laptop.centre, 0.15)
        else:
            edge = self.table.centre.real - math.copysign(self.table.size.real / 2 - 0.08, self.table.centre.real)
            self._reach(complex(edge, self.table.size.imag + 0.04), self.random.choice((0.15, 0.6)))
        self._wait()
        self._straighten()

    def _seated(self) -> dict[str, float]:
        return {"hip": SEAT_HEIGHT + 0.08, "lean": 0, "thigh": 1.45, "shin": 0.05, "pitch": 0, **self._rest_hand()}

    def sit_down(self) -> None:
        assert self.seat
        x = self.seat.centre.real + (
            0 if self.seat.name == "chair" else self.random.uniform(-0.1, 0.15) * self.seat.facing
        )
        self._walk(x + 0.35 * self.seat.facing)
        self._turn(self.seat.facing)
        self.posture = "sitting"
        self._move(0.6, x=x, **self._seated())
        self._wait()

    def stand_up(self) -> None:
        self.posture = "standing"
        self._move(0.3, lean=0.4, yaw=self.pose.facing, pitch=0)
        self._move(
            0.4, x=self.pose.x + 0.35 * self.pose.facing, hip=STANDING, lean=0, thigh=0, shin=0, **self._rest_hand()
        )

    def lie_down(self) -> None:
        self.posture = "lying"
        flat = {
            "hip": SEAT_HEIGHT + 0.16,
            "lean": -1.4,
            "thigh": 1.6,
            "shin": 1.5,
            "hand_forward": 0.5,
            "hand_up": 0.08,
        }
        self._move(0.8, yaw=self.pose.facing, pitch=1.2, **flat)
        self._wait(2.0, 3.5)

    def sit_up(self) -> None:
        self.posture = "sitting"
        self._move(0.8, **self._seated())
        self._wait(0.6, 1.5)
