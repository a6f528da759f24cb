"""Normalisation by each image's own statistics."""

import jax.numpy as jnp
from jax import Array, lax

from harjax.ops.backend import computed_once


def normalise_each_image(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    """`[N, H, W, C]`: each channel of each image is brought to deviation `scale` and mean `bias`."""
    return lax.platform_dependent(x, scale, bias, epsilon, cpu=_cpu_normalise, default=plain_normalise_each_image)


def plain_normalise_each_image(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    centred = x - x.mean((1, 2), keepdims=True)
    return centred * lax.rsqrt(jnp.square(centred).mean((1, 2), keepdims=True) + epsilon) * scale + bias


def _cpu_normalise(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    """Works on whole rows, as XLA vectorises only the last axis, and that may hold as few as 8 channels."""
    count, height, width, channels = x.shape
    rows = lax.optimization_barrier(x.reshape(count, height, -1))

    def mean(values: Array) -> Array:
        return lax.optimization_barrier(values.sum(1)).reshape(count, width, channels).sum(1) / (height * width)

    def along_rows(values: Array) -> Array:
        return lax.optimization_barrier(jnp.tile(values, width))[:, None]

    centre = mean(rows)
    gain = lax.rsqrt(mean(jnp.square(rows - along_rows(centre))) + epsilon) * scale
    return (rows * along_rows(gain) + along_rows(bias - centre * gain)).reshape(x.shape)


def widen_and_normalise(x: Array, kernel: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    """`normalise_each_image(x @ kernel, ...)`, with the wide product's statistics found from the narrow input's."""
    pixels = x.reshape(len(x), -1, x.shape[-1])
    centred = computed_once(pixels - computed_once(pixels.mean(1, keepdims=True)))
    covariance = jnp.einsum("npc,npd->ncd", centred, centred, precision="highest") / pixels.shape[1]
    variance = jnp.einsum("cf,ncd,df->nf", kernel, covariance, kernel, precision="highest")
    kernels = kernel * (lax.rsqrt(jnp.maximum(variance, 0) + epsilon) * scale)[:, None]
    if len(x) > 1:
        return jnp.matmul(centred, kernels, precision="highest").reshape(*x.shape[:3], -1) + bias
    # As a convolution, into which oneDNN takes the bias and any ReLU6 that follows.
    layout = ("NHWC", "HWIO", "NHWC")
    image = centred.reshape(x.shape)
    return (
        lax.conv_general_dilated(image, kernels[None], (1, 1), "VALID", None, None, layout, precision="highest") + bias
    )
