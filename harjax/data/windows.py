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

    `segments` spreads one window over the clip. `consecutive` cuts the clip into windows that do not overlap.
    A clip shorter than a window repeats its last frame.
    """

    frames: int = 16
    size: int = 112
    sampling: Literal["segments", "consecutive"] = "segments"

    def __post_init__(self) -> None:
        require_positive(self, "frames")
        if self.size < 0:
            raise ValueError(f"size must be at least 0, not {self.size}")

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.frames, self.size, self.size, 3

    def count(self, length: int) -> int:
        """How many windows a clip of `length` frames gives."""
        return 1 if self.sampling == "segments" else max(1, length // self.frames)

    def indices(self, length: int, number: int, rng: np.random.Generator | None = None) -> list[int]:
        """The frames of one window: each segment's centre, or with `rng` a random frame of it."""
        steps = np.arange(self.frames)
        if self.sampling == "consecutive" or length <= self.frames:
            return np.minimum(number * self.frames + steps, length - 1).tolist()
        within = 0.5 if rng is None else rng.random(self.frames)
        return np.minimum((steps + within) * length / self.frames, length - 1).astype(int).tolist()

    def sampled(self, length: int) -> list[int]:
        """The frames that a clip is scored on, window after window."""
        return [index for number in range(self.count(length)) for index in self.indices(length, number)]

    def cut(self, clip: Clip) -> Iterator[np.ndarray]:
        """The windows that a clip is scored on. Its frames must already be of one shape."""
        frames = clip.read(self.sampled(len(clip)))
        while window := list(itertools.islice(frames, self.frames)):
            yield np.stack(window)
