"""The `[train]` table of a recipe, and the optimiser that it describes."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
import optax

from harjax.errors import require_positive, require_share
from harjax.ops.backend import ComputeType

ADJUSTABLE = ("learning_rate", "momentum")


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = 50
    batch_size: int = 8
    accumulate: int = 1  # parts of a device's batch that the encoder takes one after another
    seed: int = 0
    dtype: ComputeType = "auto"
    optimizer: Literal["adam", "sgd", "rmsprop"] = "adam"
    learning_rate: float = 1e-3
    momentum: float = 0.9  # for Adam, its first beta
    schedule: Literal["constant", "cosine", "exponential"] = "constant"
    decay: float = 0.95  # of the exponential schedule, an epoch
    warmup: float = 0.0  # a share of all steps
    weight_decay: float = 0.0
    clip_norm: float = 0.0  # 0 is no clipping
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "batch_size", "accumulate", "learning_rate", "decay")
        require_share(self, "momentum", "decay", "warmup", "label_smoothing")
        limits = {"seed": 2**32, "weight_decay": 1e6, "clip_norm": 1e6}
        for field, limit in limits.items():
            if not 0 <= getattr(self, field) < limit:
                raise ValueError(f"{field} must be at least 0 and below {limit}, not {getattr(self, field)}")

    def total_steps(self, examples: int) -> int:
        return math.ceil(self.epochs * examples / self.batch_size)

    def rates(self, steps: int) -> np.ndarray:
        """The learning rate of each step."""
        warmup = int(self.warmup * steps)
        rise, since = np.linspace(1 / (warmup + 1), 1, warmup, endpoint=False), np.arange(steps - warmup)
        if self.schedule == "cosine":
            rest = (1 + np.cos(np.pi * since / len(since))) / 2
        elif self.schedule == "exponential":
            rest = self.decay ** (since // math.ceil(steps / self.epochs))
        else:
            rest = np.ones(len(since))
        return self.learning_rate * np.concatenate([rise, rest])

    def build_optimizer(
        self, learning_rate: Any, momentum: Any, encoder_share: float = 1.0
    ) -> optax.GradientTransformation:
        """For one step, with that step's values of the `ADJUSTABLE` settings, which may be traced.

        The weight decay is decoupled, as in AdamW. The encoder learns at `encoder_share` of the rate.
        """
        directions = {
            "adam": optax.scale_by_adam(b1=momentum),
            "sgd": optax.trace(momentum),
            "rmsprop": optax.chain(optax.scale_by_rms(), optax.trace(momentum)),
        }
        return optax.chain(
            optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity(),
            directions[self.optimizer],
            optax.add_decayed_weights(self.weight_decay, _kernels),
            optax.scale_by_learning_rate(lambda _: learning_rate),  # as a schedule, whose count checkpoints hold
            optax.masked(optax.scale(encoder_share), lambda params: {part: part == "encoder" for part in params}),
        )


def _kernels(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key.endswith("kernel"), params)
