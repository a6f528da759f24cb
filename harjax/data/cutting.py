"""Decodes a recording once, however many samples are cut from it."""

import itertools
import math
import zlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from harjax.data.codec import encode_picture, pixels_of
from harjax.data.index import Span, Stream, VideoInfo
from harjax.data.signatures import Sketcher
from harjax.video.damage import describe_damage, is_ruined
from harjax.video.footage import Footage, FrameError, VideoError
from harjax.video.timing import resample, tick_at

_OVERSHOOT_SECONDS = 1.0  # lists round their last time up


@dataclass(frozen=True)
class Recording:
    streams: Mapping[Stream, Footage]
    videos: Sequence[VideoInfo]
    origins: Sequence[str]  # for each video, the line of a list that asked for it, or ""


class Cut(NamedTuple):
    """The rows of a spool that a span holds. If there are none, or damage has cost some, `problem` says why."""

    rows: range
    problem: str = ""


class SpooledStream:
    """One stream's encoded pictures, held in a file until it is known which samples they make.

    So a damaged sample leaves nothing behind, and the pictures take no memory at any length.
    """

    def __init__(self, spool: IO[bytes], fps: float) -> None:
        self._spool, self._fps = spool, fps
        self._places: list[tuple[int, int]] = []  # each row's offset and size
        self._ticks: list[int] = []  # of each row
        self._lost: list[int] = []  # the ticks whose frames cannot be decoded
        self._causes: dict[int, str] = {}  # for those of them that are images
        self._sketcher = Sketcher()
        self._start, self._end = 0.0, 0  # the first frame's time, and the tick after the last frame
        self._problem: str | None = None
        self.rate: float | None = None

    def decode(self, stream: Stream, footage: Footage, spans: Sequence[Span | None], short_side: int) -> None:
        """Encodes the frames that any span covers."""
        try:
            with footage.open(short_side) as reader:
                self.rate, timed = reader.rate, reader.timed()
                self._start, _ = first = next(timed)
                ahead, wanted_until = sorted(map(self._ticks_of, spans), reverse=True), -math.inf
                for tick, frame in resample(itertools.chain([first], timed), reader.rate, self._fps):
                    while ahead and ahead[-1][0] <= tick:
                        wanted_until = max(wanted_until, ahead.pop()[1])
                    self._end = tick + 1
                    if tick >= wanted_until:
                        if not ahead:
                            break
                    elif frame is None:
                        self._lost.append(tick)
                    else:
                        try:
                            self._add(tick, pixels_of(reader, frame, stream), stream)
                        except FrameError as error:
                            self._lost.append(tick)
                            self._causes[tick] = f" ({error.reason})"
        except VideoError as error:
            self._problem = error.reason

    def cut(self, span: Span | None) -> Cut:
        first, end = self._ticks_of(span)
        if end > self._end:
            if self._problem:
                return Cut(range(0), self._problem)
            if first >= self._end or self._end + _OVERSHOOT_SECONDS * self._fps < end < math.inf:
                return Cut(range(0), f"it runs past the end of the recording, at {self._end / self._fps:.1f} s")
        rows = range(bisect_left(self._ticks, first), bisect_left(self._ticks, end))
        if lost := bisect_left(self._lost, end) - bisect_left(self._lost, first):
            cause = self._causes.get(self._lost[bisect_left(self._lost, first)], "")
            return Cut(range(0) if is_ruined(lost, len(rows)) else rows, describe_damage(lost, len(rows)) + cause)
        if rows:
            return Cut(rows)
        is_early = end <= tick_at(self._start, self._start, self._fps)
        return Cut(rows, f"the pictures only start at {self._start:.1f} s" if is_early else "the recording is paused")

    def image(self, row: int) -> bytes:
        offset, size = self._places[row]
        self._spool.seek(offset)
        return self._spool.read(size)

    def sketches(self, rows: range) -> np.ndarray:
        return self._sketcher.sketches()[rows.start : rows.stop]

    def checksum(self, rows: range) -> int:
        crc = 0
        for row in rows:
            crc = zlib.crc32(self.image(row), crc)
        return crc

    def _add(self, tick: int, pixels: np.ndarray | list[np.ndarray], stream: Stream) -> None:
        self._places.append((self._spool.tell(), self._spool.write(encode_picture(pixels, stream))))
        self._ticks.append(tick)
        if stream != "keypoints":
            self._sketcher.add(pixels)

    def _ticks_of(self, span: Span | None) -> tuple[int, float]:
        """The first tick of a span, and the one after its last. It holds at least one."""
        start, end = span or (self._start, None)
        first = tick_at(start, self._start, self._fps)
        return first, math.inf if end is None else max(first + 1, tick_at(end, self._start, self._fps))
