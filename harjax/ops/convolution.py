"""The 3x3 convolution, in forms that reach oneDNN's and cuDNN's fast kernels."""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from harjax.ops import forms
from harjax.ops.backend import full_precision, keeps_groups
from harjax.ops.kernel_gradient import LAYOUT, kernel_gradient

_CUDA_GROUP_WIDTHS = {"join_to_8": 8, "join_to_32": 32, "plain": 1}


def conv3x3(x: Array, kernel: Array) -> Array:
    """`[N, H, W, C]` with `[3, 3, C / groups, F]` gives `[N, H, W, F]`: stride 1, zero padding, no bias."""
    on_cpu = _in_wide_groups if kernel.shape[2] == x.shape[-1] or keeps_groups() else _in_float32
    return lax.platform_dependent(x, kernel, cpu=on_cpu, cuda=cuda_conv3x3, default=plain_conv3x3)


def plain_conv3x3(x: Array, kernel: Array) -> Array:
    groups = x.shape[-1] // kernel.shape[2]
    return lax.conv_general_dilated(
        x, kernel, (1, 1), ((1, 1), (1, 1)), None, None, LAYOUT, groups, precision=full_precision(x.dtype)
    )


def cuda_conv3x3(x: Array, kernel: Array) -> Array:
    """Tensor cores take channels eight at a time, and a group may have only two."""
    narrowest = _CUDA_GROUP_WIDTHS[forms.chosen("groups")]
    return plain_conv3x3(x, _with_groups_joined(kernel, x.shape[-1], lambda width: width >= narrowest))


def _in_float32(x: Array, kernel: Array) -> Array:
    return _in_wide_groups(x.astype(jnp.float32), kernel.astype(jnp.float32)).astype(x.dtype)


def _in_wide_groups(x: Array, kernel: Array) -> Array:
    # oneDNN has no vector kernel for under 8 channels, and in bfloat16 none for 12.
    return _cpu_conv3x3(x, _with_groups_joined(kernel, x.shape[-1], lambda width: width >= 8 and width != 12))


def _with_groups_joined(kernel: Array, channels: int, is_fast: Callable[[int], bool]) -> Array:
    """A block-diagonal kernel for the same convolution, with the narrowest groups that are fast."""
    _, _, width, outputs = kernel.shape
    groups = channels // width
    joined = next((n for n in range(1, groups) if groups % n == 0 and is_fast(n * width)), groups)
    if joined == 1:
        return kernel
    is_own = np.arange(joined * width)[:, None] // width == np.arange(outputs) * groups // outputs % joined
    return jnp.where(is_own, jnp.tile(kernel, (1, 1, joined, 1)), 0)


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
