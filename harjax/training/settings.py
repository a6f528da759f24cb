"""The `[train]` table of a recipe, and the optimiser that it describes."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import jax
import optax

from harjax.errors import require_positive, require_share
from harjax.ops.backend import ComputeType


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = 50
    batch_size: int = 8
    accumulate: int = 1  # parts of a device's batch that the encoder takes one after another
    seed: int = 0
    dtype: ComputeType = "auto"
    learning_rate: float = 1e-3
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: float = 0.0  # a share of all steps
    weight_decay: float = 0.0
    clip_norm: float = 0.0  # 0 is no clipping
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "batch_size", "accumulate", "learning_rate")
        require_share(self, "warmup", "label_smoothing")
        limits = {"seed": 2**32, "weight_decay": 1e6, "clip_norm": 1e6}
        for field, limit in limits.items():
            if not 0 <= getattr(self, field) < limit:
                raise ValueError(f"{field} must be at least 0 and below {limit}, not {getattr(self, field)}")

    def total_steps(self, examples: int) -> int:
        return math.ceil(self.epochs * examples / self.batch_size)

    def rate_schedule(self, steps: int) -> optax.Schedule:
        warmup = int(self.warmup * steps)
        rise = optax.linear_schedule(self.learning_rate / (warmup + 1), self.learning_rate, warmup)
        if self.schedule == "cosine":
            rest = optax.cosine_decay_schedule(self.learning_rate, steps - warmup)
        else:
            rest = optax.constant_schedule(self.learning_rate)
        return optax.join_schedules([rise, rest], [warmup])

    def optimizer(self, steps: int, encoder_share: float = 1.0) -> optax.GradientTransformation:
        """AdamW, which with no decay is Adam. The encoder learns at `encoder_share` of the rate."""
        return optax.chain(
            optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity(),
            optax.adamw(self.rate_schedule(steps), weight_decay=self.weight_decay, mask=_kernels),
            optax.masked(optax.scale(encoder_share), lambda params: {part: part == "encoder" for part in params}),
        )


def _kernels(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key.endswith("kernel"), params)
