"""The scene without the person in it."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LEAST_CONTRAST = 15  # grey levels
SQUARE = np.ones((3, 3), np.uint8)
_ROW_TAPS = 33
_REACH = 1.5  # how far a body may lie from its movement, in heights of that
_STEEPEST = 8  # grey levels a pixel


def difference(frame: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The largest difference in any channel, once a change of exposure is taken out."""
    shifts = np.sort((frame[::8, ::8].astype(np.int16) - background[::8, ::8]).reshape(-1, 3), axis=0)
    exposed = np.clip(np.arange(256)[:, None, None] + shifts[len(shifts) // 2], 0, 255).astype(np.uint8)
    red, green, blue = cv2.split(cv2.absdiff(frame, cv2.LUT(background, exposed)))
    return cv2.max(cv2.max(red, green), blue)


def threshold_of(differences: np.ndarray) -> float:
    """Half of Otsu's."""
    otsu, _ = cv2.threshold(differences.reshape(-1, differences.shape[-1]), 0, 1, cv2.THRESH_OTSU)
    return max(LEAST_CONTRAST, otsu / 2)


def temporal_median(frames: np.ndarray) -> np.ndarray:
    """Of up to 255 uint8 frames. Found a bit at a time, which is many times faster than sorting each pixel."""
    median = np.zeros(frames.shape[1:], np.uint8)
    for bit in 128, 64, 32, 16, 8, 4, 2, 1:
        below = (frames < median + bit).view(np.uint8).sum(0, dtype=np.uint8)
        median += (below <= len(frames) // 2) * np.uint8(bit)
    return median


def without_stander(median: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Paints out a person who stays in place, and so is part of the median. `moving` is `[T, H, W]`.

    They are whatever stands out from its own rows of the picture and touches the movement.
    """
    active = [each for each in moving if each.any()]
    boxes = np.array([cv2.boundingRect(each.view(np.uint8)) for each in active])
    columns = np.arange(median.shape[1])
    is_held = ((boxes[:, :1] <= columns) & (columns < boxes[:, :1] + boxes[:, 2:3])).mean(0) >= 0.5
    if not is_held.any():
        return median
    energy = moving.max(0).view(np.uint8)
    reach = _REACH * cv2.boundingRect(energy)[3]
    is_near = np.abs(columns[:, None] - columns[is_held]).min(1) <= reach
    candidates = _narrow_runs(_standing_out(median), is_near)
    _, parts = cv2.connectedComponents(
        cv2.dilate(cv2.morphologyEx(candidates, cv2.MORPH_OPEN, SQUARE), np.ones((7, 5)))
    )
    body = np.isin(parts, parts[(cv2.dilate(energy, SQUARE) > 0) & (parts > 0)])
    _, _, width, height = cv2.boundingRect(body.view(np.uint8))
    if width > height:  # clutter, from which no upright figure can be told
        return median
    background, places = median.copy(), np.arange(median.shape[1])
    for row in np.flatnonzero(body.any(1) & ~body.all(1)):
        clear = ~body[row]
        for channel in range(3):
            background[row, :, channel] = np.interp(places, places[clear], median[row, clear, channel])
    return background


def _narrow_runs(mask: np.ndarray, is_near: np.ndarray) -> np.ndarray:
    """Drops each row's runs that go on beyond the near columns."""
    runs = np.pad(~mask, ((0, 0), (1, 0)), constant_values=True).cumsum().reshape(len(mask), -1)[:, 1:]
    return (mask & ~np.isin(runs, runs[mask & ~is_near])).view(np.uint8)


def _standing_out(picture: np.ndarray) -> np.ndarray:
    contrast = difference(picture, _row_median(picture))
    is_scene = contrast <= threshold_of(contrast)
    # The scene goes on along each row's gentle slopes, as of a pool of light, up to an outline.
    is_outline = np.abs(np.gradient(picture.astype(np.float32), axis=1)).max(-1) > _STEEPEST
    is_outline[:, 0] = True
    slopes = is_outline.cumsum().reshape(is_outline.shape)
    scene_pixels = np.bincount(slopes.ravel(), (is_scene & ~is_outline).ravel())
    return ~is_scene & (is_outline | (scene_pixels[slopes] < 3))


def _row_median(picture: np.ndarray) -> np.ndarray:
    """Over a stretch about as long as the picture is high. It keeps edges, and drops what is under half as wide."""
    step = max(1, round(min(picture.shape[:2]) / _ROW_TAPS))
    reach = step * (_ROW_TAPS // 2)
    padded = np.pad(picture, ((0, 0), (reach, reach), (0, 0)), "symmetric")
    taps = sliding_window_view(padded, 2 * reach + 1, axis=1)[..., ::step]
    return temporal_median(np.ascontiguousarray(np.moveaxis(taps, -1, 0)))
