"""Resampling on the device."""

import jax.numpy as jnp
import numpy as np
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


def resize_grid_bicubic(grid: Array, rows: int, columns: int) -> Array:
    """`[H, W, C]` gives `[rows, columns, C]` as in PyTorch, whose cubic differs from that of `jax.image`."""
    if grid.shape[:2] == (rows, columns):
        return grid
    down, across = _cubic_weights(grid.shape[0], rows), _cubic_weights(grid.shape[1], columns)
    return jnp.einsum("rh,hwc,sw->rsc", down, grid, across, precision="highest")


def _cubic_weights(old: int, new: int) -> np.ndarray:
    """Keys' kernel with a = -0.75, and the edge repeated."""
    position = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(position).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - position)
    kernel = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", kernel, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)


def resize_from_corner(x: Array, height: int, width: int) -> Array:
    """Resizes `[N, H, W, C]` by TensorFlow 1's bilinear rule, which has no half-pixel offset."""
    for axis, new in ((1, height), (2, width)):
        places = np.arange(new) * x.shape[axis] / new
        low, high = (jnp.take(x, places.astype(int) + step, axis, mode="clip") for step in (0, 1))
        x = low + (high - low) * (places % 1).reshape(-1, *[1] * (3 - axis))
    return x
