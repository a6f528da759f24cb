"""The one decoder: any video file to upright RGB frames with square pixels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideDataType
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from harjax.errors import HarjaxError
from harjax.video import timing
from harjax.video.resize import capped_size, resize
from harjax.video.truncation import is_cut_short

SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".avi", ".divx", ".mkv", ".webm", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".flv", ".ogv", ".mxf", ".dv", ".rm", ".rmvb", ".gif"),
    *(".h264", ".h265", ".hevc", ".m2v", ".y4m"),
}
# Left to itself, FFmpeg shows a text file as a video, and follows playlists to other files and addresses.
_CONTAINERS = "asf,avi,dv,flv,gif,h264,hevc,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg,rm,yuv4mpegpipe"
# PyAV 18 fails on metadata that is not UTF-8 without this argument, and PyAV 19 has dropped it.
_OPEN_ARGUMENTS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


class VideoError(HarjaxError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot read {path}: {reason}.")
        self.reason = reason


class Video:
    """An open file. Decoding gives raw frames, and only those that reach `picture` pay for conversion."""

    def __init__(self, path: Path, container: InputContainer, short_side: int | None) -> None:
        streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
        if not streams:
            raise VideoError(path, "it has no video stream")
        best = container.streams.best("video")
        self._stream = next((stream for stream in streams if stream is best), streams[0])
        if self._stream.codec_context is None:
            raise VideoError(path, "its codec is not supported")
        self._path, self._container, self._short_side = path, container, short_side
        self._reformatter = VideoReformatter()
        self._size: tuple[int, int] | None = None
        rates = (self._stream.average_rate, self._stream.guessed_rate)
        self.rate = next((float(rate) for rate in rates if rate and timing.is_frame_rate(float(rate))), 25.0)

    def frames(self, fps: float | None = None) -> Iterator[av.VideoFrame]:
        """Every frame, or with `fps` the one on show at each tick."""
        if fps is None:
            return self._decode()
        times = timing.repair_times(((frame.time, frame) for frame in self._decode()), self.rate)
        return timing.resample(times, self.rate, fps)

    def picture(self, frame: av.VideoFrame) -> np.ndarray:
        """uint8 RGB `[H, W, 3]`. The first frame sets the size, even if the stream changes it later."""
        rgb = self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        assert self._size is not None
        return resize(np.ascontiguousarray(_upright(rgb, frame)), *self._size)

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux(self._stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if self._size is not None:
                    raise
                continue  # a recording that starts between two key frames
            for frame in frames:
                self._size = self._size or self._shown_size(frame)
                yield frame
        if self._size is None:
            raise VideoError(self._path, "it holds no frames")

    def _shown_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width = max(1, round(frame.width * float(self._stream.sample_aspect_ratio or 1)))
        height, width = _upright(np.empty((frame.height, width, 0)), frame).shape[:2]
        return capped_size(height, width, self._short_side)


def _upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Applies the quarter turns and mirroring of the display matrix."""
    matrix = frame.side_data.get(SideDataType.DISPLAYMATRIX)
    if matrix is None:
        return pixels
    (across, x_to_y, _), (y_to_x, down, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
    if abs(x_to_y) > abs(across):
        pixels, down, across = pixels.swapaxes(0, 1), x_to_y, y_to_x
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


@contextmanager
def open_video(path: Path, short_side: int | None = None) -> Iterator[Video]:
    """Any failure of FFmpeg inside the block becomes a `VideoError`."""
    if not path.is_file():
        raise VideoError(path, "it is not a file" if path.exists() else "there is no such file")
    if path.stat().st_size == 0:
        raise VideoError(path, "the file is empty")
    if not os.access(path, os.R_OK):
        raise VideoError(path, "permission is denied")
    with path.open("rb") as file:
        if is_cut_short(file):
            raise VideoError(path, "it is truncated")
        try:
            container = av.open(file, "r", options={"format_whitelist": _CONTAINERS}, **_OPEN_ARGUMENTS)
        except (av.FFmpegError, OSError) as error:
            raise VideoError(path, "it is not a video, or its header is damaged") from error
        with container:
            try:
                yield Video(path, container, short_side)
            except av.FFmpegError as error:
                raise VideoError(path, f"it is damaged ({error.strerror})") from error


def read_video(path: str | os.PathLike[str]) -> np.ndarray:
    """Every frame of a video, upright, as uint8 RGB `[T, H, W, 3]`."""
    with open_video(Path(path)) as video:
        return np.stack([video.picture(frame) for frame in video.frames()])
