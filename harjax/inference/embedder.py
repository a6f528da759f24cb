"""Prepared clips to the embeddings that a classifier is fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from harjax.data.records import PreparedClip
from harjax.inference.scorer import windows_at_once
from harjax.ops.device_map import DeviceMap
from harjax.stages import Stages


@dataclass(frozen=True)
class Embedded:
    """A row for each window that some clips are scored on, clip after clip."""

    embeddings: np.ndarray
    head_probabilities: np.ndarray
    clip_labels: np.ndarray
    counts: np.ndarray  # of each clip's windows

    @property
    def labels(self) -> np.ndarray:
        return self.clip_labels.repeat(self.counts)

    def by_clip(self, rows: np.ndarray) -> np.ndarray:
        """The mean of each clip's rows."""
        return np.add.reduceat(rows, self.counts.cumsum() - self.counts, dtype=np.float64) / self.counts[:, None]


class Embedder:
    """Compiles once, for any variables of `stages.network`."""

    def __init__(self, stages: Stages) -> None:
        def both(variables: Any, windows: Array) -> Array:
            logits, embedding = stages.network.apply(variables, windows, method="logits_and_embedding")
            return jnp.concatenate([nn.softmax(logits), jnp.asarray(embedding)], axis=-1)

        self._stages = stages
        self._map = DeviceMap(both, {}, windows_at_once(stages.recipe.window.frames))

    def __call__(self, variables: Any, clips: Sequence[PreparedClip], labels: Sequence[int]) -> Embedded:
        sampler, classes = self._stages.sampler, self._stages.classes
        inputs = self._stages.inputs.of_records(clips)
        self._map.use(variables)
        rows = np.stack(list(self._map(window for clip in inputs for window in sampler.cut(clip))))
        counts = np.array([sampler.count(len(clip)) for clip in clips])
        return Embedded(rows[:, classes:], rows[:, :classes], np.array(labels, np.int32), counts)
