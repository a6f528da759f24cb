"""The 3D CNN of Modelling 6(2):33 (2025), Table 2."""

from dataclasses import dataclass

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.errors import require_positive, require_share
from harjax.models.layers import dense
from harjax.ops.layers import Conv3DPool

LEVELS = 127  # the value in a picture that stands for 1


@dataclass(frozen=True)
class CNN3DSettings:
    filters: tuple[int, ...] = (20, 20)
    widths: tuple[int, ...] = (512, 128)
    dropout: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "filters", "widths")
        require_share(self, "dropout")


class CNN3D(nn.Module):
    """Pictures `[B, T, H, W, C]` give logits `[B, classes]` and the embedding that they were read from."""

    classes: int
    settings: CNN3DSettings = CNN3DSettings()
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, pictures: Array, *, train: bool = False) -> tuple[Array, Array]:
        chex.assert_rank(pictures, 5)
        x, stack = (pictures / LEVELS).astype(self.dtype), len(self.settings.filters)
        for depth, filters in enumerate(self.settings.filters):
            x = Conv3DPool(filters, stack - depth, name=f"conv{depth + 1}")(x)
        x = x.reshape(len(x), -1)
        for depth, units in enumerate(self.settings.widths, start=1):
            x = nn.relu(dense(units, f"dense{depth}", self.dtype)(x))
        embedding = nn.Dropout(self.settings.dropout)(x.astype(jnp.float32), deterministic=not train)
        return dense(self.classes, "classifier")(embedding), embedding
