"""The one decoder: any video file to upright RGB frames with square pixels."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideDataType
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from harjax.video import hdr, timing
from harjax.video.containers import DECODER_OPTIONS, open_container
from harjax.video.footage import Footage, VideoError, file_sha256, require_readable, require_sane_size
from harjax.video.images import FrameImages
from harjax.video.resize import capped_size, resize
from harjax.video.truncation import is_cut_short

_UNSTAMPED = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # streams whose only clock is their frames' arrival
_BT601, _FULL_RANGE = (2, 5, 6), 2  # H.273's codes, with 2 for unstated, and FFmpeg's


@dataclass(frozen=True)
class VideoFile:
    path: Path

    @contextmanager
    def open(self, short_side: int | None = None) -> Iterator["VideoReader"]:
        require_readable(self.path)
        with self.path.open("rb") as file:
            if is_cut_short(file):
                raise VideoError(self.path, "it is truncated")
            try:
                container = open_container(file)
            except (av.FFmpegError, OSError) as error:
                raise VideoError(self.path, "it is not a video, or its header is damaged") from error
            with container:
                try:
                    yield VideoReader(self.path, container, short_side)
                except av.FFmpegError as error:
                    raise VideoError(self.path, f"it is damaged ({error.strerror})") from error

    def sha256(self) -> str:
        return file_sha256(self.path)


class VideoReader:
    """Of a live stream, it passes over damaged packets, and holds no frames back."""

    def __init__(self, path: Path, container: InputContainer, short_side: int | None, is_live: bool = False) -> None:
        streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
        if not streams:
            raise VideoError(path, "it has no video stream")
        best = container.streams.best("video")
        self._stream = next((stream for stream in streams if stream is best), streams[0])
        if (decoder := self._stream.codec_context) is None:
            raise VideoError(path, "its codec is not supported")
        require_sane_size(path, decoder.height, decoder.width)
        decoder.options = dict(DECODER_OPTIONS)
        self._path, self._container, self._short_side = path, container, short_side
        self._is_live, self.key_frames_only = is_live, False
        self._reformatter = VideoReformatter()
        self._size: tuple[int, int] | None = None
        self._matrix: np.ndarray | None = None
        rates = (self._stream.average_rate, self._stream.guessed_rate)
        self.rate = next((float(r) for r in rates if r and timing.is_frame_rate(float(r))), timing.DEFAULT_FPS)

    def frames(self, fps: float | None = None, longest_pause: float = timing.LONGEST_PAUSE) -> Iterator[av.VideoFrame]:
        if fps is None:
            return self._decode()
        is_unstamped = self._is_live and self._container.format.name in _UNSTAMPED
        times = timing.repair_times(
            ((time.monotonic() if is_unstamped else frame.time, frame) for frame in self._decode()),
            self.rate,
            longest_pause,
            self._is_live,
        )
        return timing.resample(times, self.rate, fps)

    def picture(self, frame: av.VideoFrame) -> np.ndarray:
        assert self._size is not None
        is_hdr = frame.color_trc in (hdr.PQ, hdr.HLG)
        rgb = self._reformatter.reformat(frame, format="rgb48le" if is_hdr else "rgb24", threads=1).to_ndarray()
        turned = _upright(np.empty((*self._size, 0)), self._matrix).shape
        # Turning and tone mapping are cheaper after the picture has shrunk.
        rgb = np.ascontiguousarray(_upright(resize(rgb, turned[0], turned[1]), self._matrix))
        return hdr.to_sdr(rgb, frame.color_trc) if is_hdr else rgb

    def planes(self, frame: av.VideoFrame) -> list[np.ndarray] | None:
        is_plain = frame.format.name == "yuv420p" and frame.colorspace in _BT601 and frame.color_range != _FULL_RANGE
        is_as_shown = self._matrix is None and self._size == (frame.height, frame.width)
        if not is_plain or not is_as_shown or frame.color_trc in (hdr.PQ, hdr.HLG) or (frame.height | frame.width) & 1:
            return None
        planes: Any = frame.planes  # NumPy's types for Python 3.11 do not know them as buffers
        y, cb, cr = (np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in planes)
        return [_stretch(y, 16, 0, 255 / 219), _stretch(cb, 128, 128, 255 / 224), _stretch(cr, 128, 128, 255 / 224)]

    def _decode(self) -> Iterator[av.VideoFrame]:
        skipping = False
        for packet in self._container.demux(self._stream):
            # Once a frame is skipped, those up to the next key frame cannot be decoded.
            if skipping := not packet.is_keyframe and (skipping or self.key_frames_only):
                continue
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if self._size is not None and not self._is_live:
                    raise
                continue  # a recording that starts between two key frames
            for frame in frames:
                require_sane_size(self._path, frame.height, frame.width)
                if self._size is None:
                    self._take_geometry(frame)
                yield frame
        if self._size is None:
            raise VideoError(self._path, "it holds no frames that can be decoded")

    def _take_geometry(self, frame: av.VideoFrame) -> None:
        if matrix := frame.side_data.get(SideDataType.DISPLAYMATRIX):
            self._matrix = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
        width = max(1, round(frame.width * float(self._stream.sample_aspect_ratio or 1)))
        require_sane_size(self._path, frame.height, width)
        height, width = _upright(np.empty((frame.height, width, 0)), self._matrix).shape[:2]
        self._size = capped_size(height, width, self._short_side)


def _stretch(plane: np.ndarray, old_zero: int, new_zero: int, gain: float) -> np.ndarray:
    """Video's limited range to JPEG's full one, rounded and clipped."""
    return cv2.addWeighted(plane, gain, plane, 0, new_zero - gain * old_zero)


def _upright(pixels: np.ndarray, matrix: np.ndarray | None) -> np.ndarray:
    """Applies the quarter turns and mirroring of a display matrix."""
    if matrix is None:
        return pixels
    (across, x_to_y, _), (y_to_x, down, _), _ = matrix
    if abs(x_to_y) > abs(across):
        pixels, down, across = pixels.swapaxes(0, 1), x_to_y, y_to_x
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def footage_at(path: Path) -> Footage:
    """A video file, or a folder of frame images."""
    return FrameImages.in_folder(path) if path.is_dir() else VideoFile(path)


def read_video(path: str | os.PathLike[str]) -> np.ndarray:
    """Every frame of a video or of a folder of images, upright, as uint8 RGB `[T, H, W, 3]`."""
    with footage_at(Path(path)).open() as reader:
        return np.stack([reader.picture(frame) for frame in reader.frames()])
