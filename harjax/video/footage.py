"""What all footage has in common, be it a video file, a folder of images or an array of masks."""

import hashlib
import os
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from harjax.errors import HarjaxError
from harjax.video.addresses import is_address

MAX_SIDE, MAX_PIXELS = 16_384, 8192 * 8192


class VideoError(HarjaxError):
    def __init__(self, path: Path, reason: str) -> None:
        if is_address(str(path)):  # which may hold a password
            path, reason = Path("that address"), "only `harjax watch` takes a stream"
        super().__init__(f"Cannot read {path}: {reason}.")
        self.reason = reason


class FrameError(VideoError):
    """One frame image cannot be read, and the others may be whole."""


class Reader(Protocol):
    """Open footage. It gives raw frames, and only those that reach `picture` pay for conversion."""

    @property
    def rate(self) -> float | None:
        """The usual frames a second. Footage with no clock of its own runs at whatever rate is asked for."""

    def frames(self) -> Iterator[Any]:
        """Every frame. One that cannot be decoded is None."""

    def timed(self) -> Iterator[tuple[float, Any]]:
        """`frames`, each with the time in seconds at which a player shows it."""

    def picture(self, frame: Any) -> np.ndarray:
        """uint8 RGB `[H, W, 3]`, upright and capped. The first frame sets the size for all."""

    def planes(self, frame: Any) -> list[np.ndarray] | None:
        """`picture` as JPEG's own Y, Cb and Cr planes, if they can be had without going through RGB."""


class Footage(Hashable, Protocol):
    @property
    def path(self) -> Path: ...

    def open(self, short_side: int | None = None) -> AbstractContextManager[Reader]:
        """Whatever is wrong with the footage, now or while it is read, is a `VideoError`."""

    def sha256(self) -> str:
        """A hash of the content, whatever its name."""


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise VideoError(path, "it is not a file" if path.exists() else "there is no such file")
    if not os.access(path, os.R_OK):
        raise VideoError(path, "permission is denied")
    if path.stat().st_size == 0:
        raise VideoError(path, "the file is empty")


def require_sane_size(path: Path, height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        limit = f"{MAX_SIDE:,} a side and {MAX_PIXELS // 10**6} megapixels"
        raise VideoError(path, f"its frames are {width}x{height}, past the limit of {limit}")


def file_sha256(path: Path) -> str:
    require_readable(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
