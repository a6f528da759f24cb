"""A 3x3x3 convolution and the 3x3x3 max-pool after it, as one step. On a CPU it stays in cache."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from harjax.ops import forms
from harjax.ops.backend import full_precision
from harjax.ops.kernel_gradient import LAYOUT
from harjax.ops.pooling import plain_max_pool3x3x3, winners_max_pool3x3x3


def convolve_and_pool(x: Array, kernel: Array) -> Array:
    """`[N, T, H, W, C]` with `[3, 3, 3, C, F]`: no padding, no bias, and the pool at stride 2."""
    on_cpu = _in_column_pairs if x.dtype == jnp.bfloat16 else _with_whole_vectors
    return lax.platform_dependent(x, kernel, cpu=on_cpu, cuda=cuda_convolve_and_pool, default=plain_convolve_and_pool)


def plain_convolve_and_pool(x: Array, kernel: Array) -> Array:
    return plain_max_pool3x3x3(_convolve(x, kernel))


def cuda_convolve_and_pool(x: Array, kernel: Array) -> Array:
    pool, filters = winners_max_pool3x3x3 if forms.chosen("pool") == "winners" else plain_max_pool3x3x3, kernel.shape[4]
    if forms.chosen("volume_channels") == "padded_to_8":  # more bytes, but whole tiles for the tensor cores
        kernel = jnp.pad(kernel, [(0, 0)] * 3 + [(0, -size % 8) for size in kernel.shape[3:]])
        x = jnp.pad(x, [(0, 0)] * 4 + [(0, -x.shape[4] % 8)])
    return pool(_convolve(x, kernel))[..., :filters]


def _convolve(x: Array, kernel: Array) -> Array:
    layout, precision = ("NTHWC", "THWIO", "NTHWC"), full_precision(x.dtype)
    return lax.conv_general_dilated(x, kernel, (1, 1, 1), "VALID", dimension_numbers=layout, precision=precision)


def _read_by_pool(x: Array) -> list[int]:
    return [length - 1 + length % 2 for length in x.shape[1:4]]


def _with_whole_vectors(x: Array, kernel: Array) -> Array:
    """Pads the filters, as oneDNN is faster on 24 than on 20."""
    (frames, height, width), filters = _read_by_pool(x), kernel.shape[-1]
    wide = jnp.pad(kernel, [(0, 0)] * 4 + [(0, -filters % 8)])
    return lax.map(lambda volume: _one(volume[:frames, :height, :width], wide, 1)[..., :filters], x)


def _in_column_pairs(x: Array, kernel: Array) -> Array:
    """Packs each two columns into the channels. That takes a third more products, and fills bfloat16's vectors."""
    frames, height, _ = _read_by_pool(x)
    even, channels = jnp.pad(x[:, :frames, :height], [(0, 0)] * 3 + [(0, x.shape[3] % 2), (0, 0)]), 2 * x.shape[4]
    shifted = [jnp.pad(kernel, ((0, 0), (0, 0), (shift, 1 - shift), (0, 0), (0, 0))) for shift in (0, 1)]
    paired = jnp.concatenate(shifted, -1).reshape(3, 3, 2, channels, -1)
    return lax.map(lambda volume: _one(volume.reshape(frames, height, -1, channels), paired, 2), even)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _one(x: Array, kernel: Array, packed: int) -> Array:
    """One volume, whose channels hold `packed` columns."""
    return _forward(x, kernel, packed)[0]


def _forward(x: Array, kernel: Array, packed: int) -> tuple[Array, tuple[Array, Array, list[Array]]]:
    """Pools an axis at a time, and saves which of each three won. At a tie that is the first."""
    y, winners = _convolve(x[None], kernel)[0], []
    y = y.reshape(*y.shape[:2], -1, y.shape[3] // packed)
    for axis in range(3):
        a, b, c = _thirds(y, axis)
        winners.append(jnp.where((a >= b) & (a >= c), 0, jnp.where(b >= c, 1, 2)).astype(jnp.int8))
        y = _restored(lax.optimization_barrier(jnp.maximum(jnp.maximum(a, b), c).astype(y.dtype)), y, axis)
    return y, (x, kernel, winners)


def _backward(packed: int, saved: tuple[Array, Array, list[Array]], grad: Array) -> tuple[Array, Array]:
    x, kernel, winners = saved
    lengths = (len(x) - 2, x.shape[1] - 2, packed * x.shape[2] - 2)
    for axis in (2, 1, 0):
        grad = _restored(_unpool(_around(grad, axis), winners[axis], lengths[axis]), grad, axis)
    grad = grad.reshape(*grad.shape[:2], -1, kernel.shape[-1])
    if packed > 1:
        return _input_gradient(grad, kernel), _kernel_gradient(x, grad)
    by_frames = _kernel_gradient(jnp.moveaxis(x, 0, 2), jnp.moveaxis(grad, 0, 2))  # in float32, faster than by columns
    return _input_gradient(grad, kernel), jnp.moveaxis(by_frames, 2, 0)


_one.defvjp(_forward, _backward)


def _around(x: Array, axis: int) -> Array:
    """`[before, axis, after]`. XLA vectorises only the last axis, which this makes long."""
    return lax.optimization_barrier(x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1))


def _restored(flat: Array, like: Array, axis: int) -> Array:
    return flat.reshape(*like.shape[:axis], -1, *like.shape[axis + 1 :])


def _thirds(x: Array, axis: int) -> list[Array]:
    """In float32: a chain of bfloat16 operations is rounded at each link, and ten times slower."""
    flat, pools = _around(x, axis), (x.shape[axis] - 1) // 2
    return [flat[:, start : start + 2 * pools - 1 : 2].astype(jnp.float32) for start in range(3)]


def _unpool(grad: Array, winner: Array, length: int) -> Array:
    """Each place lies in one pool or two."""
    pools, places = grad.shape[1], np.arange(length)

    def from_pools(pool: np.ndarray) -> Array:
        offset = np.where((pool >= 0) & (pool < pools), places - 2 * pool, 3).astype(np.int8)[:, None]
        won, gradient = (jnp.take(each, pool.clip(0, pools - 1), 1, mode="clip") for each in (winner, grad))
        return (won == offset) * gradient.astype(jnp.float32)

    return lax.optimization_barrier((from_pools(places // 2) + from_pools(places // 2 - 1)).astype(grad.dtype))


def _input_gradient(grad: Array, kernel: Array) -> Array:
    """Each frame of the gradient gives three of the input's, so no product is spent on padding in time."""
    taps = kernel.shape[2]
    turned = kernel[:, ::-1, ::-1].transpose(1, 2, 4, 0, 3).reshape(3, taps, grad.shape[-1], -1)
    padded = lax.optimization_barrier(jnp.pad(grad, ((0, 0), (2, 2), (taps - 1, taps - 1), (0, 0))))
    parts = jnp.split(lax.conv_general_dilated(padded, turned, (1, 1), "VALID", None, None, LAYOUT), 3, -1)
    a, b, c = (jnp.pad(part, [(lag, 2 - lag)] + [(0, 0)] * 3).astype(jnp.float32) for lag, part in enumerate(parts))
    return (a + b + c).astype(grad.dtype)


def _kernel_gradient(x: Array, grad: Array) -> Array:
    """Slides the gradient over the input, with columns in the role of channels.

    The input's own channels, at each shift, are woven into its rows: oneDNN is slow for a result only 3 wide.
    """
    lines, columns = lax.optimization_barrier(x.swapaxes(2, 3)), grad.shape[2]
    woven = jnp.concatenate([lines[..., shift : shift + columns] for shift in range(x.shape[2] - columns + 1)], axis=2)
    woven, spacing = woven.reshape(1, len(x), -1, columns), (1, woven.shape[2])
    total = lax.conv_general_dilated(woven, grad, (1, 1), "VALID", None, spacing, LAYOUT)
    return total.reshape(3, 3, -1, x.shape[3], grad.shape[3])
