"""The frames of many clips, numbered as the rows of one table."""

import functools
from collections.abc import Sequence

import numpy as np

from harjax.video.clips import Clip

_KEYS_A_CLIP = 2**32


class FrameTable:
    """Holds no frames itself. `frames` lists those of each clip that are rows, in order.

    A frame is a picture, or whatever a stage has made of one. `at_least` is passed on to `Clip.read`.
    """

    def __init__(self, clips: Sequence[Clip], frames: Sequence[Sequence[int]], at_least: int | None) -> None:
        self._clips, self._frames, self._at_least = clips, frames, at_least
        self._first_rows = np.cumsum([0, *map(len, frames)])  # of each clip
        self._keys = None
        if len(self) < sum(map(len, clips)):  # a frame's row then has to be searched for
            self._keys = np.concatenate([clip * _KEYS_A_CLIP + np.array(each) for clip, each in enumerate(frames)])

    def __len__(self) -> int:
        return int(self._first_rows[-1])

    @functools.cached_property
    def example(self) -> np.ndarray:
        """A frame with the shape and type of all."""
        return np.asarray(next(iter(self._clips[0].read(self._frames[0][:1], self._at_least))))

    @property
    def nbytes(self) -> int:
        return len(self) * self.example.nbytes

    def rows_of(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The rows of these frames of these clips, which must be among them."""
        if self._keys is None:
            return (self._first_rows[clips] + frames).astype(np.int32)
        return np.searchsorted(self._keys, clips * _KEYS_A_CLIP + frames).astype(np.int32)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Decodes `rows`, which are in order, from their clips."""
        found = np.empty((len(rows), *self.example.shape), self.example.dtype)
        owners = np.searchsorted(self._first_rows, rows, side="right") - 1
        for owner, first, count in zip(*np.unique(owners, return_index=True, return_counts=True), strict=True):
            places = (rows[first : first + count] - self._first_rows[owner]).tolist()
            frames = self._clips[owner].read([self._frames[owner][place] for place in places], self._at_least)
            for number, frame in zip(range(first, first + count), frames, strict=True):
                found[number] = frame
        return found
