"""A function of one item, streamed through all local devices."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from harjax.ops.backend import compiler_options, platform
from harjax.parallel.mesh import DataMesh

_BATCHES_IN_FLIGHT = 2
_SIZE_RATIO = 8  # between an accelerator's batch sizes, each of which takes seconds to compile


class DeviceMap:
    """Runs `function(variables, batch)` on batches of a few `sizes`, which count the items on each device.

    Items that do not fill the largest batch take the smallest that holds them. A longer stream keeps to the largest,
    so it compiles once. An item's result can depend on the batch's size, by rounding, but not on its neighbours.
    """

    def __init__(self, function: Callable[..., Any], variables: Any, sizes: Sequence[int]) -> None:
        self.mesh = DataMesh()
        self.batch_sizes = sorted(size * self.mesh.size for size in sizes)
        self.function = _compiled(function, self.mesh, tuple(compiler_options().items()))
        self.use(variables)

    def use(self, variables: Any) -> None:
        self.variables = jax.device_put(variables, self.mesh.replicated)

    def __call__(self, items: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        remaining, size = iter(items), 0
        in_flight: deque[tuple[Array, int]] = deque()
        while batch := list(itertools.islice(remaining, self.batch_sizes[-1])):
            size = size or next(size for size in self.batch_sizes if size >= len(batch))
            padded = np.stack(batch + batch[-1:] * (size - len(batch)))
            in_flight.append((self.function(self.variables, self.mesh.distribute(padded)), len(batch)))
            if len(in_flight) > _BATCHES_IN_FLIGHT:
                result, count = in_flight.popleft()
                yield from np.asarray(result)[:count]
        for result, count in in_flight:
            yield from np.asarray(result)[:count]


@functools.lru_cache(8)
def _compiled(function: Callable[..., Any], mesh: DataMesh, options: object) -> Any:
    """Equal functions share their programs, so the folds of a cross-validation compile once.

    The compiler's `options` are here only as part of the cache's key.
    """
    return mesh.compile_map(function)


def frames_at_once(pretrained: bool) -> int:
    """For each device. A CPU needs enough to repay its arranging of the weights; an accelerator, more to be busy."""
    if platform() != "cpu":
        return 64 if pretrained else 512
    return 4 if pretrained else 16


def batch_sizes(largest: int) -> list[int]:
    """An accelerator's largest batch is too much for one prediction, so it gets smaller ones too."""
    sizes = [largest]
    while platform() != "cpu" and sizes[-1] > 1:
        sizes.append(max(1, sizes[-1] // _SIZE_RATIO))
    return sizes
