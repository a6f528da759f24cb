"""Footage kept as images: one a frame, or one that is animated."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, ImageSequence, UnidentifiedImageError

from harjax.video.depth import Levels
from harjax.video.footage import FrameError, VideoError, file_sha256, require_readable, require_sane_size
from harjax.video.frame_names import frames_among, is_image, second_series
from harjax.video.resize import capped_size, resize
from harjax.video.timing import measure_rate, steady

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_ANIMATED_SUFFIXES = {".png", ".apng", ".tif", ".tiff", ".webp"}
_FAULTS = (OSError, SyntaxError, ValueError, TypeError, EOFError, Image.DecompressionBombError, cv2.error)
_RATE_FRAMES = 64
_LEAST_DELAY, _DEFAULT_DELAY = 0.01, 0.1  # seconds; browsers show a frame of the first or less for the second


@dataclass(frozen=True)
class FrameImages:
    path: Path  # their folder
    images: tuple[Path, ...]
    rate: float | None = None

    @classmethod
    def of(cls, images: Sequence[Path], rate: float | None = None) -> Self:
        return cls(images[0].parent, tuple(frames_among(images)), rate)

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        return cls(folder, tuple(frames_among([*filter(is_image, folder.iterdir())])))

    def open(self, short_side: int | None = None) -> AbstractContextManager["_FolderReader"]:
        if not self.images:
            reason = "holds only optical flow" if any(map(is_image, self.path.iterdir())) else "has no frame images"
            raise VideoError(self.path, f"it is a folder that {reason}")
        if pair := second_series(self.images):
            raise VideoError(
                self.path, f"it holds two series, as {pair[0].name} and {pair[1].name}. Give each a folder"
            )
        return nullcontext(_FolderReader(self, short_side))

    def sha256(self) -> str:
        written = [path for path in self.images if not path.is_file() or path.stat().st_size]  # an empty one is damage
        return hashlib.sha256("".join(map(file_sha256, written)).encode()).hexdigest()


@dataclass(frozen=True)
class AnimatedImage:
    """A WebP, a PNG, or a TIFF of many pages, which has no clock."""

    path: Path

    def open(self, short_side: int | None = None) -> AbstractContextManager["_AnimationReader"]:
        with _opened(self.path) as image:
            if not _has_more_frames(image):
                raise VideoError(self.path, "it is a still image. Give the folder that holds the frames")
        return nullcontext(_AnimationReader(self.path, short_side))

    def sha256(self) -> str:
        return file_sha256(self.path)


def is_animated(path: Path) -> bool:
    if path.suffix.lower() not in _ANIMATED_SUFFIXES:
        return False
    try:
        with _opened(path) as image:
            return _has_more_frames(image)
    except VideoError:
        return False


class _ImageReader:
    def __init__(self, every_frame: Callable[[], Iterator[np.ndarray]], short_side: int | None) -> None:
        self._every_frame = every_frame
        height, width, *_ = next(every_frame()).shape
        self._size = capped_size(height, width, short_side)

    def planes(self, frame: object) -> None:
        return None

    def _shown(self, pixels: np.ndarray) -> np.ndarray:
        return resize(pixels if pixels.dtype == np.uint8 else self._levels.to_rgb(pixels), *self._size)

    @functools.cached_property
    def _levels(self) -> Levels:
        return Levels.of(pixels for pixels in self._every_frame() if pixels.dtype != np.uint8)


class _FolderReader(_ImageReader):
    def __init__(self, footage: FrameImages, short_side: int | None) -> None:
        self._footage, self.rate = footage, footage.rate
        super().__init__(self._whole_images, short_side)

    def frames(self) -> Iterator[Path]:
        return iter(self._footage.images)

    def timed(self) -> Iterator[tuple[float, Path]]:
        return steady(self._footage.images, self.rate)

    def picture(self, frame: Path) -> np.ndarray:
        return self._shown(self._load(frame))

    def _whole_images(self) -> Iterator[np.ndarray]:
        errors = []
        for path in self._footage.images:
            try:
                yield self._load(path)
            except FrameError as error:
                errors.append(error)
        if len(errors) == len(self._footage.images):
            raise errors[0]

    def _load(self, path: Path) -> np.ndarray:
        try:
            return _still_pixels(path)
        except VideoError as error:
            raise FrameError(self._footage.path, f"frame {path.name}: {error.reason}") from error


class _AnimationReader(_ImageReader):
    def __init__(self, path: Path, short_side: int | None) -> None:
        self._path = path
        delays = [delay for delay, _ in itertools.islice(self._pages(), _RATE_FRAMES) if delay]
        self.rate = measure_rate(delays, precision=0.001) if delays else None
        super().__init__(self.frames, short_side)

    def frames(self) -> Iterator[np.ndarray]:
        return (pixels for _, pixels in self._pages())

    def timed(self) -> Iterator[tuple[float, np.ndarray]]:
        time = 0.0
        for delay, pixels in self._pages():
            yield time, pixels
            time += delay or 0

    def picture(self, frame: np.ndarray) -> np.ndarray:
        return self._shown(frame)

    def _pages(self) -> Iterator[tuple[float | None, np.ndarray]]:
        """Each frame, with the seconds for which it is shown."""
        with _opened(self._path) as image:
            has_cover = bool(image.info.get("default_image"))  # which only viewers without animation show
            for page in itertools.islice(ImageSequence.Iterator(image), has_cover, None):
                require_sane_size(self._path, page.height, page.width)
                is_deep = image.format == "TIFF" and _is_deep_colour(image)
                pixels = _deep_pixels(self._path, page.tell()) if is_deep else _pixels(page)
                delay = page.info.get("duration", 0) / 1000
                yield None if image.format == "TIFF" else delay if delay > _LEAST_DELAY else _DEFAULT_DELAY, pixels


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    require_readable(path)
    try:
        with Image.open(path, formats=_FORMATS) as image:
            require_sane_size(path, image.height, image.width)
            yield image
    except _FAULTS as error:
        raise VideoError(path, "it is damaged, too large or no image") from error


def _has_more_frames(image: Image.Image) -> bool:
    """A TIFF's second page may be a thumbnail, and a JPEG's second picture is never a frame."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    is_alike = image.size == size
    image.seek(0)
    return is_alike


def _pixels(image: Image.Image) -> np.ndarray:
    """Upright uint8 RGB, or grey of any greater depth."""
    upright = ImageOps.exif_transpose(image) if image.getexif() else image  # which copies even an upright one
    return np.asarray(upright if upright.mode == "RGB" or upright.mode[0] in "IF" else upright.convert("RGB"))


def _still_pixels(path: Path) -> np.ndarray:
    """Pillow cuts deep colour to its top 8 bits, and cannot open TIFFs of doubles or of float colour. OpenCV can."""
    try:
        with _opened(path) as image:
            if _has_more_frames(image):
                raise VideoError(path, "it is animated, so it is a video of its own")
            if not _is_deep_colour(image):
                return _pixels(image)
    except VideoError as error:
        if not isinstance(error.__cause__, UnidentifiedImageError) or path.suffix.lower() not in (".tif", ".tiff"):
            raise
    return _deep_pixels(path)


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    tiles: list[Any] = image.tile
    is_deep = any(";16" in str(tile.args) or (tile.codec_name == "ppm" and tile.args[-1] > 255) for tile in tiles)
    return is_deep and image.mode[0] not in "IF"


def _deep_pixels(path: Path, page: int = 0) -> np.ndarray:
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    is_read, pages = cv2.imdecodemulti(np.memmap(path, mode="r"), flags, range=(page, page + 1))
    if not is_read:
        raise VideoError(path, "it is damaged, too large or no image")
    require_sane_size(path, *(pixels := pages[0]).shape[:2])
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(pixels)[..., ::-1], (*pixels.shape[:2], 3)))
