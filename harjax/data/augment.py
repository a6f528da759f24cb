"""Random crops and flips, on the device."""

import math
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from harjax.ops.resampling import crop_and_resize


@dataclass(frozen=True)
class Augmentation:
    """Each side of the crop is `min_crop` to 1 times the frame's. A window's frames share one crop."""

    min_crop: float = 1.0
    flip: bool | Literal["auto"] = False  # a run decides "auto" before it trains; until then it counts as true
    shift: bool = False  # whether a training window may start at any frame

    def __post_init__(self) -> None:
        if not 0.1 <= self.min_crop <= 1:
            raise ValueError(f"min_crop must be from 0.1 to 1, not {self.min_crop}")

    def source_size(self, size: int) -> int:
        """The side to load frames at, so that the average crop holds `size` pixels."""
        return math.ceil(size / ((1 + self.min_crop) / 2))

    def __call__(self, key: Array, window: Array, size: int) -> Array:
        """`[T, H, W, 3]` gives `[T, size, size, 3]`, still from 0 to 255."""
        if self.min_crop == 1 and not self.flip and window.shape[1:3] == (size, size):
            return window
        side_draw, corner_draw, (flip_draw, _) = jax.random.uniform(key, (3, 2))
        sides = self.min_crop + (1 - self.min_crop) * side_draw
        top, left = corner = (1 - sides) * corner_draw
        bottom, right = corner + sides
        mirrored = bool(self.flip) & (flip_draw < 0.5)
        box = jnp.where(mirrored, jnp.stack([top, right, bottom, left]), jnp.stack([top, left, bottom, right]))
        return crop_and_resize(window, box, size)
