"""How a frame of any shape becomes the square that a network takes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image

from harjax.video.resize import resize


@dataclass(frozen=True)
class Framing:
    """Resizes a frame to `size + margin` a side, and keeps the middle `size`.

    With `keep_aspect` that is its short side. The default squeezes the whole frame in, so no edge is lost.
    """

    size: int
    margin: int = 0
    keep_aspect: bool = False
    filter: Literal["area", "bilinear", "bicubic"] = "area"

    def at_size(self, size: int) -> "Framing":
        return replace(self, size=size, margin=round(self.margin * size / self.size))

    def uncropped(self) -> "Framing":
        return replace(self, margin=0, keep_aspect=False)

    def __call__(self, frame: np.ndarray, quick: bool = False) -> np.ndarray:
        height = width = self.size + self.margin
        if self.keep_aspect:
            height, width = (side * height // min(frame.shape[:2]) for side in frame.shape[:2])
        if self.filter == "area":
            frame = resize(frame, height, width, quick)
        else:  # pretrained models learnt from Pillow's filters, which are slower than OpenCV's and differ from them
            frame = np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling[self.filter.upper()]))
        top, left = (height - self.size) // 2, (width - self.size) // 2
        return frame[top : top + self.size, left : left + self.size]
