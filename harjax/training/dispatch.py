"""Sends steps to the devices, and reads their metrics without holding the devices up."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np

from harjax.training.feed import Feed
from harjax.training.step import Batch, Metrics, TrainState
from harjax.training.trainer import Schedule, Trainer

DISPATCH_SECONDS = 0.2  # long enough to hide the host's work, and short enough for Ctrl-C

Row = dict[str, float]  # a step's line in the log


class NotFiniteError(Exception):
    """A loss or a gradient is NaN or infinite."""

    def __init__(self, step: int) -> None:
        super().__init__(f"it diverged at step {step}")
        self.step = step


class _InFlight(NamedTuple):
    steps: range  # from 0
    metrics: Metrics
    waited: float


class Dispatcher:
    """Owns `state`, which is on the devices and has had `step` steps. `report` takes the rows of each dispatch."""

    def __init__(
        self,
        trainer: Trainer,
        feed: Feed,
        state: TrainState,
        schedule: Schedule,
        step: int = 0,
        report: Callable[[list[Row]], None] = lambda rows: None,
    ) -> None:
        self.state, self.step = state, step
        self._mesh, self._feed, self._schedule, self._report = trainer.mesh, feed, schedule, report
        self._in_flight: deque[_InFlight] = deque()
        self._latest: Batch = {}
        self._clock: float | None = None
        self._step_seconds = np.inf

    def advance(self, last: int, seconds: float = DISPATCH_SECONDS) -> None:
        """Dispatches about `seconds` of steps, and none after step `last`. Then it reads the dispatch before."""
        # Hosts must dispatch alike, so they cannot go by their own clocks.
        timely = max(1, int(seconds / self._step_seconds)) if self._mesh.hosts == 1 else last
        steps = range(self.step, min(last, self.step + min(timely, self._feed.most_steps)))
        self._latest, waited = self._feed.next(len(steps), running=self.state.step)
        self.state, metrics = self._feed.run(self.state, self._latest, self._part_of_schedule(steps))
        if self._clock is None:  # the first call compiled the program
            self._clock, waited = time.perf_counter(), 0.0
        self.step = steps.stop
        self._in_flight.append(_InFlight(steps, metrics, waited))
        # One more in the queue would gain nothing, and a long queue can deadlock the collectives of CPU devices.
        while len(self._in_flight) > 1:
            self._read()

    def run_to(self, last: int) -> None:
        while self.step < last:
            self.advance(last)
        self.wait()

    def wait(self) -> None:
        """Reports every step so far."""
        while self._in_flight:
            self._read()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Waits, and keeps what follows out of the timings."""
        self.wait()
        yield
        self.restart_clock()

    def restart_clock(self) -> None:
        self._clock = self._clock and time.perf_counter()

    def require_sound_weights(self) -> None:
        """Weights can be finite and already ruined. A step on a copy shows that."""
        schedule = self._part_of_schedule(range(self.step - 1, self.step))
        values = _values(self._feed.run(self._mesh.replicate(self.state), self._latest, schedule)[1])
        if not np.isfinite(list(values[0].values())).all():
            raise NotFiniteError(self.step + 1)

    def _part_of_schedule(self, steps: range) -> Schedule:
        return {name: each[steps.start : steps.stop] for name, each in self._schedule.items()}

    def _read(self) -> None:
        steps, metrics, waited = self._in_flight.popleft()
        values, before = _values(metrics, len(steps)), self._clock or 0.0
        # If the devices waited for the next dispatch, this one ended that long ago.
        self._clock = max(before + waited + 1e-6, time.perf_counter() - sum(each.waited for each in self._in_flight))
        self._step_seconds, rates = (self._clock - before) / len(steps), self._schedule["learning_rate"]
        timing = {"seconds": self._step_seconds, "data_wait_seconds": waited / len(steps)}
        is_finite = np.isfinite([list(each.values()) for each in values]).all(1)
        good = len(steps) if is_finite.all() else int(is_finite.argmin())
        rows = zip(steps[:good], values, strict=False)
        self._report([{"step": step + 1, **each, "learning_rate": float(rates[step]), **timing} for step, each in rows])
        if good < len(steps):
            raise NotFiniteError(steps[good] + 1)


def _values(metrics: Metrics, count: int = 1) -> list[Row]:
    columns = {name: np.ravel(each)[:count].tolist() for name, each in jax.device_get(metrics).items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
