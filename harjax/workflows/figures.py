"""Generated footage for the demo: jointed figures whose classes differ in how they move.

A figure's looks are drawn once and it performs every action, so looks say nothing of the class. The actions
come in pairs that hold the same poses in opposite order, which no single frame can tell apart.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

HEIGHT, WIDTH, FPS = 120, 128, 15
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Pose:
    arms: float = 0.0  # 0 hanging, 1 overhead
    crouch: float = 0.0  # 0 upright, 1 squatting


# Each action gives the pose at a moment from 0 to 1.
ACTIONS: dict[str, Callable[[float], Pose]] = {
    "raise_arms": lambda moment: Pose(arms=moment),
    "lower_arms": lambda moment: Pose(arms=1 - moment),
    "squat_down": lambda moment: Pose(crouch=moment),
    "stand_up": lambda moment: Pose(crouch=1 - moment),
}


@dataclass(frozen=True)
class Figure:
    height: float  # in pixels
    girth: float
    centre: float
    ground: float
    shirt: tuple[int, ...]
    trousers: tuple[int, ...]
    skin: tuple[int, ...]
    backdrop: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Figure":
        def colour() -> tuple[int, ...]:
            return tuple(rng.integers(130, 256, 3).tolist())

        blotches = (rng.integers(10, 70, 3) + rng.integers(0, 25, (4, 4, 3))).astype(np.uint8)
        return cls(
            height=HEIGHT * rng.uniform(0.62, 0.74),
            girth=rng.uniform(0.06, 0.085),
            centre=WIDTH * rng.uniform(0.4, 0.6),
            ground=HEIGHT * rng.uniform(0.9, 0.96),
            shirt=colour(),
            trousers=colour(),
            skin=colour(),
            backdrop=cv2.resize(blotches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC),
        )

    def perform(self, action: str, rng: np.random.Generator) -> np.ndarray:
        """One take, with its own length and timing, as uint8 RGB `[T, H, W, 3]`."""
        time = np.linspace(0, 1, rng.integers(20, 32))
        moments = np.interp(time, [rng.uniform(0, 0.2), rng.uniform(0.8, 1)], [0, 1])
        return np.stack([self._draw(ACTIONS[action](moment)) for moment in moments])

    def _draw(self, pose: Pose) -> np.ndarray:
        """Joints are in body heights, with y up from the ground."""
        canvas = self.backdrop.copy()

        def limb(colour: tuple[int, ...], girth: float, *joints: np.ndarray) -> None:
            pixels = np.array(joints) * (self.height, -self.height) + (self.centre, self.ground)
            points = np.round(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.polylines(canvas, [points], False, colour, round(girth * self.height), cv2.LINE_AA, _SUBPIXEL_BITS)

        bend, swing = 0.08 + 1.05 * pose.crouch, 0.3 + 2.4 * pose.arms
        hip = np.array([0, 0.48 * np.cos(bend)])
        neck = hip + np.array([0, 0.32])
        for side in (-1, 1):
            knee = np.array([side * (0.05 + 0.24 * np.sin(bend)), hip[1] / 2])
            limb(self.trousers, self.girth, hip, knee, np.array([side * 0.1, 0]))
            elbow = neck + 0.2 * np.array([side * np.sin(swing), -np.cos(swing)])
            hand = elbow + 0.17 * np.array([side * np.sin(swing + 0.15), -np.cos(swing + 0.15)])
            limb(self.shirt, self.girth, neck, elbow, hand)
        limb(self.shirt, 1.7 * self.girth, hip, neck)
        head = neck + np.array([0, 0.12])
        limb(self.skin, 0.15, head, head)
        return canvas
