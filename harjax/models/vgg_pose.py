"""The part-affinity-field network of Cao, Simon, Wei and Sheikh (2017). Its layers have their published names."""

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.models.light_pose import FIELDS, MAPS
from harjax.ops.backend import full_precision

_FRONT = (
    {"conv1_1": 64, "conv1_2": 64},
    {"conv2_1": 128, "conv2_2": 128},
    {"conv3_1": 256, "conv3_2": 256, "conv3_3": 256, "conv3_4": 256},
    {"conv4_1": 512, "conv4_2": 512, "conv4_3_CPM": 256, "conv4_4_CPM": 128},
)
_FIRST_STAGE = ((128, 3), (128, 3), (128, 3), (512, 1))  # the width and the side of each hidden layer
_LATER_STAGE = ((128, 7), (128, 7), (128, 7), (128, 7), (128, 7), (128, 1))


class VGGPose(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give `[N, H / 8, W / 8, 57]`: 19 confidence maps, then 38 fields."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, frames: Array, *, train: bool = False) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))

        def convolve(x: Array, width: int, side: int, name: str) -> Array:
            return nn.Conv(width, (side, side), dtype=self.dtype, precision=full_precision(self.dtype), name=name)(x)

        x = frames[..., ::-1].astype(jnp.float32) / 256 - 0.5
        for level, layers in enumerate(_FRONT):
            x = nn.max_pool(x, (2, 2), (2, 2)) if level else x
            for name, width in layers.items():
                x = nn.relu(convolve(x, width, 3, name))
        features = x
        for stage in range(1, 7):
            hidden, pattern = (
                (_FIRST_STAGE, "conv5_{}_CPM_L{}") if stage == 1 else (_LATER_STAGE, f"Mconv{{}}_stage{stage}_L{{}}")
            )
            outputs = []
            for branch, channels in ((1, FIELDS), (2, MAPS)):
                y = x
                for number, (width, side) in enumerate(hidden, start=1):
                    y = nn.relu(convolve(y, width, side, pattern.format(number, branch)))
                outputs.append(convolve(y, channels, 1, pattern.format(len(hidden) + 1, branch)))
            x = jnp.concatenate([*outputs, features], axis=-1)
        return jnp.concatenate(outputs[::-1], axis=-1).astype(jnp.float32)
