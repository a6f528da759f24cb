"""Footage kept as one image a frame."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from harjax.video.footage import VideoError, file_sha256, require_readable, require_sane_size
from harjax.video.resize import capped_size, resize
from harjax.video.timing import steady

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_OPTICAL_FLOW = re.compile(r"flow_[xy]_")  # MMAction2 extracts these beside the frames


@dataclass(frozen=True)
class FrameImages:
    path: Path  # their folder
    images: tuple[Path, ...]
    rate: float | None = None

    @classmethod
    def of(cls, images: Iterable[Path], rate: float | None = None) -> Self:
        ordered = sorted(images, key=lambda path: natural_order(path.name))
        return cls(ordered[0].parent, tuple(ordered), rate)

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        if images := [path for path in folder.iterdir() if is_frame_image(path)]:
            return cls.of(images)
        raise VideoError(folder, "it is a folder with no frame images")

    def open(self, short_side: int | None = None) -> AbstractContextManager["_ImageReader"]:
        return nullcontext(_ImageReader(self, short_side))

    def sha256(self) -> str:
        return hashlib.sha256("".join(map(file_sha256, self.images)).encode()).hexdigest()


def natural_order(name: str) -> str:
    """A key that sorts names as people number them: 9 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def is_frame_image(path: Path) -> bool:
    return (
        path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not _OPTICAL_FLOW.match(path.name)
    )


class _ImageReader:
    def __init__(self, footage: FrameImages, short_side: int | None) -> None:
        self._footage, self.rate = footage, footage.rate
        height, width, _ = self._load(footage.images[0]).shape
        self._size = capped_size(height, width, short_side)

    def frames(self) -> Iterator[Path]:
        return iter(self._footage.images)

    def timed(self) -> Iterator[tuple[float, Path]]:
        return steady(self._footage.images, self.rate)

    def picture(self, frame: Path) -> np.ndarray:
        return resize(self._load(frame), *self._size)

    def planes(self, frame: Path) -> None:
        return None

    def _load(self, path: Path) -> np.ndarray:
        try:
            require_readable(path)
            with Image.open(path, formats=_FORMATS) as image:
                require_sane_size(path, image.height, image.width)
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                return np.asarray(upright.convert("RGB"))
        except (VideoError, OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            reason = error.reason if isinstance(error, VideoError) else "it is damaged, too large or no image"
            raise VideoError(self._footage.path, f"frame {path.name}: {reason}") from error
