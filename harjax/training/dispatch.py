"""Sends steps to the devices, and reads their metrics without holding the devices up."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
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
    fed_at: float  # when its batches were ready
    outcome: Future[tuple[list[Row], float]]  # its metrics, and when it ended


class Dispatcher:
    """Owns `state`, which is on the devices and has had `step` steps. `report` takes the rows of each dispatch.

    One thread launches, as a GPU's loop can hold its caller until the last step, and another waits for the results.
    The caller is then free to report one dispatch, and to gather the next, while a third runs.
    """

    def __init__(
        self,
        trainer: Trainer,
        feed: Feed,
        state: TrainState,
        schedule: Schedule,
        step: int = 0,
        report: Callable[[list[Row]], None] = lambda rows: None,
    ) -> None:
        self._state, self.step = state, step
        self._mesh, self._feed, self._schedule, self._report = trainer.mesh, feed, schedule, report
        self._launcher, self._reader = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._in_flight: deque[_InFlight] = deque()
        self._latest: Batch | None = None
        self._first_step, self._clock, self._step_seconds = step, 0.0, np.inf

    @property
    def state(self) -> TrainState:
        self.wait()
        return self._state

    def advance(self, last: int, seconds: float = DISPATCH_SECONDS) -> None:
        """Dispatches about `seconds` of steps, and none after step `last`. Then it reports the dispatch before."""
        # Hosts must dispatch alike, so they cannot go by their own clocks.
        paced = max(1, int(seconds / self._step_seconds)) if self._mesh.hosts == 1 else last
        steps = range(self.step, min(last, self.step + min(paced, self._feed.most_steps)))
        self._latest = self._feed.next(len(steps))
        if steps.start == self._first_step:  # which compiles, so it needs this thread's JAX settings
            (launched := Future[Metrics]()).set_result(self._launch(self._latest, steps))
            fed_at = self._clock = time.perf_counter()
        else:
            fed_at, launched = time.perf_counter(), self._launcher.submit(self._launch, self._latest, steps)
        outcome = self._reader.submit(lambda: (_values(launched.result(), len(steps)), time.perf_counter()))
        self._in_flight.append(_InFlight(steps, fed_at, outcome))
        self.step = steps.stop
        # One more in the queue would gain nothing, and a long queue can deadlock the collectives of CPU devices.
        while len(self._in_flight) > 1:
            self._read()

    def run_to(self, last: int) -> None:
        self.wait()
        self._clock = time.perf_counter()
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
        self._clock = time.perf_counter()

    def require_sound_weights(self) -> None:
        """Weights can be finite and already ruined. A step on a copy shows that."""
        assert self._latest is not None
        schedule = self._part_of_schedule(range(self.step - 1, self.step))
        (values,) = _values(self._feed.run(self._mesh.replicate(self.state), self._latest, schedule)[1])
        if not np.isfinite(list(values.values())).all():
            raise NotFiniteError(self.step + 1)

    def _launch(self, batches: Batch, steps: range) -> Metrics:
        self._state, metrics = self._feed.run(self._state, batches, self._part_of_schedule(steps))
        return metrics

    def _part_of_schedule(self, steps: range) -> Schedule:
        return {name: each[steps.start : steps.stop] for name, each in self._schedule.items()}

    def _read(self) -> None:
        (steps, fed_at, outcome), began = self._in_flight.popleft(), self._clock
        values, self._clock = outcome.result()
        seconds, waited = (self._clock - began) / len(steps), max(0.0, fed_at - began) / len(steps)
        if steps.start != self._first_step:  # some of whose time passed while it compiled
            self._step_seconds = seconds
        is_finite = np.isfinite([list(each.values()) for each in values]).all(1)
        good = len(steps) if is_finite.all() else int(is_finite.argmin())
        rates, timing = self._schedule["learning_rate"], {"seconds": seconds, "data_wait_seconds": waited}
        rows = zip(steps[:good], values, strict=False)
        self._report([{"step": step + 1, **each, "learning_rate": float(rates[step]), **timing} for step, each in rows])
        if good < len(steps):
            wait([each.outcome for each in self._in_flight])  # so that nothing is left running
            raise NotFiniteError(steps[good] + 1)


def _values(metrics: Metrics, count: int = 1) -> list[Row]:
    columns = {name: np.ravel(each)[:count].tolist() for name, each in jax.device_get(metrics).items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
