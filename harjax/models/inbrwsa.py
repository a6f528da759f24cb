"""InBRwSA, of Jadoon and others (2025): parallel inverted residuals, then self-attention."""

from dataclasses import dataclass
from typing import Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.errors import require_positive
from harjax.models.layers import dense, normalise_pixels
from harjax.ops.attention import plain_attention
from harjax.ops.layers import ParallelResiduals, StridedConvReLU, as_tokens


@dataclass(frozen=True)
class InBRwSASettings:
    widths: tuple[int, ...] = (16, 32, 64, 128, 256, 512)
    paths: int = 6
    expansion: int = 1
    groups: int = 8
    attention: Literal["before_pooling", "after_pooling"] = "before_pooling"
    heads: int = 4
    key_width: int = 256  # of all heads together

    def __post_init__(self) -> None:
        require_positive(self, "widths", "paths", "expansion", "groups", "heads", "key_width")
        if any(width * self.expansion % self.groups for width in self.widths):
            raise ValueError(f"groups must divide each of the widths times the expansion, and {self.groups} does not")
        if self.key_width % self.heads:
            raise ValueError(f"heads must divide key_width, and {self.heads} does not divide {self.key_width}")


class InBRwSA(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give the attention layer's float32 features `[N, widths[-1]]`."""

    settings: InBRwSASettings = InBRwSASettings()
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, frames: Array, *, train: bool = False) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))
        settings, x = self.settings, normalise_pixels(frames).astype(self.dtype)
        for stage, width in enumerate(settings.widths, start=1):
            x = StridedConvReLU(width, name=f"halving{stage}")(x, train=train)
            block = ParallelResiduals(settings.paths, settings.expansion, settings.groups, name=f"block{stage}")
            x = block(x, train=train)
        places = as_tokens(x)
        if settings.attention == "after_pooling":  # one token attends only to itself, so this is an affine layer
            places = places.mean(1, keepdims=True)
        return SelfAttention(settings.heads, settings.key_width, name="attention")(places).mean(1)


class SelfAttention(nn.Module):
    """`[N, places, C]` gives the same shape."""

    heads: int = 4
    key_width: int = 256

    @nn.compact
    def __call__(self, x: Array) -> Array:
        query, key, value = (
            dense(self.key_width, name)(x).reshape(*x.shape[:2], self.heads, -1) for name in ("query", "key", "value")
        )
        return dense(x.shape[-1], "output")(plain_attention(query, key, value).reshape(*x.shape[:2], -1))
