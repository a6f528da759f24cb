"""Silhouettes that come with a dataset, as footage."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harjax.video.footage import Footage, VideoError
from harjax.video.pairing import times_of_rows
from harjax.video.resize import capped_size, resize
from harjax.video.timing import steady


@dataclass(frozen=True, eq=False)
class Masks:
    """Its own reader. The pictures are white on black."""

    path: Path  # the file that they came from
    masks: np.ndarray  # `[T, H, W]`, not 0 where the person is
    rate: float
    video: Footage | None = None  # that they were taken from, whose frames' times they have
    short_side: int | None = None

    def open(self, short_side: int | None = None) -> AbstractContextManager["Masks"]:
        rate = self.rate
        if self.video:
            with suppress(VideoError), self.video.open() as reader:
                rate = reader.rate or rate
        return nullcontext(replace(self, rate=rate, short_side=short_side))

    def sha256(self) -> str:
        return hashlib.sha256(str(self.masks.shape).encode() + np.packbits(self.masks != 0).tobytes()).hexdigest()

    def frames(self) -> Iterator[np.ndarray]:
        return iter(self.masks)

    def timed(self) -> Iterator[tuple[float, np.ndarray]]:
        if self.video:
            with suppress(VideoError, ValueError):  # masks stand in for a video that cannot be read
                return zip(times_of_rows(self.video, len(self.masks), may_stop_early=True), self.masks, strict=True)
        return steady(self.masks, self.rate)

    def picture(self, frame: np.ndarray) -> np.ndarray:
        height, width = frame.shape
        covered = resize(np.ascontiguousarray(frame != 0) * np.uint8(255), *capped_size(height, width, self.short_side))
        return np.dstack([(covered > 127) * np.uint8(255)] * 3)

    def planes(self, frame: np.ndarray) -> None:
        return None


def are_silhouettes(pictures: np.ndarray) -> bool:
    """White figures on black, give or take what compression and resizing do to their edges."""
    black, white = np.mean(pictures < 24), np.mean(pictures > 208)
    return bool(black > 0.5 and white > 1 - black - white)
