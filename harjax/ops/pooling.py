"""Max-pools, without reduce-window's select-and-scatter gradient, which is slow on a CPU and on a GPU."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array, lax

from harjax.ops import forms


def max_pool2x2(x: Array) -> Array:
    """`[N, H, W, C]` gives `[N, H // 2, W // 2, C]`. At a tie, the first maximum takes the gradient."""
    even = x[:, : x.shape[1] // 2 * 2, : x.shape[2] // 2 * 2]
    on_cuda = winners_max_pool2x2 if forms.chosen("pool") == "winners" else plain_max_pool2x2
    return lax.platform_dependent(even, cpu=winners_max_pool2x2, cuda=on_cuda, default=plain_max_pool2x2)


def plain_max_pool2x2(x: Array) -> Array:
    return nn.max_pool(x, (2, 2), strides=(2, 2))


def max_pool3x3(x: Array) -> Array:
    """At stride 2, with one place of padding."""
    return lax.platform_dependent(x, cpu=_cpu_max_pool3x3, default=plain_max_pool3x3)


def plain_max_pool3x3(x: Array) -> Array:
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def _cpu_max_pool3x3(x: Array) -> Array:
    padded = lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf))
    taps = (
        lax.slice(
            padded, (0, row, column, 0), (len(x), row + x.shape[1], column + x.shape[2], x.shape[3]), (1, 2, 2, 1)
        )
        for row, column in itertools.product(range(3), repeat=2)
    )
    return functools.reduce(jnp.maximum, (tap.astype(jnp.float32) for tap in taps)).astype(x.dtype)


def _corners(x: Array) -> list[Array]:
    """In float32: a chain of bfloat16 operations is rounded at each link, which is slow."""
    frames, height, width, channels = x.shape
    cells = x.astype(jnp.float32).reshape(frames, height // 2, 2, width // 2, 2, channels)
    return [cells[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]


@jax.custom_vjp
def winners_max_pool2x2(x: Array) -> Array:
    a, b, c, d = _corners(x)
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d)).astype(x.dtype)


def _forward(x: Array) -> tuple[Array, Array]:
    """Saves one byte a cell, the corner that won, in place of the input."""
    a, b, c, _ = _corners(x)
    largest = winners_max_pool2x2(x)
    winner = jnp.where(a == largest, 0, jnp.where(b == largest, 1, jnp.where(c == largest, 2, 3)))
    return largest, winner.astype(jnp.int8)


def _backward(winner: Array, grad: Array) -> tuple[Array]:
    frames, height, width, channels = grad.shape
    corner = jnp.arange(4, dtype=jnp.int8).reshape(2, 1, 2, 1)
    cells = jnp.where(winner[:, :, None, :, None] == corner, grad[:, :, None, :, None], 0)
    return (cells.reshape(frames, 2 * height, 2 * width, channels),)


winners_max_pool2x2.defvjp(_forward, _backward)


def plain_max_pool3x3x3(x: Array) -> Array:
    """`[N, T, H, W, C]`, at stride 2 and with no padding."""
    return nn.max_pool(x, (3, 3, 3), strides=(2, 2, 2))


def winners_max_pool3x3x3(x: Array) -> Array:
    """Saves one byte a cell, which of its 27 places won, and gives the gradient in one pass with no scatter."""
    return _pool_volume(x, x.shape[1:4])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _pool_volume(x: Array, lengths: tuple[int, ...]) -> Array:
    return plain_max_pool3x3x3(x)


def _volume_forward(x: Array, lengths: tuple[int, ...]) -> tuple[Array, Array]:
    places = [
        x[:, *(slice(first, first + length - 2, 2) for first, length in zip(corner, lengths, strict=True))]
        for corner in np.ndindex(3, 3, 3)
    ]
    largest = functools.reduce(jnp.maximum, places)
    winner = jnp.zeros(largest.shape, jnp.int8)
    for number in reversed(range(len(places))):  # so that the first maximum wins a tie
        winner = jnp.where(places[number] == largest, np.int8(number), winner)
    return lax.optimization_barrier((largest, winner))  # or XLA would read `x` again for the winners


def _volume_backward(lengths: tuple[int, ...], winner: Array, grad: Array) -> tuple[Array]:
    """Along each axis, a pair of places is the first two of one pool, and its first is the last of the pool before."""
    numbers, terms = np.pad(np.arange(27, dtype=np.int8).reshape(3, 3, 3), (0, 1), constant_values=-1), []
    for lags in np.ndindex(2, 2, 2):
        padding = [(0, 0), *((lag, 1 - lag) for lag in lags), (0, 0)]
        won, gradient = (jnp.expand_dims(jnp.pad(each, padding), (2, 4, 6)) for each in (winner, grad))
        own = numbers[*(slice(2 * lag, 2 * lag + 2) for lag in lags)].reshape(2, 1, 2, 1, 2, 1)
        terms.append(jnp.where(won == own, gradient, 0).astype(jnp.float32))
    total = functools.reduce(jnp.add, terms).astype(grad.dtype)
    total = total.reshape(len(grad), *(2 * pools + 2 for pools in grad.shape[1:4]), grad.shape[4])
    return (total[:, *map(slice, lengths)],)


_pool_volume.defvjp(_volume_forward, _volume_backward)
