"""Whether the camera stood still enough for background subtraction."""

import itertools

import cv2
import numpy as np

# Either is too much, and so are parts of both that add up to a whole.
_WIDEST_CHANGE = 0.9  # of the picture's columns; people before a fixed camera change fewer
_FURTHEST_DRIFT = 0.15  # of the picture's height; a camera in a steady hand drifts less
_LEAST_PEAK = 0.1  # of a phase correlation; a blank wall gives less
_BLACK = 24
_HEIGHT, _THIRD = 128, 64  # the size that drift is measured at


def camera_moves(frames: np.ndarray, changed: np.ndarray) -> bool:
    """`frames` are a few a second, and `changed` is where each differs from their median."""
    lit = frames.max((0, 1)).max(-1) > _BLACK  # less any bars at the sides
    change = np.quantile(changed.max(1)[:, lit].mean(1), 0.75) if lit.any() else 0
    return bool(change / _WIDEST_CHANGE + _drift(frames) / _FURTHEST_DRIFT >= 1)


def _drift(frames: np.ndarray) -> float:
    """How far the left and right thirds of the picture slide together, which one person cannot bring about."""
    window = cv2.createHanningWindow((_THIRD, _HEIGHT), cv2.CV_32F)
    greys = (cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (3 * _THIRD, _HEIGHT)) for frame in frames)
    sides = [
        [(side - side.mean(dtype=np.float32)) * window for side in (grey[:, :_THIRD], grey[:, -_THIRD:])]
        for grey in greys
    ]
    steps = [np.zeros(2)]
    for before, after in itertools.pairwise(sides):
        shifts, peaks = zip(*map(cv2.phaseCorrelate, before, after), strict=True)
        left, right = np.array(shifts)
        if min(peaks) > _LEAST_PEAK and np.hypot(*(left - right)) < 1 + np.hypot(*left) / 4:
            steps.append((left + right) / 2)
    return float(np.ptp(np.cumsum(steps, 0), axis=0).max()) / _HEIGHT
