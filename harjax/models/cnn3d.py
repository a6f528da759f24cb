"""The 3D CNN of Modelling 6(2):33 (2025), Table 2."""

from dataclasses import dataclass
from typing import Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.errors import require_positive, require_share
from harjax.models.layers import Dropout, dense
from harjax.ops import biased_relu
from harjax.ops.volumes import convolve_and_pool

LEVELS = 127  # the value in a picture that stands for 1


@dataclass(frozen=True)
class CNN3DSettings:
    kind: Literal["cnn3d"] = "cnn3d"
    filters: tuple[int, ...] = (20, 20)
    widths: tuple[int, ...] = (512, 128)
    dropout: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "filters", "widths")
        require_share(self, "dropout")

    @property
    def smallest_batch(self) -> int:
        return 1

    def read_of(self, length: int) -> int:
        """How many of `length` frames, rows or columns reach the last pool's output: 13 of 16, and 61 of 64."""
        stride = 2 ** len(self.filters)
        return length - (length - self.shortest) % stride

    @property
    def shortest(self) -> int:
        """The fewest frames, rows and columns that it takes."""
        return 2 ** (len(self.filters) + 2) - 3

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        return CNN3D(classes, self, dtype)


class CNN3D(nn.Module):
    """Pictures `[B, T, H, W, C]` give logits `[B, classes]` and the embedding that they were read from."""

    classes: int
    settings: CNN3DSettings = CNN3DSettings()
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, pictures: Array, train: bool = False, axis_name: str | None = None, dropout_keys: Array | None = None
    ) -> tuple[Array, Array]:
        chex.assert_rank(pictures, 5)
        frames, height = map(self.settings.read_of, pictures.shape[1:3])  # to cut the rows short would cost more
        x = (pictures[:, :frames, :height] / LEVELS).astype(self.dtype)
        for depth, filters in enumerate(self.settings.filters, start=1):
            x = ConvPool(filters, name=f"conv{depth}")(x)
        x = x.reshape(len(x), -1)
        for depth, units in enumerate(self.settings.widths, start=1):
            x = nn.relu(dense(units, f"dense{depth}", self.dtype)(x))
        embedding = Dropout(self.settings.dropout)(x.astype(jnp.float32), train, dropout_keys)
        return dense(self.classes, "classifier")(embedding), embedding


class ConvPool(nn.Module):
    """An unpadded 3x3x3 convolution, ReLU, and a 3x3x3 max-pool at stride 2."""

    filters: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.he_normal(), (3, 3, 3, x.shape[-1], self.filters))
        bias = self.param("bias", nn.initializers.zeros, (self.filters,))
        # The bias and the ReLU commute with a maximum, and after it they have a ninth of the work.
        return biased_relu(convolve_and_pool(x, kernel.astype(x.dtype)), bias)
