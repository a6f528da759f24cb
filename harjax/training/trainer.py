"""A network, its optimiser and its compiled steps, on all devices. `train` runs it and `bench` times it."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from harjax.models.network import ActionNetwork
from harjax.ops.backend import platform
from harjax.parallel.mesh import DataMesh
from harjax.training.settings import ADJUSTABLE, TrainSettings
from harjax.training.step import Batch, Metrics, TrainState, make_step, state_of

Schedule = dict[str, Any]  # the `ADJUSTABLE` settings, each with a value for every step

_MOST_STEPS = 256  # in one dispatch


class Trainer:
    """The schedule is an argument of its programs, so they serve runs of any length and at any rate.

    `window_shape` is that of a training window, `[T, ...]`. `stock_conv_groups` are the group counts of any
    convolutions that do not come from `harjax.ops`. Only a network that is known to treat each example apart may take
    them `one_by_one`.
    """

    def __init__(
        self,
        module: ActionNetwork,
        settings: TrainSettings,
        window_shape: tuple[int, ...],
        augment: Callable[[Array, Array], Array] | None = None,
        encoder_share: float = 1.0,
        stock_conv_groups: Collection[int] = (),
        one_by_one: bool = True,
    ) -> None:
        self.settings, self.window_shape = settings, window_shape
        self.mesh = DataMesh(settings.batch_size, all_hosts=True)
        self.frames_per_step = settings.batch_size * window_shape[0]
        # On a CPU a step on pictures is long, and inside a loop a stock convolution's gradient is 200 times slower.
        is_cpu = platform() == "cpu"
        self.most_steps = 1 if is_cpu and (len(window_shape) > 2 or stock_conv_groups) else _MOST_STEPS
        self._programs: dict[object, jax.stages.Compiled] = {}
        self._optimizer = functools.partial(settings.build_optimizer, encoder_share=encoder_share)
        self._any_optimizer = self._optimizer(0.0, 0.0)  # an optimiser's first state does not depend on these values
        self._make_step = functools.partial(
            make_step,
            module,
            augment=augment,
            label_smoothing=settings.label_smoothing,
            seed=settings.seed,
            one_by_one=one_by_one and is_cpu and module.encoder is not None,
        )
        self.step = self.mesh.compile_step(self._step, stock_conv_groups)
        self.resident_steps = self.mesh.compile_step(self._resident_steps, stock_conv_groups)

    def first_state(self, variables: dict[str, Any]) -> TrainState:
        return state_of(variables, self._any_optimizer)

    def state_shapes(self, variables: dict[str, Any]) -> TrainState:
        return TrainState(jnp.int32(0), variables, jax.eval_shape(self._any_optimizer.init, variables["params"]))

    def resident_arguments(self, state: TrainState, table: Any) -> tuple[Any, ...]:
        """The shapes that `resident_steps` takes, for a state and a table like these."""
        mesh, labels = self.mesh, (self.settings.batch_size, self.most_steps)
        batch = {"rows": np.empty((*labels, self.window_shape[0]), np.int32), "labels": np.empty(labels, np.int32)}
        shared = table, dict.fromkeys(ADJUSTABLE, np.empty(self.most_steps, np.float32)), np.int32(0)
        return shapes_of(state, mesh.replicated), shapes_of(batch, mesh.split), *shapes_of(shared, mesh.replicated)

    def resident_program(self, state: TrainState, table: Any) -> jax.stages.Compiled:
        """`resident_steps`, compiled ahead, so that its need of memory is known before a table takes any."""
        if (key := (table.shape, table.dtype)) not in self._programs:
            self._programs[key] = self.resident_steps.lower(*self.resident_arguments(state, table)).compile()
        return self._programs[key]

    def _step(self, state: TrainState, batch: Batch, schedule: Schedule) -> tuple[TrainState, Metrics]:
        """One step on a batch of `frames` and `labels`."""
        return self._make_step(self._optimizer(**schedule))(state, batch)

    def _resident_steps(
        self, state: TrainState, batches: Batch, table: Array, schedule: Schedule, count: Array
    ) -> tuple[TrainState, Metrics]:
        """`count` steps. `batches` has `labels` `[B, steps]`, and `rows` `[B, steps, T]` of `table`, `[rows, size]`."""

        def advance(number: Any, carried: tuple[TrainState, Metrics]) -> tuple[TrainState, Metrics]:
            frames = jnp.take(table, batches["rows"][:, number], axis=0, mode="clip").reshape(-1, *self.window_shape)
            # With the gather kept apart, the rest compiles as it does for a streamed batch, and rounds alike.
            batch = {"frames": lax.optimization_barrier(frames), "labels": batches["labels"][:, number]}
            state, metrics = self._step(carried[0], batch, {name: each[number] for name, each in schedule.items()})
            return state, {name: each.at[number].set(metrics[name]) for name, each in carried[1].items()}

        start = state, dict.fromkeys(("loss", "accuracy", "gradient_norm"), jnp.zeros(self.most_steps))
        return advance(0, start) if self.most_steps == 1 else lax.fori_loop(0, count, advance, start)

    def table_shape(self, rows: int, dtype: Any) -> jax.ShapeDtypeStruct:
        """Frames are flat, so that no device pads them or wants them in another layout."""
        return jax.ShapeDtypeStruct((rows, math.prod(self.window_shape[1:])), dtype)


def shapes_of(tree: Any, sharding: jax.sharding.Sharding) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree)


def schedule_of(settings: TrainSettings, steps: int) -> Schedule:
    values = {"learning_rate": settings.rates(steps), "momentum": settings.momentum}
    return {name: np.broadcast_to(np.asarray(values[name], np.float32), steps) for name in ADJUSTABLE}
