"""A light part-affinity-field network: MobileNetV2 under six stages of separable convolutions (tf-pose-estimation)."""

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from harjax.ops.layers import ConvInstanceNorm, SeparableConvNorm
from harjax.ops.resampling import resize_from_corner

MAPS, FIELDS, STRIDE = 19, 38, 8

_WIDTHS = (8, 16, 16, 16, 16, 16, 32, 32, 32, 32, 48, 48, 48)
_HALVING = (1, 3, 6)  # blocks
_FINE_BLOCK = 5


class LightPose(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give `[N, H / 8, W / 8, 57]`: 19 confidence maps, then 38 fields."""

    @nn.compact
    def __call__(self, frames: Array, *, train: bool = False) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))
        x = nn.relu6(ConvInstanceNorm(16, side=3, stride=2, name="stem")(frames[..., ::-1].astype(jnp.float32)))
        blocks = []
        for number, width in enumerate(_WIDTHS):
            x = InvertedResidual(width, 6 if number else 1, 2 if number in _HALVING else 1, name=f"block{number}")(x)
            blocks.append(x)
        fine = blocks[_FINE_BLOCK]
        features = x = jnp.concatenate([fine, resize_from_corner(x, *fine.shape[1:3])], axis=-1)
        for stage in range(1, 7):
            hidden = 256 if stage == 1 else 64
            fields = Branch(hidden, FIELDS, name=f"stage{stage}_fields")(x)
            maps = Branch(hidden, MAPS, name=f"stage{stage}_maps")(x)
            x = jnp.concatenate([fields, maps, features], axis=-1)
        return jnp.concatenate([maps, fields], axis=-1)


class InvertedResidual(nn.Module):
    width: int
    expansion: int
    stride: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = x if self.expansion == 1 else nn.relu6(ConvInstanceNorm(self.expansion * x.shape[-1], name="expand")(x))
        y = nn.relu6(ConvInstanceNorm(y.shape[-1], 3, self.stride, depthwise=True, name="depthwise")(y))
        y = ConvInstanceNorm(self.width, name="project")(y)
        return x + y if x.shape == y.shape else y


class Branch(nn.Module):
    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for number, width in enumerate((64, 64, 64, self.hidden), start=1):
            x = nn.relu(SeparableConvNorm(width, 3 if number < 4 else 1, name=f"unit{number}")(x))
        return SeparableConvNorm(self.outputs, 1, name="unit5")(x)
