"""The 3x3 convolution, with gradients that reach the CPU's fast kernels."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The kernel gradient moves frames to the innermost axis. That transpose stays in cache for this many
# bytes of frames a pixel, and is several times slower for a whole batch.
_CHUNK_BYTES = 32
_NARROWEST_GROUP = 8  # channels; oneDNN has no vector kernel for fewer


def conv3x3(x: Array, kernel: Array) -> Array:
    """`[N, H, W, C]` with `[3, 3, C / groups, F]` gives `[N, H, W, F]`: stride 1, zero padding, no bias."""
    return lax.platform_dependent(x, kernel, cpu=_in_wide_groups, default=plain_conv3x3)


def plain_conv3x3(x: Array, kernel: Array) -> Array:
    layout, groups = ("NHWC", "HWIO", "NHWC"), x.shape[-1] // kernel.shape[2]
    return lax.conv_general_dilated(x, kernel, (1, 1), ((1, 1), (1, 1)), None, None, layout, groups)


def _in_wide_groups(x: Array, kernel: Array) -> Array:
    """Joins narrow groups under a block-diagonal kernel."""
    _, _, width, outputs = kernel.shape
    groups = x.shape[-1] // width
    joined = next((n for n in range(1, groups) if groups % n == 0 and n * width >= _NARROWEST_GROUP), groups)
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
    """Both gradients as forward convolutions, the only kind that XLA hands to oneDNN."""
    x, kernel = saved
    width, groups = kernel.shape[2], x.shape[-1] // kernel.shape[2]
    transposed = kernel[::-1, ::-1].reshape(3, 3, width, groups, -1).swapaxes(2, 4).reshape(3, 3, -1, groups * width)
    return plain_conv3x3(grad, transposed), _kernel_gradient(x, grad, groups)


def _kernel_gradient(x: Array, grad: Array, groups: int) -> Array:
    """Slides the output's gradient over the input, with frames in the role of each group's channels."""
    frames = math.gcd(len(x), _CHUNK_BYTES // x.dtype.itemsize)

    def of_chunk(chunk: tuple[Array, ...]) -> Array:
        inputs = chunk[0].reshape(frames, *x.shape[1:3], groups, -1).transpose(4, 1, 2, 3, 0)
        return plain_conv3x3(inputs.reshape(*inputs.shape[:3], -1), chunk[1].transpose(1, 2, 0, 3))

    chunks = tuple(array.reshape(-1, frames, *array.shape[1:]) for array in (x, grad))
    total = lax.map(of_chunk, chunks).sum(0, dtype=jnp.float32)
    return total.transpose(1, 2, 0, 3).astype(x.dtype)


_cpu_conv3x3.defvjp(_forward, _backward)
