"""A network, its optimiser and its compiled step, on the local devices. `train` runs it and `bench` times it."""

import functools

import jax
from flax import linen as nn

from harjax.data.augment import Augmentation
from harjax.training.mesh import DataMesh
from harjax.training.settings import TrainSettings
from harjax.training.step import TrainState, init_state, make_step, state_shapes


class Trainer:
    def __init__(
        self,
        module: nn.Module,
        settings: TrainSettings,
        augment: Augmentation,
        window_shape: tuple[int, ...],
        steps: int,
    ) -> None:
        self.settings, self.steps = settings, steps
        self.mesh = DataMesh(settings.batch_size)
        self.frames_per_step = settings.batch_size * window_shape[0]
        optimizer = settings.optimizer(steps)
        self._parts = module, optimizer, window_shape
        self.step = self.mesh.compile_step(
            make_step(
                module,
                optimizer,
                augment=functools.partial(augment, size=window_shape[1]),
                label_smoothing=settings.label_smoothing,
                seed=settings.seed,
                one_by_one=jax.default_backend() == "cpu",
            )
        )

    def initial_state(self) -> TrainState:
        return jax.device_put(init_state(*self._parts, self.settings.seed), self.mesh.replicated)

    def state_shapes(self) -> TrainState:
        return state_shapes(*self._parts)
