"""The jointed figure: from a pose to the places of its joints."""

import cmath
import math
from typing import NamedTuple

THIGH = SHIN = 0.39
TORSO, ARM, HEAD = 0.5, 0.3, 0.22
STANDING = THIGH + SHIN + 0.05


class Pose(NamedTuple):
    """Angles are radians, positive towards where the body faces."""

    x: float
    hip: float = STANDING
    facing: float = 1.0
    """From -1 (left) to 1 (right)."""
    lean: float = 0.0
    thigh: float = 0.0
    shin: float = 0.0
    stride: float = 0.0
    yaw: float = 1.0
    """The head's own facing; at 0 it looks out of the picture."""
    pitch: float = 0.0
    hand_forward: float = 0.05
    hand_up: float = -0.58
    """The near hand, from the shoulder."""

    def towards(self, other: "Pose", share: float) -> "Pose":
        return Pose._make(a + (b - a) * share for a, b in zip(self, other, strict=True))


class Figure:
    def __init__(self, pose: Pose) -> None:
        self.pose = pose
        self.hip = complex(pose.x, pose.hip)
        spine = complex(pose.facing * math.sin(pose.lean), math.cos(pose.lean))
        self.shoulder = self.hip + (TORSO - 0.05) * spine
        self.head = self.hip + (TORSO + HEAD) * spine
        side, pitch = math.copysign(1, pose.yaw), pose.pitch * abs(pose.yaw)
        self.gaze = complex(side * math.cos(pitch), math.sin(pitch))
        self.crown = self.gaze * 1j * side
        self.mouth = self.head + HEAD * (0.75 * abs(pose.yaw) * self.gaze - 0.5 * self.crown)
        swing = pose.stride * math.sin(6.5 * pose.x)
        self.legs = [self._leg(-swing), self._leg(swing)]
        resting = complex(-pose.facing * math.sin(pose.lean - swing), -math.cos(pose.lean - swing)) * 0.56
        self.far_arm = self._arm(resting)
        self.arm = self._arm(complex(pose.facing * (pose.hand_forward - 0.4 * swing), pose.hand_up))
        self.hand = self.arm[-1]

    def _leg(self, swing: float) -> list[complex]:
        def bone(angle: float) -> complex:
            return complex(self.pose.facing * math.sin(angle), -math.cos(angle))

        shin = self.pose.shin + swing - 0.5 * self.pose.stride
        knee = self.hip + THIGH * bone(self.pose.thigh + swing)
        ankle = knee + SHIN * bone(shin)
        return [self.hip, knee, ankle, ankle + 0.13 * bone(shin + math.pi / 2)]

    def _arm(self, offset: complex) -> list[complex]:
        """Two bones to the hand, the elbow bent back."""
        length, direction = cmath.polar(offset)
        bend = math.acos(min(1, length / (2 * ARM))) * self.pose.facing
        return [self.shoulder, self.shoulder + cmath.rect(ARM, direction - bend), self.shoulder + offset]

    def bounds(self) -> tuple[complex, complex]:
        """The lower left and upper right corners."""
        joints = [(joint, 0.07) for limb in (*self.legs, self.arm, self.far_arm) for joint in limb]
        discs = [*joints, (self.head, HEAD + 0.02), (self.hip, 0.16), (self.shoulder, 0.16)]
        low = complex(min(p.real - r for p, r in discs), min(p.imag - r for p, r in discs))
        return low, complex(max(p.real + r for p, r in discs), max(p.imag + r for p, r in discs))
