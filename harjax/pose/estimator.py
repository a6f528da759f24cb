"""Frames to skeletons."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike

from harjax.errors import HarjaxError, require_positive
from harjax.models.light_pose import MAPS, STRIDE, LightPose
from harjax.models.vgg_pose import VGGPose
from harjax.ops.backend import platform
from harjax.parallel.device_map import DeviceMap
from harjax.pose.decoding import decode
from harjax.video.resize import resize
from harjax.video.skeleton import padded
from harjax.weights import pose as weights

BORDER = 32  # grey pixels around a frame, without which people at its edge are missed
_WIDTH_STEP = 128  # so that frames of any shape cause few compilations


@dataclass(frozen=True)
class PoseSettings:
    kind: Literal["pose"] = "pose"
    network: Literal["light", "vgg"] = "light"
    height: int = 256  # that frames are brought to
    rate: float = 15.0  # frames a second
    use_keypoints: bool = True
    sha256: str = ""  # of the weights, if they are not the published ones

    def __post_init__(self) -> None:
        require_positive(self, "height", "rate")
        if self.height % 16 or self.height > 2160:
            raise ValueError(f"height must be a multiple of 16, up to 2160, not {self.height}")
        if not re.fullmatch("([0-9a-f]{64})?", self.sha256):
            raise ValueError("sha256 must be 64 digits from 0 to 9 and a to f")

    @property
    def weights_sha256(self) -> str:
        return self.sha256 or (weights.LIGHT_SHA256 if self.network == "light" else weights.VGG_SHA256)


class PoseEstimator:
    """The weights are read when the first frame comes. The light network always computes in float32."""

    def __init__(self, settings: PoseSettings, dtype: DTypeLike) -> None:
        self.settings = settings
        self.module: nn.Module = LightPose() if settings.network == "light" else VGGPose(dtype)

    def __call__(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return map(self.skeletons, self.outputs(frames))

    def outputs(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The confidence maps and fields of each frame's `canvas`."""
        for _, alike in itertools.groupby(map(self.canvas, frames), np.shape):
            yield from self._on_devices(alike)

    def canvas(self, frame: np.ndarray) -> np.ndarray:
        """The frame at the working height, in the middle of a grey field."""
        height = self.settings.height
        width = 2 * max(1, round(frame.shape[1] * height / frame.shape[0] / 2))
        side = BORDER + -(width + 2 * BORDER) % _WIDTH_STEP // 2
        return np.pad(resize(frame, height, width), ((BORDER, BORDER), (side, side), (0, 0)), constant_values=128)

    def skeletons(self, output: np.ndarray) -> np.ndarray:
        people = decode(output[..., :MAPS], output[..., MAPS:])
        centre = (np.array(output.shape[1::-1]) - 1) / 2
        people[..., :2] = (people[..., :2] - centre) * STRIDE / (self.settings.height / 2)
        return padded(people)

    def parameters(self) -> dict[str, Any]:
        read = weights.light_parameters if self.settings.network == "light" else weights.vgg_parameters
        params = read(self.settings.weights_sha256)
        try:
            jax.eval_shape(self.module.apply, {"params": params}, np.zeros((1, 16, 16, 3)))
        except Exception as error:  # Flax has a class of its own for each misfit
            cause = str(error).splitlines()[0][:200]
            raise HarjaxError(f"These are not weights of the {self.settings.network} pose network: {cause}") from error
        return params

    @functools.cached_property
    def _on_devices(self) -> DeviceMap:
        return DeviceMap(self.module.apply, {"params": self.parameters()}, [frames_per_device()])


def frames_per_device() -> int:
    return 1 if platform() == "cpu" else 8
