"""Makes Flax's own `nn.BatchNorm` and `nn.Dropout` give the same result on any number of devices."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
from flax import linen as nn
from jax import Array

from harjax.models.layers import Standardise
from harjax.parallel.mesh import AXIS

SHARED_RNG = "all_devices"  # names a stream of keys that is the same on every device


def over_global_batch(places: Array) -> AbstractContextManager[None]:
    """Inside it, statistics are taken over all devices, and an example's dropout mask follows its place.

    `places` `[B]` says where this device's examples stand in the global batch.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if isinstance(layer, nn.BatchNorm | Standardise) and layer.axis_name is None:
            object.__setattr__(layer, "axis_name", AXIS)  # on the copy that Flax has bound for this call
        # A layer under `nn.scan` or `nn.vmap` lacks the shared stream, and draws from this device's own.
        elif type(layer) is nn.Dropout and context.method_name == "__call__" and layer.has_rng(SHARED_RNG):
            call = functools.partial(_dropout_by_example, call, layer, places)
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def _dropout_by_example(
    call: Callable[..., Array],
    layer: nn.Dropout,
    places: Array,
    inputs: Array,
    deterministic: bool | None = None,
    rng: Array | None = None,
) -> Array:
    has_examples_first = inputs.ndim and not len(inputs) % len(places)
    if rng is not None or not has_examples_first or {0, -inputs.ndim} & set(layer.broadcast_dims):
        return call(inputs, deterministic, rng)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(layer.make_rng(SHARED_RNG), places)
    by_example = inputs.reshape(len(places), -1, *inputs.shape[1:])
    return jax.vmap(lambda each, key: call(each, deterministic, key))(by_example, keys).reshape(inputs.shape)
