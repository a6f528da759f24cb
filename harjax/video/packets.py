"""A video stream's packets, and what their timestamps tell without decoding: the frame rate and the frames' times."""

import itertools
from collections import deque
from collections.abc import Iterator

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from harjax.video import timing
from harjax.video.holes import Holes

# The rate is measured on packets that are read ahead, and then decoded as usual.
_FEW_PACKETS, _MOST_PACKETS, _MOST_BYTES = 12, 3000, 32 << 20
_TRAILER_BYTES = 512
_INTERLACED = (2, 3, 4, 5)  # FFmpeg's field orders


class Packets:
    """`origin` is the timestamp at which a player's clock shows 0, which is when the first stream starts."""

    def __init__(self, container: InputContainer, stream: VideoStream, is_live: bool) -> None:
        self._container, self._stream = container, stream
        self._holes = Holes(container, stream)
        self._coming, self._ahead = self._demux(), deque[av.Packet]()
        self._error: av.FFmpegError | None = None
        self._is_raw = Flags.no_timestamps in Flags(container.format.flags)
        self._is_avi = container.format.name == "avi"
        self._unit = float(stream.time_base or 0)
        # FFmpeg gives any raw stream an average of 25, whatever its own header says.
        rates = (None if self._is_raw else stream.average_rate, stream.codec_context.framerate, stream.guessed_rate)
        self._stated = [float(rate) for rate in rates if rate and timing.is_frame_rate(float(rate))]
        self.rate = timing.measure_rate([], self._stated) if is_live or self._is_raw else self._measure_rate()
        self.origin = None if is_live or container.start_time is None else container.start_time / av.time_base

    def __iter__(self) -> Iterator[av.Packet]:
        """An empty packet stands for a frame that is lost."""
        return self._holes.filled(self._read(), 1 / (self.rate * self._unit or 1))

    def _read(self) -> Iterator[av.Packet]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._coming
        if self._error:
            raise self._error

    def seconds(self, stamp: int | None) -> float | None:
        """A decoded frame's timestamp. An AVI stores none, and FFmpeg's are late by the frames that it holds back."""
        if stamp is None or self._is_raw:
            return None
        return (stamp - self._is_avi * self._stream.codec_context.reorder_depth) * self._unit

    def times(self) -> list[float]:
        """When each frame is shown, taking a packet for a frame. It uses the packets up."""
        shown = itertools.dropwhile(lambda packet: not packet.is_keyframe, self)
        stamps = (
            (packet.dts * self._unit if self._is_avi and packet.dts is not None else self.seconds(packet.pts), None)
            for packet in shown
            if not packet.is_discard
        )
        return [time for time, _ in timing.repair_times(stamps, self.rate, self.origin)]

    def _demux(self) -> Iterator[av.Packet]:
        """An error is kept until the packets before it have been used."""
        end = 0
        try:
            for packet in self._holes.demux():
                if packet.size:
                    end = (packet.pos or 0) + packet.size
                    yield packet
        except av.FFmpegError as error:
            if not 0 <= (self._container.size or 0) - end <= _TRAILER_BYTES:  # a trailer holds no frame
                self._error = error

    def _measure_rate(self) -> float:
        # Where the header counts the frames, its average holds for the whole file.
        average = float(self._stream.average_rate or 0) if self._stream.frames else 0
        if (rate := self._rate_of_first(_FEW_PACKETS)) == average:
            return rate
        rate = self._rate_of_first(_MOST_PACKETS)
        is_faster_later = not self._is_avi and len(self._ahead) < self._stream.frames
        # An interlaced stream may have a packet for each field.
        has_fields = self._stream.codec_context.field_order in _INTERLACED and self._stated
        if has_fields and round(rate / self._stated[0], 1) == 2:
            return self._stated[0]
        return max(rate, average) if is_faster_later and timing.is_frame_rate(average) else rate

    def _rate_of_first(self, count: int) -> float:
        size = sum(packet.size for packet in self._ahead)
        while len(self._ahead) < count and size < _MOST_BYTES and (packet := next(self._coming, None)) is not None:
            self._ahead.append(packet)
            size += packet.size
        shown = [packet.pts * self._unit for packet in self._ahead if packet.pts is not None]
        if self._is_avi or len(shown) < len(self._ahead):
            stamps = np.array([packet.dts for packet in self._ahead], float) * self._unit
        else:
            stamps = np.array(
                [stamp for stamp, _ in timing.sort_stamps(zip(shown, shown, strict=True), timing.DEFAULT_FPS)]
            )
        return timing.measure_rate(np.diff(stamps), self._stated, self._unit)
