"""Confidence maps and part affinity fields to people (Cao, Simon, Wei and Sheikh, 2017)."""

import functools
import math

import cv2
import numpy as np
import scipy

from harjax.video.skeleton import JOINTS, LEAST_CONFIDENCE, LIMBS

# The last two, from shoulder to ear, only join parts of one person. Each field's y channel follows its x.
LINKS = (*LIMBS, (2, 16), (5, 17))
FIELD_X = np.array([12, 20, 14, 16, 22, 24, 0, 2, 4, 6, 8, 10, 28, 30, 34, 32, 36, 18, 26])

_UPSAMPLING, _SIGMA = 4, 1.5
_CELLS = np.arange(-4, 5)  # that the upsampling and the blur reach
_MOST_PEAKS = 48  # of a joint
_SAMPLES, _LEAST_AFFINITY, _LEAST_SAMPLES = 10, 0.05, 9
_LEAST_JOINTS, _LEAST_SCORE = 4, 0.4


def decode(maps: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """`[H, W, 19]` and `[H, W, 38]` give `[people, 18, 3]`, clearest first: x and y in cells, and the confidence."""
    peaks = _peaks(np.ascontiguousarray(maps[..., :JOINTS]))
    people: list[dict[int, int]] = []  # from a joint to the number of its peak
    affinities: list[float] = []
    for link, scores in enumerate(_affinities(peaks, fields)):
        for first, second in _match(scores):
            ends = dict(zip(LINKS[link], (first, second), strict=True))
            owners = [n for n, person in enumerate(people) if any(person.get(j) == peak for j, peak in ends.items())]
            parts = [ends, *(people[owner] for owner in owners)]
            joined = {joint: peak for part in parts for joint, peak in part.items()}
            is_consistent = all(joined[joint] == peak for part in parts for joint, peak in part.items())
            if is_consistent and (owners or link < len(LIMBS)):
                affinities.append(scores[first, second] + sum(affinities.pop(owner) for owner in owners[::-1]))
                people = [*(person for number, person in enumerate(people) if number not in owners), joined]

    skeletons = np.full((len(people), JOINTS, 3), np.nan, np.float32)
    for skeleton, person in zip(skeletons, people, strict=True):
        skeleton[list(person)] = [peaks[joint][peak] for joint, peak in person.items()]
    joints, totals = np.array([len(person) for person in people]), np.nansum(skeletons[..., 2], axis=1) + affinities
    is_person = (joints >= _LEAST_JOINTS) & (totals >= _LEAST_SCORE * joints)
    return skeletons[is_person][np.argsort(-totals[is_person], kind="stable")]


def _peaks(maps: np.ndarray) -> list[np.ndarray]:
    """For each joint, `[peaks, 3]`. A map is upsampled and blurred only around its cells that could hold one."""
    around = cv2.dilate(maps, np.ones((3, 3), np.uint8))
    y, x, joint = np.unravel_index(np.flatnonzero((maps >= around) & (maps > LEAST_CONFIDENCE)), maps.shape)
    rows, columns = (
        np.clip(each[:, None] + _CELLS, 0, side - 1) for each, side in zip((y, x), maps.shape, strict=False)
    )
    fine = _refinement() @ maps[rows[:, :, None], columns[:, None], joint[:, None, None]] @ _refinement().T
    side, each = fine.shape[1] - 2, np.arange(len(fine))
    down, across = np.add(np.divmod(fine[:, 1:-1, 1:-1].reshape(-1, side**2).argmax(1), side), 1)
    values = fine[each, down, across]
    before, after = (fine[each, [down, down + step], [across + step, across]] for step in (-1, 1))
    vertex = np.clip((after - before) / np.maximum(2 * (2 * values - before - after), 1e-9), -0.5, 0.5)  # of a parabola
    places = np.stack([x, y]) + (np.stack([across, down]) + vertex - (side + 1) / 2) / _UPSAMPLING

    peaks: list[list[tuple[float, float, float]]] = [[] for _ in range(JOINTS)]
    for value, number, at_x, at_y in sorted(
        zip(values.tolist(), joint.tolist(), *places.tolist(), strict=True), reverse=True
    ):
        found = peaks[number]
        # Two equal cells side by side are one peak.
        if (
            value > LEAST_CONFIDENCE
            and len(found) < _MOST_PEAKS
            and all(math.dist((at_x, at_y), p[:2]) > 1 for p in found)
        ):
            found.append((at_x, at_y, value))
    return [np.reshape(found, (-1, 3)) for found in peaks]


@functools.cache
def _refinement() -> np.ndarray:
    """Cubic upsampling and the blur along one axis, as a matrix from `_CELLS` to the two cells about their middle."""
    cells = len(_CELLS)
    fine = cv2.resize(np.eye(cells), (cells, _UPSAMPLING * cells), interpolation=cv2.INTER_CUBIC)
    middle = len(fine) // 2
    return scipy.ndimage.gaussian_filter1d(fine, _SIGMA, axis=0)[middle - _UPSAMPLING : middle + _UPSAMPLING]


def _affinities(peaks: list[np.ndarray], fields: np.ndarray) -> list[np.ndarray]:
    """For each link, a score for each pair of peaks, which is 0 or less unless the field runs between them."""
    shapes = [(len(peaks[first]), len(peaks[second])) for first, second in LINKS]
    counts = [rows * columns for rows, columns in shapes]
    starts = np.concatenate([peaks[a][:, :2].repeat(len(peaks[b]), 0) for a, b in LINKS])
    spans = np.concatenate([np.tile(peaks[b][:, :2], (len(peaks[a]), 1)) for a, b in LINKS]) - starts
    lengths = np.hypot(*spans.T).clip(1e-6)
    places = starts[:, None] + spans[:, None] * np.linspace(0, 1, _SAMPLES)[:, None]
    vectors = _sample(fields, places, FIELD_X.repeat(counts)[:, None, None] + [0, 1])
    along = (vectors * spans[:, None]).sum(-1) / lengths[:, None]
    scores = along.mean(1) + np.minimum(len(fields) / 2 / lengths - 1, 0)  # few limbs are longer than half the picture
    scores[(along > _LEAST_AFFINITY).sum(1) < _LEAST_SAMPLES] = 0
    return [part.reshape(shape) for part, shape in zip(np.split(scores, np.cumsum(counts)[:-1]), shapes, strict=True)]


def _sample(fields: np.ndarray, places: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Bilinearly."""
    limit = np.array(fields.shape[1::-1]) - 1
    low = np.clip(places, 0, limit - 1).astype(int)
    (x, y), (across, down) = (np.split(each, 2, axis=-1) for each in (low, np.clip(places - low, 0, 1)))
    upper, lower = (
        fields[row, x, channels] * (1 - across) + fields[row, x + 1, channels] * across for row in (y, y + 1)
    )
    return upper * (1 - down) + lower * down


def _match(scores: np.ndarray) -> list[tuple[int, int]]:
    """Greedily, each peak at most once."""
    pairs: dict[int, int] = {}
    for first, second in sorted(np.argwhere(scores > 0).tolist(), key=lambda pair: -scores[*pair]):
        if first not in pairs and second not in pairs.values():
            pairs[first] = second
    return list(pairs.items())
