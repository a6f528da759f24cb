"""The one decoder: any video file to frames on a player's clock."""

import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from harjax.video import timing
from harjax.video.containers import DECODER_OPTIONS, open_container
from harjax.video.depth import Levels
from harjax.video.footage import VideoError, file_sha256, require_readable, require_sane_size
from harjax.video.packets import Packets
from harjax.video.pictures import Converter
from harjax.video.truncation import is_cut_short

_UNSTAMPED = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # streams whose only clock is their frames' arrival
_LONGEST_LIVE_STEP = 20.0  # seconds in a live stream's own clock; a longer step is that clock being set
_TRUNCATED = "it is truncated"


@dataclass(frozen=True)
class VideoFile:
    path: Path

    @contextmanager
    def open(self, short_side: int | None = None) -> Iterator["VideoReader"]:
        require_readable(self.path)
        with self.path.open("rb") as file:
            is_truncated = is_cut_short(file)
            try:
                container = open_container(file)
            except (av.FFmpegError, OSError) as error:
                reason = _TRUNCATED if is_truncated else "it is not a video, or its header is damaged"
                raise VideoError(self.path, reason) from error
            with container:
                try:
                    yield VideoReader(self, container, short_side, is_truncated=is_truncated)
                except av.FFmpegError as error:
                    reason = _TRUNCATED if is_truncated else f"it is damaged ({error.strerror})"
                    raise VideoError(self.path, reason) from error

    def sha256(self) -> str:
        return file_sha256(self.path)


class VideoReader:
    """Of a live stream, it passes over damaged packets, and holds no frames back.

    A truncated file gives its frames as far as they go, and then fails.
    """

    def __init__(
        self,
        file: VideoFile | None,
        container: InputContainer,
        short_side: int | None,
        is_live: bool = False,
        is_truncated: bool = False,
    ) -> None:
        self._file, path = file, file.path if file else Path("the stream")
        streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
        if not streams:
            raise VideoError(path, _TRUNCATED if is_truncated else "it has no video stream")
        best = container.streams.best("video")
        self._stream = next((stream for stream in streams if stream is best), streams[0])
        if (decoder := self._stream.codec_context) is None:
            raise VideoError(path, "its codec is not supported")
        require_sane_size(path, decoder.height, decoder.width)
        decoder.options = dict(DECODER_OPTIONS)
        self._path, self._short_side, self._is_live, self._is_truncated = path, short_side, is_live, is_truncated
        self._is_unstamped = is_live and container.format.name in _UNSTAMPED
        self._starts_whole = container.format.name.startswith(("mov", "matroska"))
        self._packets = Packets(container, self._stream, is_live)
        self._converter: Converter | None = None
        self.rate, self.key_frames_only = self._packets.rate, False

    def frames(self) -> Iterator[av.VideoFrame | None]:
        return (frame for _, frame in self._decode())

    def timed(self) -> Iterator[tuple[float, av.VideoFrame | None]]:
        stamped = (
            (time.monotonic() if self._is_unstamped else self._packets.seconds(stamp), frame)
            for stamp, frame in self._decode()
        )
        longest_step = _LONGEST_LIVE_STEP if self._is_live else timing.LONGEST_STEP
        return timing.repair_times(stamped, self.rate, self._packets.origin, longest_step, self._is_live)

    def times(self) -> list[float]:
        """The times that `timed` gives, but for a few unusual streams, at a small part of its cost."""
        return self._packets.times()

    def picture(self, frame: av.VideoFrame) -> np.ndarray:
        assert self._converter
        is_deep = frame.format.name.startswith(("gray14", "gray16", "grayf32")) and self._file
        return self._converter.picture(frame, self._levels if is_deep else None)

    def planes(self, frame: av.VideoFrame) -> list[np.ndarray] | None:
        assert self._converter
        return self._converter.planes(frame)

    @functools.cached_property
    def _levels(self) -> Levels:
        """Thermal cameras use a sliver of their 16 bits, which takes a pass over the file to find."""
        assert self._file
        with self._file.open() as again:
            return Levels.of(frame.to_ndarray() for frame in again.frames() if frame)

    def _decode(self) -> Iterator[tuple[int | None, av.VideoFrame | None]]:
        """Each frame with its timestamp. A packet that is bad or skipped spoils those up to the next key frame."""
        skipping = False
        for packet in self._packets:
            if not (skipping := not packet.is_keyframe and (skipping or self.key_frames_only)):
                try:
                    if packet.size:
                        yield from map(self._checked, packet.decode())
                        continue
                except av.FFmpegError:
                    if self._is_live or not (self._converter or packet.is_keyframe or self._starts_whole):
                        continue  # a recorded stream may start between two key frames
                skipping = True
                for stamp, frame in self._drain():
                    yield stamp, None if stamp is not None and stamp > (packet.pts or stamp) else frame
            if not self._is_live and not packet.is_discard:
                yield packet.pts, None
        yield from self._drain()
        if self._is_truncated or not self._converter:
            raise VideoError(self._path, _TRUNCATED if self._is_truncated else "it holds no frames that can be decoded")

    def _drain(self) -> list[tuple[int | None, av.VideoFrame]]:
        """The frames that the decoder still holds. It then starts afresh."""
        frames = self._stream.decode(None)
        self._stream.codec_context.flush_buffers()
        return [*map(self._checked, frames)]

    def _checked(self, frame: av.VideoFrame) -> tuple[int | None, av.VideoFrame]:
        require_sane_size(self._path, frame.height, frame.width)
        if not self._converter:
            aspect = float(self._stream.sample_aspect_ratio or 1)
            self._converter = Converter(self._path, frame, aspect, self._short_side)
        return frame.pts, frame
