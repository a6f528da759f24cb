"""Crop, resize and flip in one pass."""

import jax.numpy as jnp
from jax import Array


def crop_and_resize(clip: Array, box: Array, size: int) -> Array:
    """Samples a box of `[T, H, W, C]` bilinearly, giving float32 `[T, size, size, C]`.

    `box` is (top, left, bottom, right) in fractions of the frame; right < left mirrors the clip.
    Two gathers, one an axis, do the work of `map_coordinates` on the full grid.
    """
    top, left, bottom, right = box
    return _resample(_resample(clip, top, bottom, size, axis=1), left, right, size, axis=2)


def _resample(clip: Array, start: Array, end: Array, size: int, axis: int) -> Array:
    length = clip.shape[axis]
    centres = start + (end - start) * (jnp.arange(size) + 0.5) / size
    position = jnp.clip(centres * length - 0.5, 0, length - 1)
    before = position.astype(jnp.int32)
    weight = (position - before).reshape(-1, *[1] * (clip.ndim - axis - 1))
    low, high = (jnp.take(clip, index, axis, mode="clip") for index in (before, before + 1))
    return low * (1 - weight) + high * weight
