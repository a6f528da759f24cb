"""A webcam or a stream, as frames on a steady clock. A connection that is cut is opened again."""

import sys
import threading
import time
from collections.abc import Iterator

import av
from av.container import InputContainer

from harjax.errors import HarjaxError
from harjax.progress import note
from harjax.video.addresses import is_webcam, shown
from harjax.video.containers import DECODER_OPTIONS, OPEN_ARGUMENTS
from harjax.video.decode import VideoReader
from harjax.video.footage import VideoError
from harjax.video.timing import resample

_SILENCE = 10.0  # seconds without data, after which a connection counts as cut
_LONGEST_WAIT = 5.0  # between attempts
_CORE_SHARE = 0.6  # that decoding can count on, beside the model
_DECODING_LAG = 2.0  # seconds behind the clock, past which only key frames are decoded
# No `file`, so that a playlist cannot name this machine's own files. A short probe, as all of it is lag.
_OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,udp,tcp,tls,http,https,httpproxy,crypto",
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "1000000",
    "fpsprobesize": "0",
    **DECODER_OPTIONS,
}


class Stream:
    """`is_live` is false for a file behind an address, which has a length and an end."""

    def __init__(self, source: str, patience: float) -> None:
        self._source, self._patience, self._is_webcam = source.strip(), patience, is_webcam(source)
        self.name = f"camera {source}" if self._is_webcam else shown(source)
        try:
            self._container = self._open()
        except (av.FFmpegError, OSError, ValueError) as error:
            raise HarjaxError(
                f"Cannot open {self.name}: {_cause(error)}."
            ) from None  # FFmpeg's error holds the address
        self.is_live = self._is_webcam or not (self._container.duration or (self._container.size or 0) > 0)
        self.reopened = 0

    def frames(self, fps: float, stop: threading.Event) -> Iterator[tuple[int, VideoReader, av.VideoFrame | None]]:
        """Each tick that has a frame. Those of an outage are missing, and a damaged frame is None."""
        tick, began, lost_at, wait = 0, None, None, 0.0
        while True:
            try:
                if lost_at is not None:
                    self._container = self._open()
                with self._container as container:
                    reader = VideoReader(None, container, None, is_live=self.is_live)
                    busy = _Busy()
                    for own_tick, frame in resample(reader.timed(), reader.rate, fps):
                        began = began or time.monotonic()
                        if lost_at is not None:
                            note(f"{self.name} is back after {time.monotonic() - lost_at:.0f} s.")
                            tick, lost_at, wait = max(tick + 1, round((time.monotonic() - began) * fps)), None, 0
                            self.reopened += 1
                        reader.key_frames_only = self.is_live and busy.backlog(1 / fps) > _DECODING_LAG
                        yield tick if self.is_live else own_tick, reader, frame
                        tick += 1
                        if stop.is_set():
                            return
                if not self.is_live:
                    return
                cause = "it ended"
            except (av.FFmpegError, OSError, VideoError) as error:
                cause = _cause(error)
            if not self.is_live:
                advice = "" if tick else " An MP4 needs a server that takes byte ranges; otherwise download it first."
                raise HarjaxError(f"Cannot read {self.name}: {cause}.{advice}")
            if lost_at is None:
                lost_at = time.monotonic()
                note(f"Lost {self.name} ({cause}). Trying again for up to {self._patience:g} s.")
            wait = min(2 * wait or 0.25, _LONGEST_WAIT)
            if time.monotonic() + wait - lost_at > self._patience:
                raise HarjaxError(f"{self.name} did not come back within {self._patience:g} s: {cause}.")
            if stop.wait(wait):
                return

    def _open(self) -> InputContainer:
        if not self._is_webcam:
            return av.open(self._source, "r", options=dict(_OPTIONS), timeout=_SILENCE, **OPEN_ARGUMENTS)
        if sys.platform == "darwin":
            return av.open(self._source, "r", "avfoundation", options={"framerate": "30"})
        return av.open(f"/dev/video{self._source}" if self._source.isdecimal() else self._source, "r", "v4l2")


class _Busy:
    """How far decoding has fallen behind. It counts this thread's own time, so a slow network is no backlog."""

    def __init__(self) -> None:
        self._clock, self._backlog = time.thread_time(), 0.0

    def backlog(self, seconds_decoded: float) -> float:
        before, self._clock = self._clock, time.thread_time()
        self._backlog = max(0, self._backlog + (self._clock - before) / _CORE_SHARE - seconds_decoded)
        return self._backlog


def _cause(error: Exception) -> str:
    if isinstance(error, av.ExitError):
        return f"nothing came for {_SILENCE:g} s"
    return error.reason if isinstance(error, VideoError) else getattr(error, "strerror", None) or type(error).__name__
