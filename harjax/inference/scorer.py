"""Windows to probabilities, on all local devices."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from jax import Array

from harjax.training.mesh import DataMesh

_BATCHES_IN_FLIGHT = 2


class WindowScorer:
    """Runs a network on batches of one shape, so it compiles once and no window depends on its neighbours."""

    def __init__(self, module: nn.Module, variables: Any, windows_per_device: int | None = None) -> None:
        if windows_per_device is None:
            # One window's activations stay in a CPU's cache; an accelerator needs more to be busy.
            windows_per_device = 1 if jax.default_backend() == "cpu" else 8
        self.mesh = DataMesh()
        self.batch_size = windows_per_device * self.mesh.size
        self._variables = jax.device_put(variables, self.mesh.replicated)
        logits: Callable[..., Any] = module.apply
        self._forward = self.mesh.compile_map(lambda weights, batch: nn.softmax(logits(weights, batch)))

    def __call__(self, windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each uint8 window `[T, H, W, 3]` gives its probabilities `[classes]`, in order."""
        remaining = iter(windows)
        in_flight: deque[tuple[Array, int]] = deque()
        while batch := list(itertools.islice(remaining, self.batch_size)):
            padded = np.stack(batch + batch[-1:] * (self.batch_size - len(batch)))
            result = self._forward(self._variables, jax.device_put(padded, self.mesh.split))
            in_flight.append((result, len(batch)))
            if len(in_flight) > _BATCHES_IN_FLIGHT:
                result, count = in_flight.popleft()
                yield from np.asarray(result)[:count]
        for result, count in in_flight:
            yield from np.asarray(result)[:count]
