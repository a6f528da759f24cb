"""Makes Flax's own `nn.BatchNorm` and `nn.Dropout` give the same result on any number of devices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import linen as nn
from jax import Array, lax

from harjax.models.layers import Standardise
from harjax.parallel.mesh import AXIS

_SHARED_RNG = "all_devices"  # names a stream of keys that is the same on every device


def apply_in_training(module: nn.Module, variables: Any, inputs: Array, places: Array, key: Array) -> tuple[Any, Any]:
    """Calls `module` on one device's share of a batch, and gives its outputs and its new batch statistics.

    Statistics are taken over all devices, and an example's dropout mask follows its place in the global batch, which
    `places` `[B]` gives. `key` is the same on every device.
    """
    global_layers: set[tuple[str, ...]] = set()

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module if context.method_name == "__call__" else None
        if isinstance(layer, nn.BatchNorm | Standardise):
            axes = tuple(dict.fromkeys([*jax.tree.leaves(layer.axis_name), AXIS]))
            object.__setattr__(layer, "axis_name", axes)  # on the copy that Flax has bound for this call
            global_layers.add(("batch_stats", *layer.path))
        # A layer under `nn.scan` or `nn.vmap` lacks the shared stream, and draws from this device's own.
        elif type(layer) is nn.Dropout and layer.has_rng(_SHARED_RNG):
            call = functools.partial(_dropout_by_example, call, layer, places)
        return call(*args, **kwargs)

    def made_global(path: tuple[Any, ...], values: Array) -> Array:
        """A hand-written layer keeps statistics of its own device's examples, and the devices must stay alike."""
        is_global = tuple(getattr(each, "key", None) for each in path[:-1]) in global_layers
        return values if is_global else lax.pmean(values, AXIS).astype(values.dtype)

    own_keys = jax.random.split(jax.random.fold_in(key, ~places[0]))  # apart from those of the augmentation
    rngs = {"params": own_keys[0], "dropout": own_keys[1], _SHARED_RNG: key}  # "params" stands in for any other stream
    with nn.intercept_methods(intercept):
        outputs, statistics = module.apply(variables, inputs, train=True, rngs=rngs, mutable=["batch_stats"])
    return outputs, jax.tree.map_with_path(made_global, statistics)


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
    keys = jax.vmap(jax.random.fold_in, (None, 0))(layer.make_rng(_SHARED_RNG), places)
    by_example = inputs.reshape(len(places), -1, *inputs.shape[1:])
    return jax.vmap(lambda each, key: call(each, deterministic, key))(by_example, keys).reshape(inputs.shape)
