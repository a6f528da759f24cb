"""A video at one frame rate and size cap, wherever its frames are kept."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from harjax.video.damage import intact
from harjax.video.footage import Footage, Reader
from harjax.video.framing import Framing
from harjax.video.resize import capped
from harjax.video.timing import resample, resample_steady


class Clip(Protocol):
    def __len__(self) -> int: ...

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        """The frames at `indices`, which never go down: uint8 RGB, or whatever a stage has made of them.

        With `at_least`, as in training, a source may save time: by rounding more, and by giving smaller frames, down
        to that many pixels a side.
        """


class FileClip:
    """Decodes twice, to count the frames and then to pick them, so its memory is flat at any length."""

    def __init__(self, footage: Footage, fps: float, short_side: int) -> None:
        self._footage, self._fps, self._short_side = footage, fps, short_side
        with self._footage.open() as video:
            ticks = (None if frame is None else tick for tick, frame in self._ticked(video))
            self.ticks = np.fromiter(intact(footage.path, ticks), int)  # when a player shows each frame

    def __len__(self) -> int:
        return len(self.ticks)

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        with self._footage.open(self._short_side) as video:
            frames = enumerate(frame for _, frame in self._ticked(video) if frame is not None)
            place, frame = next(frames)
            for index in indices:
                while place < index:
                    place, frame = next(frames)
                yield video.picture(frame)

    def _ticked(self, video: Reader) -> Iterator[tuple[int, Any]]:
        return resample(video.timed(), video.rate, self._fps)


@dataclass(frozen=True)
class LazyClip:
    """A clip whose rows a function gives when they are read."""

    length: int
    rows: Callable[[Sequence[int]], Iterator[np.ndarray]]

    def __len__(self) -> int:
        return self.length

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        return self.rows(indices)


def mapped(clip: Clip, stage: Callable[[Iterator[np.ndarray]], Iterator[np.ndarray]]) -> Clip:
    """A clip whose frames go through a stage as they are read."""
    return LazyClip(len(clip), lambda indices: stage(clip.read(indices)))


class ArrayClip(LazyClip):
    """Frames in memory. Given a `length`, it is a sparse frame buffer: only the sampled frames are kept, by number."""

    def __init__(self, frames: np.ndarray | Sequence[np.ndarray] | Mapping[int, np.ndarray], length: int = 0) -> None:
        super().__init__(length or len(frames), functools.partial(map, frames.__getitem__))


class SelectedClip:
    """Some of a clip's frames, in order."""

    def __init__(self, clip: Clip, places: Sequence[int]) -> None:
        self._clip, self._places = clip, places

    def __len__(self) -> int:
        return len(self._places)

    def part(self, frames: range) -> Self:
        part = copy.copy(self)
        part._places = self._places[frames.start : frames.stop]
        return part

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        return self._clip.read([self._places[index] for index in indices], at_least)


class ConformedClip(SelectedClip):
    """A clip that runs at `rate`, brought to a run's frame rate and size cap."""

    def __init__(self, clip: Clip, rate: float, fps: float, short_side: int | None) -> None:
        places, self._short_side = range(len(clip)), short_side
        super().__init__(clip, places if rate == fps else list(resample_steady(places, rate, fps)))

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        frames = super().read(indices, at_least)
        return frames if self._short_side is None else (capped(frame, self._short_side) for frame in frames)


@dataclass(frozen=True)
class DescribedClip:
    """What clip features made of a clip, and of its mirror image."""

    rows: Clip
    mirrored: Clip | None
    speed: float = 0.0  # in body heights a second

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        return self.rows.read(indices)


@dataclass(frozen=True)
class FramedClip:
    clip: Clip
    framing: Framing

    def __len__(self) -> int:
        return len(self.clip)

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        return (self.framing(frame, quick=at_least is not None) for frame in self.clip.read(indices, at_least))
