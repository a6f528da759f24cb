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
from harjax.training.stock_layers import apply_in_training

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
    """Gives the state at step 0: `module`'s fresh variables for windows `[T, H, W, C]`, and the optimiser's state."""
    return state_of(init_variables(module, window_shape, seed), optimizer)


def init_variables(module: nn.Module, window_shape: tuple[int, ...], seed: int = 0) -> dict[str, Any]:
    on_zeros = jit_for_one_call(lambda key: initialise(module, key, jnp.zeros((1, *window_shape), jnp.uint8)))
    return on_zeros(jax.random.key(seed))


def variable_shapes(module: nn.Module, window_shape: tuple[int, ...]) -> dict[str, Any]:
    return jax.eval_shape(lambda: initialise(module, jax.random.key(0), jnp.zeros((1, *window_shape), jnp.uint8)))


def initialise(module: nn.Module, key: Array, inputs: Array) -> dict[str, Any]:
    """It leaves out the collections that only record one call."""
    return dict(module.init(key, inputs, train=False, mutable=nn.DenyList(["intermediates", "perturbations"])))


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
    """Builds one training step, for `jax.pmap` or `jax.shard_map` over the axis "data".

    Args:
        module: Any Flax module for which `module(frames, train=True)` gives logits `[B, classes]`. Its stock
            `nn.BatchNorm` and `nn.Dropout` layers give the same result on any number of devices.
        optimizer: The optimiser that the state was made with.
        augment: `augment(key, window)` changes one window `[T, H, W, 3]`.
        label_smoothing: The share of each target that is spread over all classes.
        seed: Seeds the augmentation and the dropout.
        one_by_one: Takes the gradient a window at a time, which keeps a CPU's work in cache. The result is the same.
            It is ignored for a network with batch statistics, which need the whole batch.

    Returns:
        `step(state, batch) -> (state, metrics)`. The batch holds one device's `frames` `[B, T, H, W, 3]` and `labels`
        `[B]`. The metrics are `loss`, `accuracy` and `gradient_norm`, over all devices.
    """

    def objective(params: Any, state: TrainState, frames: Array, labels: Array, places: Array) -> Any:
        variables = join_frozen({**state.variables, "params": params})
        logits, statistics = apply_in_training(module, variables, frames, places, _step_key(seed, state))
        targets = optax.smooth_labels(nn.one_hot(labels, logits.shape[-1]), label_smoothing)
        loss = optax.softmax_cross_entropy(logits, targets).mean()
        return loss, (statistics, (logits.argmax(-1) == labels).mean())

    def step(state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        frames, labels, params = batch["frames"], batch["labels"], state.variables["params"]
        chex.assert_shape(labels, frames.shape[:1])
        # Keys follow an example's place in the global batch, so the number of devices changes nothing.
        places = lax.axis_index(AXIS) * len(labels) + jnp.arange(len(labels))
        if augment is not None:
            keys = jax.vmap(jax.random.fold_in, (None, 0))(_step_key(seed, state), places)
            frames = jax.vmap(augment)(keys, frames)

        differentiate: Callable[..., Any] = functools.partial(
            jax.value_and_grad(objective, has_aux=True), params, state
        )
        if one_by_one and "batch_stats" not in state.variables:
            differentiate = _mean_over_examples(differentiate)
        (loss, (statistics, accuracy)), gradients = differentiate(frames, labels, places)
        loss, accuracy, gradients = lax.pmean((loss, accuracy, gradients), AXIS)

        updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
        variables = {**state.variables, **statistics, "params": optax.apply_updates(params, updates)}
        metrics = {"loss": loss, "accuracy": accuracy, "gradient_norm": optax.tree.norm(gradients)}
        return TrainState(state.step + 1, variables, optimizer_state), metrics

    return step


def _step_key(seed: int, state: TrainState) -> Array:
    return jax.random.fold_in(jax.random.key(seed), state.step)


def _mean_over_examples(function: Callable[..., Any]) -> Callable[..., Any]:
    def mean(*batch: Array) -> Any:
        def of(example: Any) -> Any:
            return function(*(array[None] for array in example))

        shapes = jax.eval_shape(of, [array[0] for array in batch])
        start = jax.tree.map(jnp.zeros_like, shapes)
        total, _ = lax.scan(lambda total, example: (optax.tree.add(total, of(example)), None), start, batch)
        return optax.tree.scale(1 / len(batch[0]), total)

    return mean
