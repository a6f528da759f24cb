"""Whatever footage a path names."""

import os
from pathlib import Path

import numpy as np

from harjax.video.damage import intact
from harjax.video.decode import VideoFile
from harjax.video.footage import Footage
from harjax.video.frame_names import is_image
from harjax.video.images import AnimatedImage, FrameImages


def footage_at(path: Path) -> Footage:
    """A video file, an animated image, or a folder of frame images."""
    return FrameImages.in_folder(path) if path.is_dir() else AnimatedImage(path) if is_image(path) else VideoFile(path)


def read_video(path: str | os.PathLike[str]) -> np.ndarray:
    """Every frame of a video or of a folder of images, upright, as uint8 RGB `[T, H, W, 3]`."""
    pixels = bytearray()  # which grows in place, where stacking a list would hold every frame twice
    with footage_at(Path(path)).open() as reader:
        for frame in intact(Path(path), reader.frames()):
            picture = np.ascontiguousarray(reader.picture(frame))
            pixels += picture.data
    return np.frombuffer(pixels, np.uint8).reshape(-1, *picture.shape)
