"""The two kinds of `[features]` that are made from silhouettes."""

import dataclasses
import functools
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from harjax.data.index import Stream
from harjax.errors import require_frames, require_positive
from harjax.methods.silhouettes import rectangles
from harjax.methods.silhouettes.crop import Course, crops
from harjax.methods.silhouettes.explanation import silhouette_views
from harjax.models.cnn3d import LEVELS
from harjax.ops.backend import platform
from harjax.parallel.device_map import DeviceMap
from harjax.pipeline.cache import Description
from harjax.pipeline.kinds import register_features
from harjax.pipeline.stages import Features, Spec
from harjax.video.clips import Clip
from harjax.video.subtraction import find_silhouettes


@dataclass(frozen=True)
class SilhouetteFeatures(Features):
    """Finds the silhouette, follows it with a square crop of `window.size`, and makes a row of each crop."""

    warm_start_may_change = ("use_masks",)
    explain = staticmethod(silhouette_views)

    use_masks: bool = True

    @property
    def streams(self) -> tuple[Stream, ...]:
        return ("masks", "frames") if self.use_masks else ("frames",)

    def framing(self, size: int) -> None:
        return None

    def output_spec(self, given: Spec) -> Spec:
        if given.stream != "frames":
            raise ValueError("is made from the frames themselves, so set encoder.kind=none")
        if given.shape[0] < 16 or given.shape[0] % 2:
            raise ValueError("needs a window.size that is even and at least 16, as the side of the silhouette's crop")
        return dataclasses.replace(given, has_speed=True)

    def describe(self, clip: Clip, given: Spec) -> Description:
        require_frames(len(clip))
        masks = find_silhouettes(clip, given.rate, are_given=given.stream == "masks")
        course = Course.of(masks, given.rate)
        rows = np.stack(list(_on_devices(self)(crops(masks, course, given.shape[0]))))
        return Description(self.over_time(rows), speed=course.speed)

    def of_crops(self, crops: Array) -> Array:
        raise NotImplementedError

    def over_time(self, rows: np.ndarray) -> np.ndarray:
        return rows


@register_features("motion_history")
class MotionHistory(SilhouetteFeatures):
    """A picture a frame: the motion history, and with `orientation` the direction of the limb at each place."""

    version = 1

    orientation: bool = True

    def output_spec(self, given: Spec) -> Spec:
        return super().output_spec(given).features(*given.shape[:2], 3 if self.orientation else 1, dtype="int8")

    def of_crops(self, crops: Array) -> Array:
        channels = [crops[..., 1:], *([rectangles.orientation(crops[..., 0])] if self.orientation else [])]
        return jnp.round(LEVELS * jnp.concatenate(channels, axis=-1)).astype(jnp.int8)

    def mirror(self, row: np.ndarray) -> np.ndarray:
        mirrored = row[:, ::-1].copy()
        mirrored[..., 2:] *= -1  # the sine
        return mirrored


@register_features("rectangles")
class Rectangles(SilhouetteFeatures):
    """A histogram of oriented rectangles a frame."""

    version = 1

    frames: int = 5  # that a histogram takes in, up to its own: 1 is HOR, and more is HORW
    representatives: int = 0  # the most rectangles that count in a frame; 0 is all

    def __post_init__(self) -> None:
        require_positive(self, "frames")
        if self.representatives < 0:
            raise ValueError(f"representatives must be at least 0, not {self.representatives}")

    def output_spec(self, given: Spec) -> Spec:
        return super().output_spec(given).features(rectangles.CELLS**2 * rectangles.ANGLES)

    def of_crops(self, crops: Array) -> Array:
        return rectangles.histograms(crops[..., 0], self.representatives)

    def over_time(self, rows: np.ndarray) -> np.ndarray:
        """Equation 3, as a mean, so that a clip's first frames weigh as much as the rest."""
        taken = np.minimum(np.arange(1, len(rows) + 1), self.frames)[:, None]
        totals = np.cumsum(np.pad(rows, ((self.frames, 0), (0, 0))), axis=0, dtype=np.float64)
        return np.asarray((totals[self.frames :] - totals[: -self.frames]) / taken, np.float32)

    def mirror(self, row: np.ndarray) -> np.ndarray:
        return rectangles.mirror_histograms(row)


@functools.cache
def _on_devices(features: SilhouetteFeatures) -> DeviceMap:
    return DeviceMap(lambda _, batch: features.of_crops(batch), {}, [4 if platform() == "cpu" else 64])
