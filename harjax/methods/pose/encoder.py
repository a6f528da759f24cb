"""A pose network, as a frozen encoder that gives skeletons."""

import dataclasses
import functools
import re
from typing import Any, Literal

import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike

from harjax.data.index import Stream
from harjax.errors import require_positive
from harjax.methods.pose import weights
from harjax.methods.pose.estimator import PoseEstimator
from harjax.methods.pose.explanation import pose_views
from harjax.models.light_pose import LightPose
from harjax.models.vgg_pose import VGGPose
from harjax.ops.backend import platform
from harjax.parallel.device_map import DeviceMap
from harjax.pipeline.kinds import register_encoder
from harjax.pipeline.stages import Encoder, Spec, forward
from harjax.pipeline.tracing import require_fit
from harjax.progress import note
from harjax.video.skeleton import JOINTS, MOST_PEOPLE

_forward = functools.cache(forward)  # so that the folds of a cross-validation share its compilations


@register_encoder("pose")
class PoseEncoder(Encoder):
    """The light network always computes in float32."""

    version = 1
    pretrained, trains, on_device = True, False, False
    warm_start_may_change = ("use_keypoints",)
    explain = staticmethod(pose_views)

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
    def streams(self) -> tuple[Stream, ...]:
        return ("keypoints", "frames") if self.use_keypoints else ("frames",)

    @property
    def weights_sha256(self) -> str:
        return self.sha256 or (weights.LIGHT_SHA256 if self.network == "light" else weights.VGG_SHA256)

    def output_spec(self, given: Spec) -> Spec:
        skeletons = given.features(MOST_PEOPLE, JOINTS, 3, rate=min(given.rate, self.rate))
        return dataclasses.replace(skeletons, stream="keypoints")

    def framing(self, size: int) -> None:
        return None

    def cache_key(self, dtype: np.dtype) -> object:
        return self.network, self.weights_sha256, self.height, dtype.name if self.network == "vgg" else None

    @functools.cache  # noqa: B019  so that it is said once
    def check_resolution(self, short_side: int) -> None:
        if (height := self.height) > short_side:
            note(
                f"encoder.height is {height}, but the records are capped at a short side of {short_side}, so small "
                f"people gain little. To keep their detail: harjax prepare ... --short-side {height} --update"
            )

    def build(self, dtype: DTypeLike) -> nn.Module:
        return LightPose() if self.network == "light" else VGGPose(dtype)

    def load(self, dtype: DTypeLike) -> dict[str, Any]:
        read = weights.light_parameters if self.network == "light" else weights.vgg_parameters
        variables = {"params": read(self.weights_sha256)}
        require_fit(self.build(dtype), variables, 16, f"These are not weights of the {self.network} pose network")
        return variables

    def runner(self, dtype: DTypeLike, variables: dict[str, Any], live: bool = False) -> PoseEstimator:
        network = DeviceMap(_forward(self.build(dtype)), variables, [1 if platform() == "cpu" else 8])
        return PoseEstimator(network, self.height)
