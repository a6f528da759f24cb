"""Frames to skeletons."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from harjax.methods.pose.decoding import decode
from harjax.models.light_pose import MAPS, STRIDE
from harjax.parallel.device_map import DeviceMap
from harjax.video.resize import resize
from harjax.video.skeleton import padded

BORDER = 32  # grey pixels around a frame, without which people at its edge are missed
_WIDTH_STEP = 128  # so that frames of any shape cause few compilations


@dataclass(frozen=True)
class PoseEstimator:
    """Brings frames to a working `height` for a pose `network`, and decodes its outputs."""

    network: DeviceMap
    height: int

    def __call__(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return map(self.skeletons, self.outputs(frames))

    def outputs(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The confidence maps and fields of each frame's `canvas`."""
        for _, alike in itertools.groupby(map(self.canvas, frames), np.shape):
            yield from self.network(alike)

    def canvas(self, frame: np.ndarray) -> np.ndarray:
        """The frame at the working height, in the middle of a grey field."""
        height = self.height
        width = 2 * max(1, round(frame.shape[1] * height / frame.shape[0] / 2))
        side = BORDER + -(width + 2 * BORDER) % _WIDTH_STEP // 2
        return np.pad(resize(frame, height, width), ((BORDER, BORDER), (side, side), (0, 0)), constant_values=128)

    def skeletons(self, output: np.ndarray) -> np.ndarray:
        people = decode(output[..., :MAPS], output[..., MAPS:])
        centre = (np.array(output.shape[1::-1]) - 1) / 2
        people[..., :2] = (people[..., :2] - centre) * STRIDE / (self.height / 2)
        return padded(people)
