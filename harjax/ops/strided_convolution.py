"""The 3x3 convolution at stride 2, with gradients that are matrix products on a CPU."""

import jax
import jax.numpy as jnp
from jax import Array, lax


def halving_conv3x3(x: Array, kernel: Array) -> Array:
    """`[N, H, W, C]` with `[3, 3, C, F]` gives `[N, ceil(H / 2), ceil(W / 2), F]`: one zero of padding, no bias."""
    return lax.platform_dependent(x, kernel, cpu=_cpu_halving_conv3x3, default=plain_halving_conv3x3)


def plain_halving_conv3x3(x: Array, kernel: Array) -> Array:
    return lax.conv_general_dilated(x, kernel, (2, 2), ((1, 1), (1, 1)), dimension_numbers=("NHWC", "HWIO", "NHWC"))


@jax.custom_vjp
def _cpu_halving_conv3x3(x: Array, kernel: Array) -> Array:
    return plain_halving_conv3x3(x, kernel)


def _as_product(x: Array, kernel: Array) -> Array:
    frames, height, width, channels = x.shape
    rows, columns = (height + 1) // 2, (width + 1) // 2
    padded = jnp.pad(x, ((0, 0), (1, 2 * rows + 1 - height), (1, 2 * columns + 1 - width), (0, 0)))
    cells = padded.reshape(frames, rows + 1, 2, columns + 1, 2, channels)
    taps = [
        cells[:, row // 2 : row // 2 + rows, row % 2, column // 2 : column // 2 + columns, column % 2]
        for row in range(3)
        for column in range(3)
    ]
    return jnp.concatenate(taps, axis=-1) @ kernel.reshape(9 * channels, -1)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return plain_halving_conv3x3(x, kernel), (x, kernel)


def _backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, ...]:
    # Without the barrier, XLA adds the taps up again inside each consumer.
    return lax.optimization_barrier(jax.vjp(_as_product, *saved)[1](grad))


_cpu_halving_conv3x3.defvjp(_forward, _backward)
