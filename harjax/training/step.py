"""One training step, as a pure function of one device's share of the batch."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from jax import Array, lax

from harjax.ops.backend import jit_for_one_call
from harjax.training.mesh import AXIS

Batch = Mapping[str, Any]
Metrics = dict[str, Array]


class TrainState(NamedTuple):
    step: Array
    variables: dict[str, Any]  # as `module.apply` takes them
    optimizer: optax.OptState


Step = Callable[[TrainState, Batch], tuple[TrainState, Metrics]]


def init_state(
    module: nn.Module, optimizer: optax.GradientTransformation, window_shape: tuple[int, ...], seed: int = 0
) -> TrainState:
    """Fresh weights and optimiser state for windows of shape `[T, H, W, C]`."""
    return jit_for_one_call(functools.partial(_fresh_state, module, optimizer, window_shape))(jax.random.key(seed))


def state_shapes(
    module: nn.Module, optimizer: optax.GradientTransformation, window_shape: tuple[int, ...]
) -> TrainState:
    return jax.eval_shape(functools.partial(_fresh_state, module, optimizer, window_shape), jax.random.key(0))


def _fresh_state(
    module: nn.Module, optimizer: optax.GradientTransformation, window_shape: tuple[int, ...], key: Array
) -> TrainState:
    variables = dict(module.init(key, jnp.zeros((1, *window_shape), jnp.uint8)))
    return TrainState(jnp.zeros((), jnp.int32), variables, optimizer.init(variables["params"]))


def make_step(
    module: nn.Module,
    optimizer: optax.GradientTransformation,
    *,
    augment: Callable[[Array, Array], Array] | None = None,
    label_smoothing: float = 0.0,
    seed: int = 0,
    one_by_one: bool = False,
) -> Step:
    """Gives `step(state, batch) -> (state, metrics)`, for `jax.pmap` or `jax.shard_map` over the axis "data".

    The batch holds `frames` (`[B, T, H, W, 3]`) and `labels` (`[B]`). `augment(key, window)` changes one
    window. The metrics are `loss`, `accuracy` and `gradient_norm`, over all devices.

    `one_by_one` takes the gradient a window at a time, which keeps a CPU's work in cache. It gives the same
    result, and does not apply to a network with batch norm, whose statistics need the whole batch.
    """

    def objective(params: Any, variables: dict[str, Any], frames: Array, labels: Array) -> tuple[Array, Any]:
        logits, statistics = module.apply(
            {**variables, "params": params}, frames, train=True, axis_name=AXIS, mutable=["batch_stats"]
        )
        targets = optax.smooth_labels(nn.one_hot(labels, logits.shape[-1]), label_smoothing)
        loss = optax.softmax_cross_entropy(logits, targets).mean()
        return loss, (statistics, (logits.argmax(-1) == labels).mean())

    def step(state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        frames, labels, params = batch["frames"], batch["labels"], state.variables["params"]
        chex.assert_rank([frames, labels], [5, 1])
        if augment is not None:
            frames = jax.vmap(augment)(_example_keys(seed, state.step, len(labels)), frames)
        differentiate: Callable[..., Any] = functools.partial(
            jax.value_and_grad(objective, has_aux=True), params, state.variables
        )
        if one_by_one and "batch_stats" not in state.variables:
            differentiate = _mean_over_examples(differentiate)
        (loss, (statistics, accuracy)), gradients = differentiate(frames, labels)
        loss, accuracy, gradients = lax.pmean((loss, accuracy, gradients), AXIS)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
        variables = {**statistics, "params": optax.apply_updates(params, updates)}
        metrics = {"loss": loss, "accuracy": accuracy, "gradient_norm": optax.tree.norm(gradients)}
        return TrainState(state.step + 1, variables, optimizer_state), metrics

    return step


def _example_keys(seed: int, step: Array, count: int) -> Array:
    """Keys follow an example's place in the global batch, so the number of devices changes nothing."""
    step_key = jax.random.fold_in(jax.random.key(seed), step)
    places = lax.axis_index(AXIS) * count + jnp.arange(count)
    return jax.vmap(jax.random.fold_in, (None, 0))(step_key, places)


def _mean_over_examples(function: Callable[..., Any]) -> Callable[..., Any]:
    def mean(*batch: Array) -> Any:
        results = lax.map(lambda example: function(*(array[None] for array in example)), batch)
        return jax.tree.map(lambda result: result.mean(0), results)

    return mean
