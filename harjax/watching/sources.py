"""A file, an array, a webcam or a stream, as ticks of a run's clock."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from harjax.errors import HarjaxError
from harjax.inference.sources import Source, open_clip
from harjax.runs.run import Run
from harjax.video.addresses import is_address, is_webcam
from harjax.video.files import footage_at
from harjax.video.keypoints import is_keypoints
from harjax.video.live import Stream
from harjax.video.resize import capped
from harjax.video.timing import resample
from harjax.watching.stretches import SourceTicks

_RECORDED_SIDE = 480  # a stream's pictures wait in memory for their label, at up to this short side
_RECORDED_BYTES = 1 << 30


def is_stream(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and (is_webcam(os.fspath(source)) or is_address(os.fspath(source)))


class Recorded:
    """A source that can be read again: at full size for an annotated copy, and for a stretch that proves short."""

    is_live = False

    def __init__(self, source: Source, fps: float | None, run: Run) -> None:
        self._run, self.reopened = run, 0
        if source.dtype != np.uint8 if isinstance(source, np.ndarray) else is_keypoints(Path(source)):
            raise HarjaxError("watch takes footage, or uint8 RGB frames. Keypoints go to `predict`.")
        self._array = open_clip(source, fps, run)[0] if isinstance(source, np.ndarray) else None
        if not isinstance(source, np.ndarray):
            self._footage = footage_at(Path(source))
            with self._footage.open():  # a file that is no video fails before anything is written
                pass
        self._annotated, self._short = _Cursor(self._read(None)), _Cursor(self._read(run.short_side))

    def ticks(self, prepare: Callable[[np.ndarray], np.ndarray], stop: threading.Event) -> SourceTicks:
        for tick, picture in self._read(self._run.short_side):
            yield tick, picture and (lambda: prepare(picture()))  # noqa: B023  called before the next is asked for

    def pictures(self, start: int, end: int) -> Iterator[tuple[int, np.ndarray]]:
        """For the annotated copy, going on from the last call."""
        return self._annotated.pictures(start, end)

    def frames(self, start: int, end: int) -> np.ndarray:
        """A stretch that has proved shorter than a window, for `predict`."""
        return np.stack([picture for _, picture in self._short.pictures(start, end)])

    def _read(self, short_side: int | None) -> SourceTicks:
        if self._array is not None:
            yield from enumerate(frame.view for frame in self._array.read(range(len(self._array))))
            return
        with self._footage.open(short_side) as reader:
            for tick, frame in resample(reader.timed(), reader.rate, self._run.fps):
                yield tick, None if frame is None else functools.partial(reader.picture, frame)


class _Cursor:
    """Goes through a source once, and only as far as it is asked to. The last tick asked for must have a frame."""

    def __init__(self, ticks: SourceTicks) -> None:
        self._ticks = ticks

    def pictures(self, start: int, end: int) -> Iterator[tuple[int, np.ndarray]]:
        for tick, picture in self._ticks if start < end else ():
            if tick >= start and picture:
                yield tick, picture()
            if tick + 1 >= end:
                return


class Streamed:
    """A source that passes once. With `keeps_pictures`, they wait here until `pictures` takes them."""

    def __init__(self, address: str, patience: float, run: Run, window: int, keeps_pictures: bool) -> None:
        self._stream, self._run, self._keeps = Stream(address, patience), run, keeps_pictures
        self._kept: deque[tuple[int, np.ndarray]] = deque()
        self.is_live, self._window = self._stream.is_live, window
        self._first: dict[int, np.ndarray] = {}  # a window from the start of each stretch

    @property
    def reopened(self) -> int:
        return self._stream.reopened

    def ticks(self, prepare: Callable[[np.ndarray], np.ndarray], stop: threading.Event) -> SourceTicks:
        start = following = 0
        for tick, reader, frame in self._stream.frames(self._run.fps, stop):
            if frame is None:
                yield tick, None
                continue
            picture = functools.cache(functools.partial(reader.picture, frame))
            if tick > following:  # the stretch that ends here may still be asked for, and no earlier one
                self._first, start = {at: each for at, each in self._first.items() if at >= start}, tick
            following = tick + 1
            if not self.is_live and tick < start + self._window:
                self._first[tick] = capped(picture(), self._run.short_side)
            if self._keeps:
                small = capped(picture(), _RECORDED_SIDE)
                if len(self._kept) * small.nbytes < _RECORDED_BYTES:  # else the copy skips frames, and keeps its time
                    self._kept.append((tick, small))
            yield tick, lambda: prepare(capped(picture(), self._run.short_side))  # noqa: B023

    def pictures(self, start: int, end: int) -> Iterator[tuple[int, np.ndarray]]:
        while self._kept and self._kept[0][0] < end:
            yield self._kept.popleft()

    def frames(self, start: int, end: int) -> np.ndarray:
        return np.stack([self._first[tick] for tick in range(start, end)])
