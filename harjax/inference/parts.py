"""A video much longer than the training clips is judged in parts of their length."""

import functools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from harjax.data.index import Index
from harjax.errors import HarjaxError
from harjax.runs.own_data import find_own_data, find_videos
from harjax.runs.run import Run
from harjax.video.clips import ArrayClip, Clip

_ALWAYS_WHOLE_SECONDS = 5.0
# For a run that records no limit. They lie far out, so that its ordinary clips keep their answers.
_LEAST_LIMIT_SECONDS, _LIMIT_IN_CLIPS = 20, 10


def longest_whole(seconds: Sequence[float]) -> float:
    """The longest video to judge whole, after training on clips of these lengths. A few long ones do not count."""
    return max(_ALWAYS_WHOLE_SECONDS, 2 * sorted(seconds)[len(seconds) * 19 // 20])


class ClipLengths:
    """How long a run's training clips were."""

    def __init__(self, run: Run, directory: Path) -> None:
        self._run, self._directory = run, directory

    @functools.cached_property
    def usual_seconds(self) -> float | None:
        """The median. A run of format version 1 knows it only while its data is there."""
        if self._run.clip_seconds:
            return self._run.clip_seconds
        try:
            index = Index.open(find_own_data(self._run, self._directory))
            videos = find_videos(self._run.train, index)[0]
            return statistics.median(max(video.lengths.values()) for video in videos) / index.fps
        except (HarjaxError, statistics.StatisticsError):
            return None

    def parts(self, length: int) -> list[range]:
        """The frames of each part of a video. They are of one length, and overlap as far as it takes to cover it."""
        run, whole = self._run, [range(length)]
        if length <= (run.longest_whole_seconds or _LEAST_LIMIT_SECONDS) * run.fps or not self.usual_seconds:
            return whole
        size = max(1, round(self.usual_seconds * run.fps))
        if not run.longest_whole_seconds and length <= _LIMIT_IN_CLIPS * size:
            return whole
        starts = np.linspace(0, length - size, math.ceil(length / size)).round().astype(int).tolist()
        return [range(start, start + size) for start in starts]


def read_parts(clip: Clip, parts: Sequence[range], needed: Callable[[int], Sequence[int]]) -> Iterator[Clip]:
    """Reads `clip` once, and holds of one part at a time the frames that are `needed` of a clip of its length."""
    offsets = needed(len(parts[0]))
    wanted = sorted({part.start + offset for part in parts for offset in offsets})
    coming, held = zip(wanted, clip.read(wanted), strict=True), dict[int, np.ndarray]()
    for part in parts:
        held = {index: frame for index, frame in held.items() if index >= part.start}
        while part.start + offsets[-1] not in held:
            index, held[index] = next(coming)
        yield ArrayClip({offset: held[part.start + offset] for offset in offsets}, len(part))
