"""The two ways that batches reach the devices."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
from jax import Array

from harjax.training.step import Batch, Metrics, TrainState
from harjax.training.trainer import Schedule, Trainer

_AHEAD = 2


class Feed(Protocol):
    most_steps: int  # in one dispatch

    def next(self, count: int) -> Batch:
        """The input of `count` steps."""

    def run(self, state: TrainState, batches: Batch, schedule: Schedule) -> tuple[TrainState, Metrics]:
        """Dispatches as many of those steps as `schedule` has. Each metric starts with a value for each."""

    def close(self) -> None: ...


class StreamedFeed:
    """The host gathers each batch's frames, and a thread keeps the next ones on the devices."""

    most_steps = 1

    def __init__(self, trainer: Trainer, batches: Generator[Any, None, None]) -> None:
        self._step, self._batches = trainer.step, batches
        self._load = lambda: trainer.mesh.distribute(next(batches))
        self._loader = ThreadPoolExecutor(1)
        self._coming = deque(self._loader.submit(self._load) for _ in range(_AHEAD))

    def next(self, count: int) -> Batch:
        self._coming.append(self._loader.submit(self._load))
        return self._coming.popleft().result()

    def run(self, state: TrainState, batches: Batch, schedule: Schedule) -> tuple[TrainState, Metrics]:
        return self._step(state, batches, {name: each[0] for name, each in schedule.items()})

    def close(self) -> None:
        self._loader.shutdown(cancel_futures=True)
        self._batches.close()


class ResidentFeed:
    """The frames are a table on the devices. The host sends only row numbers, for many steps at once."""

    def __init__(self, trainer: Trainer, table: Array, index_batches: Iterator[Batch]) -> None:
        self._trainer, self._table, self._index_batches = trainer, table, index_batches
        self.most_steps = trainer.most_steps

    def next(self, count: int) -> Batch:
        batches = list(itertools.islice(self._index_batches, count))
        stacked = {name: self._padded(np.stack([batch[name] for batch in batches])) for name in ("rows", "labels")}
        return self._trainer.mesh.distribute({name: each.swapaxes(0, 1) for name, each in stacked.items()})

    def run(self, state: TrainState, batches: Batch, schedule: Schedule) -> tuple[TrainState, Metrics]:
        program: Callable[..., Any] = self._trainer.resident_program(state, self._table)
        padded, count = {name: self._padded(each) for name, each in schedule.items()}, len(schedule["learning_rate"])
        return program(state, batches, self._table, padded, np.int32(count))

    def close(self) -> None:
        """The table may serve other runs."""

    def _padded(self, steps: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.most_steps, *steps.shape[1:]), steps.dtype)
        padded[: len(steps)] = steps
        return padded
