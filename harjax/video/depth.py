"""Pictures of more than 8 bits, brought to 8 by one scale for their whole clip."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import cv2
import numpy as np

_WHITES = (255, 1023, 4095, 16_383, 65_535)  # sensors have 8 to 16 bits, whatever type holds them
_MOST_BLANK = 0.1  # of a picture, for zeros to mean no reading, as in a border
_LEAST_USED = 0.25  # of that range; a clip that uses less, as a thermal camera's does, is stretched


class Levels(NamedTuple):
    """The values that become 0 and 255."""

    black: float
    white: float

    @classmethod
    def of(cls, pictures: Iterable[np.ndarray]) -> Self:
        low, high, whites = np.inf, -np.inf, tuple[int, ...](_WHITES)
        for picture in pictures:
            whites = (1, *_WHITES) if picture.dtype.kind == "f" else _WHITES
            # One dead or hot pixel must not set the scale.
            values = cv2.medianBlur(picture.astype(np.float32), 3)
            values = values[np.isfinite(values)]
            if np.count_nonzero(values) > (1 - _MOST_BLANK) * values.size:
                values = values[values != 0]
            low, high = min(low, values.min(initial=np.inf)), max(high, values.max(initial=-np.inf))
        white = next((white for white in whites if high <= white), high)
        if low >= high:
            return cls(0, max(white, 1))
        return cls(0, white) if low >= 0 and high - low >= _LEAST_USED * white else cls(float(low), float(high))

    def to_rgb(self, picture: np.ndarray) -> np.ndarray:
        """Grey or RGB of any depth, as uint8 RGB. NaN is black."""
        scaled = np.nan_to_num((picture.astype(np.float32) - self.black) * (255 / (self.white - self.black)))
        shown = (scaled.clip(0, 255) + 0.5).astype(np.uint8)
        return shown if shown.ndim == 3 else np.dstack([shown] * 3)
