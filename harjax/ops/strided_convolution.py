"""The 3x3 convolution at stride 2, with gradients that reach the CPU's fast kernels."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from harjax.ops.backend import full_precision
from harjax.ops.kernel_gradient import LAYOUT, kernel_gradient


def halving_conv3x3(x: Array, kernel: Array) -> Array:
    """`[N, H, W, C]` with `[3, 3, C, F]` gives `[N, ceil(H / 2), ceil(W / 2), F]`: one zero of padding, no bias."""
    return lax.platform_dependent(x, kernel, cpu=_cpu_halving_conv3x3, default=plain_halving_conv3x3)


def plain_halving_conv3x3(x: Array, kernel: Array) -> Array:
    return lax.conv_general_dilated(
        x, kernel, (2, 2), ((1, 1), (1, 1)), dimension_numbers=LAYOUT, precision=full_precision(x.dtype)
    )


@jax.custom_vjp
def _cpu_halving_conv3x3(x: Array, kernel: Array) -> Array:
    return plain_halving_conv3x3(x, kernel)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return plain_halving_conv3x3(x, kernel), (x, kernel)


def _backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """Each 2x2 cell of the input feeds 2x2 outputs, so a 2x2 convolution gives the cell's gradients as channels."""
    x, kernel = saved
    (frames, rows, columns, _), channels = grad.shape, x.shape[-1]
    taps = jnp.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0))).reshape(2, 2, 2, 2, channels, -1)[::-1, :, ::-1]
    taps = taps.transpose(0, 2, 5, 1, 3, 4).reshape(2, 2, -1, 4 * channels)
    cells = lax.conv_general_dilated(grad, taps, (1, 1), ((0, 1), (0, 1)), dimension_numbers=LAYOUT)
    whole = cells.reshape(frames, rows, columns, 2, -1).swapaxes(2, 3).reshape(frames, 2 * rows, 2 * columns, -1)
    return lax.optimization_barrier(whole[:, : x.shape[1], : x.shape[2]]), kernel_gradient(x, grad, stride=2)


_cpu_halving_conv3x3.defvjp(_forward, _backward)
