"""The residual networks of He and others (2016), for pretrained weights: batch norm is folded into each convolution."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.models.layers import PIXEL_DEVIATION, PIXEL_MEAN, dense, normalise_pixels
from harjax.ops.backend import full_precision
from harjax.ops.layers import global_average_pool
from harjax.ops.pooling import max_pool3x3
from harjax.ops.recomputation import apply_blocks


@dataclass(frozen=True)
class ResNetArchitecture:
    """The defaults are ResNet-18's."""

    kind: Literal["resnet"] = "resnet"
    depths: tuple[int, ...] = (2, 2, 2, 2)  # blocks in each stage
    stem: int = 64
    bottleneck: bool = False
    labels: int = 1000  # 0 if the weights have no classifier
    pixel_mean: tuple[float, ...] = PIXEL_MEAN
    pixel_deviation: tuple[float, ...] = PIXEL_DEVIATION

    patch: ClassVar[int] = 1  # a frame may have any size

    @property
    def blocks(self) -> int:
        return sum(self.depths)

    @property
    def width(self) -> int:
        return self.stem * 2 ** (len(self.depths) - 1) * (4 if self.bottleneck else 1)

    def build(self, dtype: DTypeLike, logits: bool, train_blocks: int, remat: bool) -> nn.Module:
        return ResNet(self, dtype, logits, train_blocks, remat)


class ResNet(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give float32 pooled features `[N, width]`, or logits `[N, labels]`."""

    architecture: ResNetArchitecture = ResNetArchitecture()
    dtype: DTypeLike = jnp.float32
    logits: bool = False
    train_blocks: int = 0
    remat: bool = False  # of the blocks that train

    @nn.compact
    def __call__(self, frames: Array, *, train: bool = False) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))
        shape = self.architecture
        x = normalise_pixels(frames, shape.pixel_mean, shape.pixel_deviation).astype(self.dtype)
        x = nn.relu(_convolve(x, shape.stem, 7, 2, "stem"))
        x = max_pool3x3(x)
        blocks = [
            (shape.stem * 2**stage, 2 if stage and not place else 1, shape.bottleneck)
            for stage, depth in enumerate(shape.depths)
            for place in range(depth)
        ]
        features = global_average_pool(apply_blocks(x, Block, blocks, self.train_blocks, train and self.remat))
        return dense(shape.labels, "classifier")(features) if self.logits else features


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        if self.bottleneck:
            y = nn.relu(_convolve(x, self.width, 1, 1, "conv1"))
            y = nn.relu(_convolve(y, self.width, 3, self.stride, "conv2"))
            y = _convolve(y, 4 * self.width, 1, 1, "conv3")
        else:
            y = nn.relu(_convolve(x, self.width, 3, self.stride, "conv1"))
            y = _convolve(y, self.width, 3, 1, "conv2")
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = _convolve(x, y.shape[-1], 1, self.stride, "shortcut")
        return nn.relu(x + y)


def _convolve(x: Array, width: int, side: int, stride: int, name: str) -> Array:
    precision = full_precision(x.dtype)
    return nn.Conv(width, (side, side), stride, side // 2, dtype=x.dtype, precision=precision, name=name)(x)
