"""The dual-attention CNN of Ullah and Munir (2022). Equation numbers are the paper's."""

from dataclasses import dataclass
from typing import Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.errors import require_positive
from harjax.models.layers import dense, normalise_pixels
from harjax.ops import biased_relu, computed_once, conv3x3, max_pool2x2

Attention = Literal["none", "channel", "spatial", "dual"]


@dataclass(frozen=True)
class DualAttentionSettings:
    kind: Literal["da_cnn"] = "da_cnn"
    widths: tuple[int, ...] = (16, 32, 32, 64)
    attention: Attention = "dual"
    batch_norm: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "widths")

    @property
    def smallest_frame(self) -> int:
        return 2 ** len(self.widths)

    def build(self, dtype: DTypeLike) -> nn.Module:
        return DualAttentionCNN(self, dtype)


class DualAttentionCNN(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give float32 features `[N, widths[-1]]`."""

    settings: DualAttentionSettings = DualAttentionSettings()
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, frames: Array, train: bool = False, axis_name: str | None = None) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))
        x = normalise_pixels(frames).astype(self.dtype)
        batch_norm = self.settings.batch_norm
        for stage, width in enumerate(self.settings.widths, start=1):
            x = ConvUnit(width, batch_norm, pool=False, name=f"conv{2 * stage - 1}")(x, train, axis_name)
            x = ConvUnit(width, batch_norm, pool=True, name=f"conv{2 * stage}")(x, train, axis_name)
            if self.settings.attention != "none":
                x = DualAttention(self.settings.attention, name=f"attention{stage}")(computed_once(x))
        return x.mean((1, 2), dtype=jnp.float32)


class ConvUnit(nn.Module):
    """3x3 convolution, batch norm if asked for, bias, ReLU, and a 2x2 max-pool if asked for."""

    width: int
    batch_norm: bool
    pool: bool

    @nn.compact
    def __call__(self, x: Array, train: bool, axis_name: str | None) -> Array:
        kernel = self.param("kernel", nn.initializers.he_normal(), (3, 3, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        x = conv3x3(x, kernel.astype(x.dtype))
        if self.batch_norm:
            norm = nn.BatchNorm(
                not train, momentum=0.9, dtype=x.dtype, use_bias=False, axis_name=axis_name, name="norm"
            )
            x = norm(x)
        if self.pool:
            # The bias and the ReLU commute with a maximum, and after it they have a quarter of the work.
            x = max_pool2x2(x)
        return biased_relu(x, bias)


class DualAttention(nn.Module):
    kind: Attention

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        gate = jnp.ones(())
        if self.kind in ("channel", "dual"):
            gate = ChannelGate(name="channel")(maps)  # (1)
        if self.kind in ("spatial", "dual"):
            gate = gate * SpatialGate(name="spatial")((gate * maps).astype(maps.dtype))  # (2)
        return (gate * maps + maps).astype(maps.dtype)  # (3)


class ChannelGate(nn.Module):
    """`[N, H, W, C]` gives a weight for each channel, `[N, 1, 1, C]`."""

    hidden: int = 128

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        pooled = jnp.stack([maps.max((1, 2)), maps.mean((1, 2), dtype=jnp.float32)])
        hidden = nn.relu(dense(self.hidden, "fc1")(pooled))
        of_max, of_mean = dense(maps.shape[-1], "fc2")(hidden)  # (4), (5)
        return nn.sigmoid(of_max + of_mean)[:, None, None]  # (6)


class SpatialGate(nn.Module):
    """`[N, H, W, C]` gives a weight for each place, `[N, H, W, 1]`."""

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, 3, 2, 1))
        bias = self.param("bias", nn.initializers.zeros, (1,))
        pooled = jnp.stack([maps.max(-1), maps.mean(-1, dtype=jnp.float32)], axis=-1)  # (8), (9)
        return nn.sigmoid(conv3x3(pooled, kernel) + bias)  # (10)
