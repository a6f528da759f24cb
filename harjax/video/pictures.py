"""A decoded frame, as an upright RGB picture with square pixels."""

from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideDataType
from av.video.reformatter import VideoReformatter

from harjax.video import hdr
from harjax.video.depth import Levels
from harjax.video.footage import require_sane_size
from harjax.video.resize import capped_size, resize

_BT601, _FULL_RANGE = (2, 5, 6), 2  # H.273's codes, with 2 for unstated, and FFmpeg's


class Converter:
    """The first frame sets the size and the rotation for all."""

    def __init__(self, path: Path, first: av.VideoFrame, pixel_aspect: float, short_side: int | None) -> None:
        matrix = first.side_data.get(SideDataType.DISPLAYMATRIX)
        self._matrix = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3) if matrix else None
        width = max(1, round(first.width * pixel_aspect))
        require_sane_size(path, first.height, width)
        height, width = _upright(np.empty((first.height, width, 0)), self._matrix).shape[:2]
        self._size = capped_size(height, width, short_side)
        self._reformatter = VideoReformatter()

    def picture(self, frame: av.VideoFrame, levels: Levels | None = None) -> np.ndarray:
        """`levels` are for a frame of deep grey."""
        is_hdr = frame.color_trc in (hdr.PQ, hdr.HLG) and not levels
        if levels:
            rgb = levels.to_rgb(frame.to_ndarray())
        else:
            rgb = self._reformatter.reformat(frame, format="rgb48le" if is_hdr else "rgb24", threads=1).to_ndarray()
        turned = _upright(np.empty((*self._size, 0)), self._matrix).shape
        # Turning and tone mapping are cheaper after the picture has shrunk.
        rgb = np.ascontiguousarray(_upright(resize(rgb, turned[0], turned[1]), self._matrix))
        return hdr.to_sdr(rgb, frame.color_trc) if is_hdr else rgb

    def planes(self, frame: av.VideoFrame) -> list[np.ndarray] | None:
        is_plain = frame.format.name == "yuv420p" and frame.colorspace in _BT601 and frame.color_range != _FULL_RANGE
        is_as_shown = self._matrix is None and self._size == (frame.height, frame.width)
        if not is_plain or not is_as_shown or frame.color_trc in (hdr.PQ, hdr.HLG) or (frame.height | frame.width) & 1:
            return None
        planes: Any = frame.planes  # NumPy's types for Python 3.11 do not know them as buffers
        y, cb, cr = (np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in planes)
        return [_stretch(y, 16, 0, 255 / 219), _stretch(cb, 128, 128, 255 / 224), _stretch(cr, 128, 128, 255 / 224)]


def _stretch(plane: np.ndarray, old_zero: int, new_zero: int, gain: float) -> np.ndarray:
    """Video's limited range to JPEG's full one, rounded and clipped."""
    return cv2.addWeighted(plane, gain, plane, 0, new_zero - gain * old_zero)


def _upright(pixels: np.ndarray, matrix: np.ndarray | None) -> np.ndarray:
    """Applies the quarter turns and mirroring of a display matrix."""
    if matrix is None:
        return pixels
    (across, x_to_y, _), (y_to_x, down, _), _ = matrix
    if abs(x_to_y) > abs(across):
        pixels, down, across = pixels.swapaxes(0, 1), x_to_y, y_to_x
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
