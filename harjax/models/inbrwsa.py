"""InBRwSA, of Jadoon and others (2025): parallel inverted residuals, then self-attention."""

import math
from dataclasses import dataclass
from typing import Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.errors import require_positive
from harjax.models.layers import dense, normalise_pixels
from harjax.ops import computed_once
from harjax.ops.attention import plain_attention
from harjax.ops.bottleneck import inverted_bottleneck
from harjax.ops.strided_convolution import halving_conv3x3


@dataclass(frozen=True)
class InBRwSASettings:
    kind: Literal["inbrwsa"] = "inbrwsa"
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

    @property
    def batch_norm(self) -> bool:
        return True

    @property
    def smallest_frame(self) -> int:
        """Attention over places needs more than one place."""
        return 2 ** len(self.widths) + 1 if self.attention == "before_pooling" else 1

    def build(self, dtype: DTypeLike) -> nn.Module:
        return InBRwSA(self, dtype)


class InBRwSA(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give the attention layer's float32 features `[N, widths[-1]]`."""

    settings: InBRwSASettings = InBRwSASettings()
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, frames: Array, train: bool = False, axis_name: str | None = None) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))
        settings, x = self.settings, normalise_pixels(frames).astype(self.dtype)
        for stage, width in enumerate(settings.widths, start=1):
            x = Halving(width, name=f"halving{stage}")(x, train, axis_name)
            x = ParallelBlock(settings.paths, settings.expansion, settings.groups, name=f"block{stage}")(x, train)
        places = computed_once(x).reshape(len(x), -1, x.shape[-1]).astype(jnp.float32)
        if settings.attention == "after_pooling":  # one token attends only to itself, so this is an affine layer
            places = places.mean(1, keepdims=True)
        return SelfAttention(settings.heads, settings.key_width, name="attention")(places).mean(1)


class Halving(nn.Module):
    """3x3 convolution at stride 2, batch norm, ReLU."""

    width: int

    @nn.compact
    def __call__(self, x: Array, train: bool, axis_name: str | None) -> Array:
        kernel = self.param("kernel", nn.initializers.he_normal(), (3, 3, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        norm = nn.BatchNorm(not train, momentum=0.9, axis_name=axis_name, name="norm")
        return nn.relu(norm(halving_conv3x3(x, kernel.astype(x.dtype)) + bias)).astype(x.dtype)


class ParallelBlock(nn.Module):
    """Its input, plus `paths` paths of 1x1, ReLU, grouped 3x3, ReLU, 1x1.

    The paths lie side by side along the hidden channels, which makes them one wide path with more groups.
    """

    paths: int = 6
    expansion: int = 1
    groups: int = 8

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        width, he, zeros = x.shape[-1], nn.initializers.he_normal(), nn.initializers.zeros
        hidden, group = self.paths * self.expansion * width, self.expansion * width // self.groups
        expand = self.param("expand_kernel", he, (width, hidden)), self.param("expand_bias", zeros, (hidden,))
        mix = self.param("mix_kernel", he, (3, 3, group, hidden)), self.param("mix_bias", zeros, (hidden,))
        project = self.param("project_kernel", nn.initializers.normal(0.5 / math.sqrt(hidden)), (hidden, width))
        project_biases = self.param("project_bias", zeros, (self.paths, width))

        kernels = [kernel.astype(x.dtype) for kernel in (expand[0], mix[0], project)]
        paths = inverted_bottleneck(x, kernels, (expand[1], mix[1]), train)
        return (x + (paths + project_biases.sum(0))).astype(x.dtype)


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
