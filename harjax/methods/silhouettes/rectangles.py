"""Oriented rectangles, and their histograms (HOR). Angle number n lies n x 15 degrees anticlockwise from level."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from harjax.ops.backend import computed_once

ANGLES, CELLS = 12, 3
RECTANGLES = ((18, 6), (14, 4), (10, 3))  # length and width, in a crop of 64 pixels
THRESHOLD = 0.9
MIRRORED_ANGLES = -np.arange(ANGLES) % ANGLES

_CROP = 64
_FINENESS = 8  # samples across a pixel of a filter
_SPACING = 7  # pixels between representative rectangles


@functools.cache
def filter_bank(size: int) -> np.ndarray:
    """`[rectangles, ANGLES, side, side]`, for crops of `size`: Gaussians cut to each rectangle, each of sum 1.

    A Gaussian's sigma is half of the rectangle's side.
    """
    half_length, half_width = np.array(RECTANGLES).T.reshape(2, -1, 1, 1, 1) * size / _CROP / 2
    side = 1 + 2 * int(np.hypot(half_length, half_width).max() + 0.25)
    places = (np.arange(side * _FINENESS) + 0.5) / _FINENESS - side / 2
    x, y, angles = places, -places[:, None], np.arange(ANGLES)[:, None, None] * np.pi / ANGLES
    along = (x * np.cos(angles) + y * np.sin(angles)) / half_length
    across = (y * np.cos(angles) - x * np.sin(angles)) / half_width
    fine = np.exp(-(along**2 + across**2) / 2) * (np.maximum(abs(along), abs(across)) <= 1)
    bank = fine.reshape(-1, ANGLES, side, _FINENESS, side, _FINENESS).sum((3, 5))
    return bank / bank.sum((2, 3), keepdims=True)


def responses(silhouettes: Array) -> Array:
    """`[N, S, S]` gives `[N, rectangles, ANGLES, S, S]`: how well the silhouette fills a rectangle at each place."""
    count, size, _ = silhouettes.shape
    bank = filter_bank(size)
    reach = bank.shape[-1] // 2
    period = (-(-(size + reach) // 8) * 8,) * 2
    # By FFT, with two real filters as one complex one.
    spectra = np.fft.fft2(bank[:, ::2] + 1j * bank[:, 1::2], period).astype(np.complex64)
    filled = jnp.fft.ifft2(jnp.fft.fft2(silhouettes, period)[:, None, None] * spectra)
    filled = filled[..., reach : reach + size, reach : reach + size]
    filled = jnp.stack([filled.real, filled.imag], axis=3).reshape(count, -1, ANGLES, size, size)
    return jnp.round(filled * 1e4) / 1e4  # so that the order of a sum cannot settle a tie


def orientation(silhouettes: Array) -> Array:
    """`[N, S, S, 2]`: r cos 2a and r sin 2a of the best rectangle. At a tie the lowest angle wins."""
    by_angle = computed_once(functools.reduce(jnp.maximum, jnp.unstack(responses(silhouettes), axis=1)))
    best, angle = by_angle[:, 0], jnp.zeros(silhouettes.shape, jnp.int32)
    for number in range(1, ANGLES):
        best, angle = jnp.maximum(best, by_angle[:, number]), jnp.where(by_angle[:, number] > best, number, angle)
    doubled = 2 * np.pi * np.arange(ANGLES) / ANGLES
    best, angle = computed_once(jnp.where(best >= THRESHOLD, best, 0)), computed_once(angle)
    return best[..., None] * jnp.array([np.cos(doubled), np.sin(doubled)]).T[angle]


def histograms(silhouettes: Array, most: int = 0) -> Array:
    """`[N, CELLS x CELLS x ANGLES]`, of sum 1 or 0. The grid lies over each silhouette's tight box."""
    found = responses(silhouettes)
    if most:
        counts = jax.vmap(functools.partial(representatives, count=most))(found)
    else:
        counts = functools.reduce(jnp.add, jnp.unstack((found >= THRESHOLD).astype(jnp.float32), axis=1))
    inside = silhouettes > 0.5
    rows, columns = _cells(inside.any(2)), _cells(inside.any(1))
    binned = jnp.einsum("nry,nayx,ncx->nrca", rows, counts, columns, precision="highest").reshape(len(counts), -1)
    return binned / jnp.maximum(binned.sum(1, keepdims=True), 1)


def mirror_histograms(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(-1, CELLS, CELLS, ANGLES)[:, :, ::-1, MIRRORED_ANGLES].reshape(rows.shape)


def _cells(is_inside: Array) -> Array:
    """`[N, S]` gives `[N, CELLS, S]`, which is 1 where a pixel's centre lies in a cell."""
    size = is_inside.shape[1]
    first, end = is_inside.argmax(1)[:, None], size - is_inside[:, ::-1].argmax(1)[:, None]
    cell = (2 * (jnp.arange(size) - first) + 1) * CELLS // (2 * (end - first))
    return jax.nn.one_hot(cell.clip(0, CELLS - 1), CELLS, axis=1)


def representatives(found: Array, count: int) -> Array:
    """`[rectangles, ANGLES, S, S]` gives 1 for the best few that lie apart: those that the most sizes fit."""
    size = found.shape[-1]
    ranked = jnp.where(found.max(0) >= THRESHOLD, found.mean(0), 0)
    y, x = jnp.mgrid[:size, :size]

    def take(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        left, chosen = state
        row, column = jnp.unravel_index(left.argmax(), left.shape)
        is_near = jnp.hypot(y - row, x - column) < _SPACING * size / _CROP
        return jnp.where(is_near, 0, left), chosen.at[ranked[:, row, column].argmax(), row, column].add(left.max() > 0)

    return lax.fori_loop(0, count, take, (ranked.max(0), jnp.zeros_like(ranked)))[1]
