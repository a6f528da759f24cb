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
from harjax.ops.layers import Conv3x3, ConvReLU

Attention = Literal["none", "channel", "spatial", "dual"]


@dataclass(frozen=True)
class DualAttentionSettings:
    widths: tuple[int, ...] = (16, 32, 32, 64)
    attention: Attention = "dual"
    batch_norm: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "widths")


class DualAttentionCNN(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give float32 features `[N, widths[-1]]`."""

    settings: DualAttentionSettings = DualAttentionSettings()
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, frames: Array, *, train: bool = False) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))
        x = normalise_pixels(frames).astype(self.dtype)
        batch_norm = self.settings.batch_norm
        for stage, width in enumerate(self.settings.widths, start=1):
            x = ConvReLU(width, batch_norm, name=f"conv{2 * stage - 1}")(x, train=train)
            x = ConvReLU(width, batch_norm, pool=True, name=f"conv{2 * stage}")(x, train=train)
            if self.settings.attention != "none":
                x = DualAttention(self.settings.attention, name=f"attention{stage}")(x)
        return x.mean((1, 2), dtype=jnp.float32)


class DualAttention(nn.Module):
    """Weighs `[N, H, W, C]` by channel and then by place. It sows `channel_gate` and `spatial_gate`."""

    kind: Attention

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        gate = jnp.ones(())
        if self.kind in ("channel", "dual"):
            gate = ChannelGate(name="channel")(maps)  # (1)
            self.sow("intermediates", "channel_gate", gate)
        if self.kind in ("spatial", "dual"):
            weighed = (gate * maps).astype(maps.dtype)
            pooled = jnp.stack([weighed.max(-1), weighed.mean(-1, dtype=jnp.float32)], axis=-1)  # (8), (9)
            spatial_gate = nn.sigmoid(Conv3x3(1, name="spatial")(pooled))  # (10)
            self.sow("intermediates", "spatial_gate", spatial_gate)
            gate = gate * spatial_gate  # (2)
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
