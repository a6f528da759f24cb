"""Shows how training goes, and warns if the devices wait for data."""

from collections import deque
from collections.abc import Callable

import numpy as np

from harjax.data.memory import VARIABLE
from harjax.progress import note
from harjax.training.dispatch import Row

_SMOOTHING = 20  # steps behind the figures on the progress bar
_MOST_WAITING = 0.1  # of the time
_JUDGED_SECONDS = 5  # that waiting is measured over
_COLD_SECONDS = 60  # for which the first epoch may wait, as it fills the memory

_STREAMED_REMEDIES = (
    f"Let more frames stay in memory, with {VARIABLE}; prepare smaller records, with a --short-side just above "
    "window.size; give the job more cores; or, if steps are very short, raise train.batch_size."
)


class Monitor:
    """`advance` moves the progress bar.

    Only pictures that are streamed `can_stall` in a way that a user could remedy, so only then is waiting shown.
    """

    def __init__(
        self, frames_per_step: int, steps_an_epoch: int, can_stall: bool, advance: Callable[..., None]
    ) -> None:
        self._frames_per_step, self._advance = frames_per_step, advance
        self._recent: deque[tuple[float, float, float]] = deque(maxlen=_SMOOTHING)
        self._stalls = InputStallMonitor(steps_an_epoch) if can_stall else None

    def add(self, rows: list[Row]) -> None:
        for row in rows:
            self._recent.append((row["loss"], row["seconds"], row["data_wait_seconds"]))
            if self._stalls:
                self._stalls.add(row["seconds"], row["data_wait_seconds"])
        if rows:
            loss, seconds, waited = np.mean(self._recent, axis=0)
            rate = self._frames_per_step / seconds
            waiting = f"  {waited / seconds:.0%} waiting for data" if self._stalls else ""
            self._advance(f"loss {loss:.3f}  {rate:,.0f} frames/s{waiting}", len(rows))


class InputStallMonitor:
    """Warns, once, if the devices wait for data."""

    def __init__(self, steps_an_epoch: int) -> None:
        self._cold_steps, self._cold_seconds = steps_an_epoch, float(_COLD_SECONDS)
        self._seconds, self._waited, self._has_warned = 0.0, 0.0, False

    def add(self, seconds: float, waited: float) -> None:
        self._cold_steps, self._cold_seconds = self._cold_steps - 1, self._cold_seconds - seconds
        if self._has_warned or (self._cold_steps >= 0 and self._cold_seconds >= 0):
            return
        self._seconds, self._waited = self._seconds + seconds, self._waited + waited
        if self._seconds >= _JUDGED_SECONDS:
            if (share := self._waited / self._seconds) > _MOST_WAITING:
                self._has_warned = True
                note(f"Warning: the devices wait for data {share:.0%} of the time. {_STREAMED_REMEDIES}")
            self._seconds = self._waited = 0.0
