"""The times of a video's frames, for the keypoints, masks and frame numbers that refer to them."""

from collections.abc import Sequence
from typing import NamedTuple

from harjax.video.decode import VideoReader
from harjax.video.footage import Footage


class FrameTimes(NamedTuple):
    times: Sequence[float]
    rate: float | None

    def of(self, number: int, fps: float) -> float:
        """When the frame of that number, from 0, is shown. `fps` is for footage that has no clock."""
        if self.rate is None or not self.times:
            return number / (self.rate or fps)
        return self.times[min(number, len(self.times) - 1)] + max(0, number - len(self.times) + 1) / self.rate


def frame_times(video: Footage, decode: bool = False) -> FrameTimes:
    """Unless told to `decode`, it takes a video file's packets for its frames, as they nearly always are."""
    with video.open() as reader:
        if isinstance(reader, VideoReader) and not decode:
            return FrameTimes(reader.times(), reader.rate)
        return FrameTimes([time for time, _ in reader.timed()], reader.rate)


def times_of_rows(video: Footage, rows: int, may_stop_early: bool = False) -> list[float]:
    """The time of each row of what another tool made from a video, one row a frame."""
    if len((found := frame_times(video)).times) != rows:
        found = frame_times(video, decode=True)
    times, rate = found.times, found.rate or 1
    if may_stop_early and rows < len(times):
        return list(times[:rows])
    slack = max(2, rows // 50)  # decoders differ a little at a video's ends
    # A tool that reads through the `ffmpeg` command gets frames repeated or dropped to a steady rate.
    misfits = {start: abs(round((times[-1] - start) * rate) + 1 - rows) for start in (times[0], 0)}
    start = min(misfits, key=misfits.__getitem__)
    if abs(len(times) - rows) <= min(slack, misfits[start]):
        return [found.of(row, rate) for row in range(rows)]
    if misfits[start] <= slack:
        return [start + row / rate for row in range(rows)]
    raise ValueError(f"it has {rows:,} frames, and {video.path.name} has {len(times):,}, so their times are unknown")
