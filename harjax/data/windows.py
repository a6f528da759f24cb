"""Which frames of a clip a network sees, and at what size."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harjax.errors import require_positive
from harjax.video.clips import Clip


@dataclass(frozen=True)
class Window:
    """`frames` frames of `size` x `size` pixels. In a recipe, 0 stands for a pretrained encoder's own size.

    `segments` spreads one window over the clip. `consecutive` cuts the clip into windows, of every frame or of
    `rate` frames a second, which start `hop` of those frames apart, or else do not overlap. One more window ends
    where the clip does, unless the `remainder` is dropped. A clip shorter than a window repeats its last frame.
    """

    frames: int = 16
    size: int = 112
    sampling: Literal["segments", "consecutive"] = "segments"
    rate: float = 0.0
    hop: int = 0
    remainder: Literal["cover", "drop"] = "cover"

    def __post_init__(self) -> None:
        require_positive(self, "frames")
        if self.size < 0:
            raise ValueError(f"size must be at least 0, not {self.size}")
        for name, value in (("rate", self.rate), ("hop", self.hop)):
            if value < 0 or (value and self.sampling != "consecutive"):
                raise ValueError(f"{name} must be 0, or above 0 with window.sampling=consecutive")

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

    @property
    def span(self) -> float:
        """The length of the shortest clip that fills a window."""
        return self.window.frames * self._stride

    @property
    def _hop(self) -> int:
        return self.window.hop or self.window.frames

    def count(self, length: int) -> int:
        """How many windows a clip of `length` frames has."""
        if self.window.sampling == "segments":
            return 1
        hops, remainder = divmod(int(self.spare(np.array(length))), self._hop)
        return 1 + hops + bool(remainder and self.window.remainder == "cover")

    def starts(self, length: int) -> np.ndarray:
        """Where they start, in strides."""
        return self._start_of(np.arange(self.count(length)), length)

    def _start_of(self, numbers: np.ndarray, length: int) -> np.ndarray:
        return np.minimum(numbers * self._hop, self.spare(np.array(length)))

    def spare(self, lengths: np.ndarray) -> np.ndarray:
        """How many strides a window can move, in clips of these lengths."""
        return np.maximum(0, ((lengths + 1e-6) / self._stride).astype(int) - self.window.frames)

    def indices(self, length: int, number: int) -> list[int]:
        """The frames of one window that a clip is scored on: the centre of each of its stretches."""
        return self.frames_at(np.array(length), self._start_of(np.array(number), length), 0.5).tolist()

    def frames_at(self, lengths: np.ndarray, starts: np.ndarray, offsets: np.ndarray | float) -> np.ndarray:
        """The frames of many windows, `[..., frames]`. `offsets` say where each lies in its stretch, from 0 to 1."""
        frames, lengths = self.window.frames, lengths[..., None]
        steps = starts[..., None] + np.arange(frames) + offsets
        places = steps * np.maximum(lengths, frames) / frames
        if self.window.sampling == "consecutive":
            places = np.where(lengths >= self.span, steps * self._stride, places)
        return np.minimum(places, lengths - 1).astype(int)

    def sampled(self, length: int) -> list[int]:
        """The frames that a clip is scored on, each once."""
        return np.unique(self.frames_at(np.array(length), self.starts(length), 0.5)).tolist()

    def cut(self, clip: Clip, numbers: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        """The windows that a clip is scored on, or those with these `numbers`. Its frames must be of one shape."""
        starts = self.starts(len(clip))
        windows = self.frames_at(np.array(len(clip)), starts if numbers is None else starts[list(numbers)], 0.5)
        wanted = np.unique(windows).tolist()
        coming, held = zip(wanted, clip.read(wanted), strict=True), dict[int, np.ndarray]()
        for indices in windows.tolist():
            held = {index: frame for index, frame in held.items() if index >= indices[0]}
            held.update(itertools.islice(coming, len(set(indices) - set(held))))
            yield np.stack([held[index] for index in indices])


def spread(length: int, count: int) -> list[int]:
    """Up to `count` places, from the middles of equal parts."""
    count = min(count, length)
    return [(2 * number + 1) * length // (2 * count) for number in range(count)]
