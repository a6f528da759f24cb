"""Which frames of a clip a network sees, and at what size."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harjax.errors import require_positive
from harjax.video.clips import Clip


@dataclass(frozen=True)
class Window:
    """`frames` frames of `size` x `size` pixels. In a recipe, 0 stands for a pretrained encoder's own size.

    `segments` spreads one window over the clip. `consecutive` cuts the clip into windows that do not overlap,
    of every frame or of `rate` frames a second. A clip shorter than a window repeats its last frame.
    """

    frames: int = 16
    size: int = 112
    sampling: Literal["segments", "consecutive"] = "segments"
    rate: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "frames")
        if self.size < 0:
            raise ValueError(f"size must be at least 0, not {self.size}")
        if self.rate < 0 or (self.rate and self.sampling != "consecutive"):
            raise ValueError("rate must be 0, or above 0 with window.sampling=consecutive")

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.frames, self.size, self.size, 3


@dataclass(frozen=True)
class Sampler:
    """Finds a window's frames in clips that run at `fps`."""

    window: Window
    fps: float

    @property
    def _stride(self) -> float:
        return max(1, self.fps / self.window.rate) if self.window.rate else 1

    def count(self, length: int) -> int:
        """How many windows a clip of `length` frames gives."""
        if self.window.sampling == "segments":
            return 1
        return max(1, int((length + 1e-6) / (self.window.frames * self._stride)))

    def indices(self, length: int, number: int, rng: np.random.Generator | None = None) -> list[int]:
        """The frames of one window: the centre of each stretch of the clip, or with `rng` a random frame of it."""
        frames = self.window.frames
        steps = number * frames + np.arange(frames) + (0.5 if rng is None else rng.random(frames))
        if self.window.sampling == "consecutive" and length >= frames * self._stride:
            places = steps * self._stride
        else:
            places = steps * max(length, frames) / frames
        return np.minimum(places, length - 1).astype(int).tolist()

    def sampled(self, length: int) -> list[int]:
        """The frames that a clip is scored on, window after window."""
        return [index for number in range(self.count(length)) for index in self.indices(length, number)]

    def cut(self, clip: Clip) -> Iterator[np.ndarray]:
        """The windows that a clip is scored on. Its frames must already be of one shape."""
        frames = clip.read(self.sampled(len(clip)))
        while window := list(itertools.islice(frames, self.window.frames)):
            yield np.stack(window)
