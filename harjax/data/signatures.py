"""A video's signature: 64 bits for each moment, which say how the outlines in its picture move then.

The scene itself drops out, so clips from one fixed camera differ. Most of the bits are the signs of random projections
(Charikar, 2002), so two moments share more of them the better their changes correlate.
"""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from harjax.arrays import read_arrays, write_arrays
from harjax.errors import DamageError

RATE = 30  # moments a second
SIGN_BITS, LEVEL_BITS = 61, 3  # the level is the size of the change, in doublings; 0 is a still moment

_SHAPES = ((24, 32), (6, 8), (6, 8))  # of a thumbnail's Y, Cb and Cr planes
_SAMPLES = 3  # a side of each of its cells
_SMOOTHING = 0.08  # seconds; it hides where a trimmed copy's moments fall between those of its original
_LEAST_CHANGE = 0.5  # grey levels a second, as the root mean square over a thumbnail
_BATCH = 32  # frames
_AT_ONCE = 4096  # moments, so that a long video takes little memory


class Sketcher:
    """Turns each frame of a video into `SIGN_BITS` projections of its thumbnail. It works in batches, for speed."""

    def __init__(self) -> None:
        self._sampled = [np.empty((_BATCH, _SAMPLES * rows, _SAMPLES * columns), np.uint8) for rows, columns in _SHAPES]
        self._count, self._done = 0, [np.zeros((0, SIGN_BITS), np.float32)]

    def add(self, pixels: np.ndarray | Sequence[np.ndarray]) -> None:
        """A frame as RGB, or as its Y, Cb and Cr planes."""
        planes = _planes(pixels) if isinstance(pixels, np.ndarray) else pixels
        for plane, batch in zip(planes, self._sampled, strict=True):
            # Cameras print their clocks along the top or the bottom, and those tick alike in every clip.
            edge = round(len(plane) / 8)
            cv2.resize(plane[edge : len(plane) - edge], batch.shape[:0:-1], batch[self._count])
        self._count += 1
        if self._count == _BATCH:
            self._project()

    def sketches(self) -> np.ndarray:
        """`[frames, SIGN_BITS]`, of all so far."""
        if self._count:
            self._project()
        if len(self._done) > 1:
            self._done = [np.concatenate(self._done)]
        return self._done[0]

    def _project(self) -> None:
        cells = []
        for batch in self._sampled:
            rows = batch[: self._count].astype(np.float32).reshape(-1, batch.shape[2])
            shrunk = cv2.resize(rows, (batch.shape[2] // _SAMPLES, len(rows) // _SAMPLES), interpolation=cv2.INTER_AREA)
            cells.append(shrunk.reshape(self._count, 1, -1))
        self._done.append(np.vecdot(np.concatenate(cells, axis=-1), _projections()))  # a product would start threads
        self._count = 0


def _planes(picture: np.ndarray) -> list[np.ndarray]:
    luma, red, blue = cv2.split(cv2.cvtColor(cv2.resize(picture, (_SAMPLES * _SHAPES[0][1],) * 2), cv2.COLOR_RGB2YCrCb))
    return [luma, blue, red]


@dataclass(frozen=True, eq=False)
class Signature:
    digest: int  # equal for the very same stored pictures, even still ones; 0 if they are blank
    moments: np.ndarray  # uint64

    @classmethod
    def of(cls, sketches: np.ndarray, fps: float, checksum: int) -> Self:
        """From a video's `[frames, SIGN_BITS]` sketches, and the CRC-32 of its stored pictures."""
        smooth = cv2.GaussianBlur(sketches, (1, 0), 0, sigmaY=_SMOOTHING * fps, borderType=cv2.BORDER_REFLECT)
        ends = np.arange(int((len(sketches) - 1) * RATE / fps) + 1) * fps / RATE  # of the moments, in frames
        parts = [_moments(smooth, ends[first : first + _AT_ONCE + 1]) for first in range(0, len(ends), _AT_ONCE)]
        is_blank = max(sketches.max(), -sketches.min()) < 0.01
        return cls(0 if is_blank else checksum << 32 | len(sketches), np.concatenate(parts))

    def to_bytes(self) -> bytes:
        return self.digest.to_bytes(8, "little") + self.moments.astype("<u8").tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes | np.ndarray) -> Self:
        words = np.frombuffer(stored, "<u8")
        return cls(int(words[0]), words[1:])


NO_PICTURES = Signature(0, np.zeros(0, np.uint64))  # for keypoints alone
Signatures = dict[str, Signature]  # by `VideoInfo.content_key`


def write_signatures(path: Path, signatures: Signatures) -> None:
    keys = sorted(signatures)
    stored = [signatures[key].to_bytes() for key in keys]
    joined = np.frombuffer(b"".join(stored), np.uint8)
    write_arrays(path, {"keys": np.array(keys, "S"), "ends": np.cumsum([0, *map(len, stored)]), "bytes": joined})


def read_signatures(path: Path) -> Signatures | None:
    """None if the file is absent or damaged."""
    try:
        arrays = read_arrays(path)
    except (FileNotFoundError, DamageError):
        return None
    places = zip(arrays["keys"].tolist(), itertools.pairwise(arrays["ends"].tolist()), strict=True)
    return {key.decode(): Signature.from_bytes(arrays["bytes"][start:end]) for key, (start, end) in places}


def _moments(sketches: np.ndarray, ends: np.ndarray) -> np.ndarray:
    before = ends.astype(int)
    share = (ends - before).astype(np.float32)[:, None]
    pictures = (1 - share) * sketches[before] + share * sketches[np.minimum(before + 1, len(sketches) - 1)]
    change, picture = RATE * np.diff(pictures, axis=0), pictures[1:]
    # A change of exposure only scales the picture. Where it outweighs the rest, that is what compression made of it.
    exposure = picture * ((change * picture).sum(1) / (np.square(picture).sum(1) + 1))[:, None]
    change -= exposure
    size, exposure_size = (np.sqrt(np.square(each).mean(1)) for each in (change, exposure))
    level = np.digitize(size * (2 * size > exposure_size), _LEAST_CHANGE * 2.0 ** np.arange(2**LEVEL_BITS - 1))
    signs = np.packbits(np.pad(change > 0, ((0, 0), (LEVEL_BITS, 0))), axis=1, bitorder="little")
    return np.ascontiguousarray(signs).view("<u8")[:, 0] | level.astype(np.uint64)


def levels(moments: np.ndarray) -> np.ndarray:
    return (moments & np.uint64(2**LEVEL_BITS - 1)).astype(np.uint8)


def differing_signs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.bitwise_count((first ^ second) >> np.uint64(LEVEL_BITS))


@functools.cache
def _projections() -> np.ndarray:
    """They keep only outlines, as two people who walk one path differ in little else.

    Their signs come from a hash, since NumPy's random numbers may change between its versions.
    """
    planes = []
    for number, (rows, columns) in enumerate(_SHAPES):
        drawn = np.frombuffer(hashlib.shake_128(bytes([number])).digest(SIGN_BITS * rows * columns), np.uint8)
        signs = np.where(drawn < 128, 1.0, -1.0).reshape(rows, columns, SIGN_BITS)
        outlines = signs - cv2.GaussianBlur(signs, (0, 0), 1, borderType=cv2.BORDER_REFLECT)
        planes.append(outlines.reshape(-1, SIGN_BITS))
    return np.ascontiguousarray(np.vstack(planes).T / np.sqrt(sum(map(len, planes))), np.float32)
