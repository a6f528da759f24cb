"""Layers that networks share. Each gives the same result on any number of devices."""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jax import Array, lax
from jax.typing import DTypeLike

from harjax.ops.backend import full_precision

_MEMORY = 100  # batches; past this many, older ones fade, as a fine-tuned encoder's features drift

# ImageNet's statistics, which suit natural footage.
PIXEL_MEAN = (123.675, 116.28, 103.53)
PIXEL_DEVIATION = (58.395, 57.12, 57.375)


def normalise_pixels(
    frames: Array, mean: tuple[float, ...] = PIXEL_MEAN, deviation: tuple[float, ...] = PIXEL_DEVIATION
) -> Array:
    return (frames - jnp.array(mean)) / jnp.array(deviation)


def dense(width: int, name: str, dtype: DTypeLike = jnp.float32, **options: Any) -> nn.Dense:
    """A dense layer in which float32 is float32 on an accelerator too."""
    return nn.Dense(width, dtype=dtype, precision=full_precision(dtype), name=name, **options)


class Standardise(nn.Module):
    """Brings each feature to mean 0 and deviation 1, by the statistics of all training batches so far.

    Unlike batch norm it works for a batch of any size, and is the same function in training and after it.
    """

    axis_name: str | None = None  # of the devices that share a batch, as in `nn.BatchNorm`

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        batches = self.variable("batch_stats", "batches", jnp.zeros, ())
        mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[-1:])
        variance = self.variable("batch_stats", "variance", jnp.ones, x.shape[-1:])

        def average(values: Array) -> Array:
            local = lax.stop_gradient(values).reshape(-1, x.shape[-1]).mean(0)
            return local if self.axis_name is None else lax.pmean(local, self.axis_name)

        if train:
            batches.value = jnp.minimum(batches.value + 1, _MEMORY)
            share, shift = 1 / batches.value, average(x) - mean.value
            within = average(jnp.square(x - (mean.value + shift)))
            variance.value = (1 - share) * (variance.value + share * jnp.square(shift)) + share * within
            mean.value += share * shift
        return (x - mean.value) * lax.rsqrt(variance.value + 1e-5)
