"""A network's inference and training, on one batch of random frames. It needs only what the networks need."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from harjax.training.dispatch import Dispatcher, Row
from harjax.training.feed import Feed, ResidentFeed
from harjax.training.settings import ADJUSTABLE
from harjax.training.step import TrainState
from harjax.training.trainer import Trainer

_ROUNDS = 5


class Inference:
    """`score` maps windows to their outputs, as `predict` does."""

    def __init__(self, score: Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]], windows: np.ndarray) -> None:
        self._score, self.windows = score, windows

    def __call__(self, batches: int = 1) -> np.ndarray:
        """From frames on the host to outputs on the host. Gives the last batch's."""
        outputs = list(self._score(window for _ in range(batches) for window in self.windows))
        return np.stack(outputs[-len(self.windows) :])


class Training:
    """Whole steps, as `train` takes them: gathering, augmentation, gradient and update, at a constant rate."""

    def __init__(self, trainer: Trainer, variables: dict[str, Any], feed: Feed) -> None:
        state = trainer.mesh.replicate(trainer.first_state(variables))
        schedule = {name: np.broadcast_to(np.float32(getattr(trainer.settings, name)), 2**31) for name in ADJUSTABLE}
        self._dispatcher, self._loss = Dispatcher(trainer, feed, state, schedule, report=self._note), np.nan

    def __call__(self, batches: int = 1) -> float:
        """Gives the last step's loss."""
        self._dispatcher.run_to(self._dispatcher.step + batches)
        return self._loss

    @property
    def state(self) -> TrainState:
        return self._dispatcher.state

    def _note(self, rows: list[Row]) -> None:
        self._loss = rows[-1]["loss"] if rows else np.nan


def repeating_feed(trainer: Trainer, windows: np.ndarray, labels: np.ndarray) -> Feed:
    """One resident batch, again and again."""
    rows = np.arange(windows.shape[0] * windows.shape[1], dtype=np.int32).reshape(windows.shape[:2])
    table = trainer.mesh.replicate(windows.reshape(rows.size, -1))
    return ResidentFeed(trainer, table, itertools.repeat({"rows": rows, "labels": labels}))


def rate(work: Callable[[int], object], round_seconds: float) -> float:
    """Batches a second, as the median of five rounds. A round holds enough to hide the wait for its last result."""
    count = 1
    while seconds(work, count) < round_seconds / 2:
        count *= 2
    return count / statistics.median(seconds(work, count) for _ in range(_ROUNDS))


def seconds(work: Callable[[int], object], count: int) -> float:
    start = time.perf_counter()
    work(count)
    return time.perf_counter() - start
