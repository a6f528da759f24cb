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

from harjax.models.network import join_frozen
from harjax.ops.backend import jit_for_one_call
from harjax.parallel.mesh import AXIS

Batch = Mapping[str, Any]
Metrics = dict[str, Array]


class TrainState(NamedTuple):
    step: Array
    variables: dict[str, Any]  # as `module.apply` takes them, but parameters under "frozen" do not train
    optimizer: optax.OptState


Step = Callable[[TrainState, Batch], tuple[TrainState, Metrics]]


def init_state(
    module: nn.Module, optimizer: optax.GradientTransformation, window_shape: tuple[int, ...], seed: int = 0
) -> TrainState:
    """Fresh weights and optimiser state for windows of shape `[T, H, W, C]`."""
    return state_of(init_variables(module, window_shape, seed), optimizer)


def init_variables(module: nn.Module, window_shape: tuple[int, ...], seed: int = 0) -> dict[str, Any]:
    return jit_for_one_call(functools.partial(_initialise, module, window_shape))(jax.random.key(seed))


def variable_shapes(module: nn.Module, window_shape: tuple[int, ...]) -> dict[str, Any]:
    return jax.eval_shape(functools.partial(_initialise, module, window_shape), jax.random.key(0))


def _initialise(module: nn.Module, window_shape: tuple[int, ...], key: Array) -> dict[str, Any]:
    return dict(module.init(key, jnp.zeros((1, *window_shape), jnp.uint8)))


def state_of(variables: dict[str, Any], optimizer: optax.GradientTransformation) -> TrainState:
    return TrainState(jnp.zeros((), jnp.int32), variables, jit_for_one_call(optimizer.init)(variables["params"]))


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

    def objective(params: Any, variables: dict[str, Any], frames: Array, labels: Array, keys: Array) -> Any:
        logits, statistics = module.apply(
            join_frozen({**variables, "params": params}), frames, True, AXIS, keys, mutable=["batch_stats"]
        )
        targets = optax.smooth_labels(nn.one_hot(labels, logits.shape[-1]), label_smoothing)
        loss = optax.softmax_cross_entropy(logits, targets).mean()
        return loss, (statistics, (logits.argmax(-1) == labels).mean())

    def step(state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        frames, labels, params = batch["frames"], batch["labels"], state.variables["params"]
        chex.assert_shape(labels, frames.shape[:1])
        keys = _example_keys(seed, state.step, len(labels))
        if augment is not None:
            frames = jax.vmap(augment)(keys, frames)
        differentiate: Callable[..., Any] = functools.partial(
            jax.value_and_grad(objective, has_aux=True), params, state.variables
        )
        if one_by_one and "batch_stats" not in state.variables:
            differentiate = _mean_over_examples(differentiate)
        dropout_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, 1)
        (loss, (statistics, accuracy)), gradients = differentiate(frames, labels, dropout_keys)
        loss, accuracy, gradients = lax.pmean((loss, accuracy, gradients), AXIS)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
        variables = {**state.variables, **statistics, "params": optax.apply_updates(params, updates)}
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
        def of(example: Any) -> Any:
            return function(*(array[None] for array in example))

        shapes = jax.eval_shape(of, [array[0] for array in batch])
        start = jax.tree.map(jnp.zeros_like, shapes)
        total, _ = lax.scan(lambda total, example: (optax.tree.add(total, of(example)), None), start, batch)
        return optax.tree.scale(1 / len(batch[0]), total)

    return mean
