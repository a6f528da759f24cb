"""The 3x3 convolution, with gradients that reach the CPU's fast kernels."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from harjax.ops.backend import full_precision, keeps_groups
from harjax.ops.kernel_gradient import LAYOUT, kernel_gradient


def conv3x3(x: Array, kernel: Array) -> Array:
    """`[N, H, W, C]` with `[3, 3, C / groups, F]` gives `[N, H, W, F]`: stride 1, zero padding, no bias."""
    on_cpu = _in_wide_groups if kernel.shape[2] == x.shape[-1] or keeps_groups() else _in_float32
    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=plain_conv3x3)


def plain_conv3x3(x: Array, kernel: Array) -> Array:
    groups = x.shape[-1] // kernel.shape[2]
    return lax.conv_general_dilated(
        x, kernel, (1, 1), ((1, 1), (1, 1)), None, None, LAYOUT, groups, precision=full_precision(x.dtype)
    )


def _in_float32(x: Array, kernel: Array) -> Array:
    return _in_wide_groups(x.astype(jnp.float32), kernel.astype(jnp.float32)).astype(x.dtype)


def _in_wide_groups(x: Array, kernel: Array) -> Array:
    """Joins narrow groups under a block-diagonal kernel."""
    _, _, width, outputs = kernel.shape
    groups = x.shape[-1] // width
    # oneDNN has no vector kernel for under 8 channels, and in bfloat16 none for 12.
    joined = next((n for n in range(1, groups) if groups % n == 0 and n * width >= 8 and n * width != 12), groups)
    if joined > 1:
        is_own = np.arange(joined * width)[:, None] // width == np.arange(outputs) * groups // outputs % joined
        kernel = jnp.where(is_own, jnp.tile(kernel, (1, 1, joined, 1)), 0)
    return _cpu_conv3x3(x, kernel)


@jax.custom_vjp
def _cpu_conv3x3(x: Array, kernel: Array) -> Array:
    _, height, width, channels = x.shape
    if channels * kernel.shape[-1] > 2:
        return plain_conv3x3(x, kernel)
    # oneDNN vectorises over channels, so with hardly any it loses to shifted multiply-adds along the rows.
    planes = [jnp.pad(x[..., channel], ((0, 0), (1, 1), (1, 1))) for channel in range(channels)]
    terms = [
        planes[channel][:, row : row + height, column : column + width, None] * kernel[row, column, channel]
        for channel, row, column in itertools.product(range(channels), range(3), range(3))
    ]
    return functools.reduce(jnp.add, terms)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return _cpu_conv3x3(x, kernel), (x, kernel)


def _backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    x, kernel = saved
    width, groups = kernel.shape[2], x.shape[-1] // kernel.shape[2]
    transposed = kernel[::-1, ::-1].reshape(3, 3, width, groups, -1).swapaxes(2, 4).reshape(3, 3, -1, groups * width)
    return plain_conv3x3(grad, transposed), kernel_gradient(x, grad, groups)


_cpu_conv3x3.defvjp(_forward, _backward)
