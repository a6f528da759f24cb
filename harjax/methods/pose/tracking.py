"""Each frame's skeletons to the two people who move most, followed through the clip and smoothed."""

import functools
import importlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from harjax.errors import NoAnswerError, require_frames
from harjax.video.skeleton import JOINTS, LEFT, RIGHT

ACTORS = 2
NOBODY = "nobody is in the picture"

_FURTHEST_JUMP, _FURTHEST_RETURN = 0.3, 1.0  # half frame heights
_MEMORY = 10  # frames; also the longest gap that is filled
_LEAST_FRAMES = 5
_LEAST_JOINTS = 6  # in its best frame; scenery can pass for 4 or 5
_SMOOTHING, _ORDER = 7, 2
_QUIET, _MARGIN, _LEAST_KEPT = 0.1, 2, 8


@dataclass(frozen=True)
class Tracks:
    """`places` is `[T, ACTORS, 18, 2]`, with NaN for what is unseen. Actors stand left to right, a lone one first."""

    places: np.ndarray
    first_frame: int = 0  # of the clip, after trimming

    @property
    def gradients(self) -> np.ndarray:
        """`[T, ACTORS, 18, 2]`: each step to the next frame. It is 0 at the end, and across a gap."""
        return np.nan_to_num(np.diff(self.places, axis=0, append=self.places[-1:]))

    @property
    def motion(self) -> np.ndarray:
        """The joints' mean step, by frame."""
        return np.linalg.norm(self.gradients, axis=-1).mean((1, 2))

    def mirrored(self) -> "Tracks":
        places = self.places * (-1, 1)
        places[:, :, RIGHT + LEFT] = places[:, :, LEFT + RIGHT]
        return Tracks(_left_to_right(places), self.first_frame)


@dataclass
class _Track:
    frames: list[int]
    joints: list[np.ndarray]

    def centre(self, place: int) -> np.ndarray:
        return _centre(self.joints[place])


def track(skeletons: Iterable[np.ndarray]) -> Tracks:
    """Raises `NoAnswerError` if nobody stays for a few frames."""
    importlib.import_module("scipy.signal")  # with the other submodules, so that threads never load two at once
    people = [frame[np.isfinite(frame[..., 0]).any(1), :, :2] for frame in skeletons]
    require_frames(len(people), _LEAST_FRAMES)
    lasting = [
        each
        for each in _follow(people)
        if len(each.frames) >= _LEAST_FRAMES and np.isfinite(each.joints).all(2).sum(1).max() >= _LEAST_JOINTS
    ]
    if not lasting:
        raise NoAnswerError(NOBODY)
    persons = [[(each.frames[0], _smoothed(each)) for each in visits] for visits in _rejoined(lasting)]
    persons.sort(key=lambda visits: -sum(np.nansum(np.linalg.norm(np.diff(v, axis=0), axis=-1)) for _, v in visits))
    places = np.full((len(people), ACTORS, JOINTS, 2), np.nan)
    for actor, visits in enumerate(persons[:ACTORS]):
        for start, visit in visits:
            places[start : start + len(visit), actor] = visit
    return _trimmed(places)


def _follow(people: list[np.ndarray]) -> list[_Track]:
    """Matches people one to one."""
    tracks: list[_Track] = []
    recent: list[_Track] = []
    for frame, present in enumerate(people):
        recent = [each for each in recent if frame - each.frames[-1] <= _MEMORY + 1]
        jumps = _jumps(np.reshape([each.joints[-1] for each in recent], (-1, JOINTS, 2)), present)
        pairs = zip(*scipy.optimize.linear_sum_assignment(np.minimum(jumps, _FURTHEST_JUMP)), strict=True)
        owners = {new: recent[old] for old, new in pairs if jumps[old, new] < _FURTHEST_JUMP}
        for new, joints in enumerate(present):
            if new not in owners:
                tracks.append(owners.setdefault(new, _Track([], [])))
                recent.append(owners[new])
            owners[new].frames.append(frame)
            owners[new].joints.append(joints)
    return tracks


def _jumps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Between centroids, or those of the joints that both have if that is less: a centroid leaps when legs are lost."""
    steps = after - before[:, None]
    is_shared = np.isfinite(steps)
    shared = np.linalg.norm(np.nansum(steps, axis=2) / np.maximum(is_shared.sum(2), 1), axis=-1)
    whole = np.linalg.norm(_centre(after) - _centre(before)[:, None], axis=-1)
    return np.where(is_shared.any((2, 3)), np.minimum(shared, whole), whole)


def _rejoined(tracks: list[_Track]) -> list[list[_Track]]:
    """Someone who appears near where another was last seen is taken for that person, come back."""
    persons: list[list[_Track]] = []
    for each in tracks:
        gone = [visits for visits in persons if visits[-1].frames[-1] + 1 < each.frames[0]]
        distances = [np.linalg.norm(visits[-1].centre(-1) - each.centre(0)) for visits in gone]
        if gone and min(distances) < _FURTHEST_RETURN:
            gone[np.argmin(distances)].append(each)
        else:
            persons.append([each])
    return persons


def _smoothed(track: _Track) -> np.ndarray:
    """From its first frame to its last: each joint's short gaps take the nearest value, and long ones stay."""
    places = np.full((track.frames[-1] - track.frames[0] + 1, JOINTS, 2), np.nan)
    places[np.subtract(track.frames, track.frames[0])] = track.joints
    for joint in places.swapaxes(0, 1):
        if (is_missing := np.isnan(joint[:, 0])).all():
            continue
        _, (nearest,) = scipy.ndimage.distance_transform_edt(is_missing, return_indices=True)
        for gap in _runs(is_missing):
            if gap.stop - gap.start <= _MEMORY:
                joint[gap] = joint[nearest[gap]]
        for run in _runs(np.isfinite(joint[:, 0])):
            joint[run] = savitzky_golay(joint[run])
    return places


def savitzky_golay(series: np.ndarray) -> np.ndarray:
    """SciPy's filter along the first axis, without fitting its polynomials anew for every joint."""
    if (length := min(_SMOOTHING, len(series) - 1 | 1)) <= _ORDER + 1:
        return series
    weights, half = _weights(length), length // 2
    middle = sliding_window_view(series, length, axis=0) @ weights[half]
    return np.concatenate([weights[:half] @ series[:length], middle, weights[half + 1 :] @ series[-length:]])


@functools.cache
def _weights(length: int) -> np.ndarray:
    return scipy.signal.savgol_filter(np.eye(length), length, _ORDER, axis=0)


def _trimmed(places: np.ndarray) -> Tracks:
    """Drops the quiet ends."""
    motion = Tracks(places).motion
    lively = np.flatnonzero(motion >= _QUIET * motion.max())
    start, end = max(0, lively[0] - _MARGIN), min(len(places), lively[-1] + 2 + _MARGIN)
    if end - start < _LEAST_KEPT:
        start = max(0, min((start + end - _LEAST_KEPT) // 2, len(places) - _LEAST_KEPT))
        end = start + _LEAST_KEPT
    return Tracks(_left_to_right(places[start:end]), int(start))


def _left_to_right(places: np.ndarray) -> np.ndarray:
    middles = np.ma.masked_invalid(places[..., 0]).mean((0, 2)).filled(np.inf)
    return places[:, np.argsort(middles, kind="stable")]


def _centre(joints: np.ndarray) -> np.ndarray:
    return np.nansum(joints, axis=-2) / np.isfinite(joints).sum(-2)


def _runs(flags: np.ndarray) -> Iterator[slice]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return (slice(start, end) for start, end in edges.reshape(-1, 2).tolist())
