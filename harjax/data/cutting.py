"""Decodes a recording once, however many samples are cut from it."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from harjax.data.codec import encode_picture, pixels_of
from harjax.data.index import Span, Stream, VideoInfo
from harjax.data.signatures import Sketcher
from harjax.video.footage import Footage, VideoError
from harjax.video.timing import LONGEST_PAUSE

_DAY = 86_400.0
_OVERSHOOT_SECONDS = 1.0  # lists round their last time up


@dataclass(frozen=True)
class Recording:
    streams: Mapping[Stream, Footage]
    videos: Sequence[VideoInfo]
    origins: Sequence[str]  # for each video, the line of a list that asked for it, or ""


class SpooledStream:
    """One stream's encoded pictures, held in a file until it has decoded without fault.

    So a damaged recording leaves nothing behind, and memory is flat at any length.
    """

    def __init__(self, spool: IO[bytes], fps: float) -> None:
        self._spool, self._fps = spool, fps
        self._places: dict[int, tuple[int, int, int]] = {}  # a picture's offset, its size, and its sketch's row
        self._sketcher = Sketcher()
        self._length = 0
        self._problem: str | None = None
        self.rate: float | None = None

    def decode(self, stream: Stream, footage: Footage, spans: Sequence[Span | None], short_side: int) -> None:
        """Encodes the frames that any span covers."""
        ahead = sorted(map(self._ticks, spans), reverse=True)
        wanted_until: float = 0
        # A list's times are those that a player shows, pauses and all.
        longest_pause = _DAY if any(spans) else LONGEST_PAUSE
        try:
            with footage.open(short_side) as reader:
                self.rate = reader.rate
                for number, frame in enumerate(reader.frames(self._fps, longest_pause)):
                    while ahead and ahead[-1][0] <= number:
                        wanted_until = max(wanted_until, ahead.pop()[1])
                    self._length = number + 1
                    if number < wanted_until:
                        pixels = pixels_of(reader, frame, stream)
                        image = encode_picture(pixels, stream)
                        self._places[number] = self._spool.tell(), self._spool.write(image), len(self._places)
                        if stream != "keypoints":
                            self._sketcher.add(pixels)
                    elif not ahead:
                        break
        except VideoError as error:
            self._problem = error.reason

    def cut(self, span: Span | None) -> range | str:
        """The numbers of a span's frames, or why it has none."""
        first, end = self._ticks(span)
        if end <= self._length:  # damage later on does not touch it
            return range(first, int(end))
        if self._problem:
            return self._problem
        if first >= self._length or self._length + _OVERSHOOT_SECONDS * self._fps < end < math.inf:
            return f"it runs past the end of the recording, at {self._length / self._fps:.1f} s"
        return range(first, self._length)

    def image(self, number: int) -> bytes:
        offset, size, _ = self._places[number]
        self._spool.seek(offset)
        return self._spool.read(size)

    def sketches(self, numbers: range) -> np.ndarray:
        first = self._places[numbers[0]][2]
        return self._sketcher.sketches()[first : first + len(numbers)]

    def checksum(self, numbers: range) -> int:
        crc = 0
        for number in numbers:
            crc = zlib.crc32(self.image(number), crc)
        return crc

    def _ticks(self, span: Span | None) -> tuple[int, float]:
        """The first tick of a span, and the one after its last. It holds at least one."""
        start, end = span or (0, None)
        first = round(start * self._fps)
        return first, math.inf if end is None else max(first + 1, round(end * self._fps))
