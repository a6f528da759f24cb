"""Other tools' orders of joints, as our skeletons."""

import numpy as np

from harjax.video.skeleton import JOINTS, LEAST_CONFIDENCE, MOST_PEOPLE, NECK

_COCO_17, _BODY_25, _MEDIAPIPE = 17, 25, 33
# Where each of our joints lies in a layout, by its number of joints. The first and the last have no neck.
_LAYOUTS = {
    _COCO_17: [0, 0, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3],
    JOINTS: list(range(JOINTS)),
    _BODY_25: [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18],
    _MEDIAPIPE: [0, 0, 12, 14, 16, 11, 13, 15, 24, 26, 28, 23, 25, 27, 5, 2, 8, 7],
}
_HEADROOM = 1.25  # the frame's height, in heights of all that the people reach
_HIGHEST_SCORE = 1.3  # some estimators' scores pass 1
_HIGHEST_RAW_SCORE, _LEAST_PIXELS = 10, 20  # and RTMPose's are not scaled at all, beside places in pixels


class SkeletonsIn3DError(ValueError):
    def __init__(self, sign: str) -> None:
        super().__init__(
            f"these look like 3D skeletons, as {sign}. Give the joints' places in the picture, as x, y and a score"
        )


def as_skeletons(array: np.ndarray, time_is_first: bool = False, aspect: float = 1.0) -> np.ndarray:
    """`[T, J, C]` or `[T, people, J, C]`, in any unit, gives `[T, people, 18, 3]`.

    MMAction2 puts people first, so the longer axis is taken for time. No such file states its frame's size, so the
    frame is taken from how far the joints reach. `aspect` is the picture's width over its height, which undoes
    MediaPipe's scaling of each to 1.
    """
    count = array.shape[-2] if array.ndim in (3, 4) else 0
    if count not in _LAYOUTS or not 2 <= array.shape[-1] <= (5 if count == _MEDIAPIPE else 3) or not array.size:
        form = "[frames, (people,) 17, 18, 25 or 33 joints, x y (score)]"
        raise ValueError(f"keypoints are {form}, not {list(array.shape)}")
    if array.dtype.kind not in "fiu":
        raise ValueError(f"keypoints are numbers, not {array.dtype}")
    if array.ndim == 3:
        array = array[:, None]
    elif array.shape[1] > len(array) and not time_is_first:
        array = array.swapaxes(0, 1)
    if count == _MEDIAPIPE:
        array = _from_mediapipe(array, aspect)
    joints = np.ones((*array.shape[:2], JOINTS, 3), np.float32)
    joints[..., : array.shape[-1]] = array[:, :, _LAYOUTS[count]]
    is_placed = np.isfinite(joints).all(-1) & joints[..., :2].any(-1) & (joints[..., :2] != -1).any(-1)
    _require_scores(joints[is_placed])
    is_seen = is_placed & (joints[..., 2] > LEAST_CONFIDENCE)
    joints[~is_seen] = np.nan
    if count == _BODY_25:
        _require_openposes_order(joints)
    if count in (_COCO_17, _MEDIAPIPE):
        joints[:, :, NECK] = (joints[:, :, 2] + joints[:, :, 5]) / 2
    if is_seen.any():
        low, high = np.quantile(joints[is_seen][:, :2], [0.005, 0.995], axis=0)
        joints[..., :2] = (joints[..., :2] - (low + high) / 2) / (_HEADROOM * (high[1] - low[1]) / 2 or 1)
    clearest = np.argsort(-np.nansum(joints[..., 2], axis=-1), axis=1, kind="stable")[:, :MOST_PEOPLE]
    return np.take_along_axis(joints, clearest[..., None, None], axis=1)


def has_scaled_axes(array: np.ndarray) -> bool:
    return array.shape[-2:-1] == (_MEDIAPIPE,)


def _from_mediapipe(array: np.ndarray, aspect: float) -> np.ndarray:
    """Its values are x, y, a depth about the hips, visibility and presence. Users also save x, y and visibility."""
    people = array[np.isfinite(array).all((-1, -2)) & array.any((-1, -2))]
    if len(people) and np.abs(people[:, 23:25, :2].mean(1)).max() < 0.05 * np.abs(people[..., :2]).max():
        raise SkeletonsIn3DError("MediaPipe's world landmarks are measured from the hips")
    has_depth = array.shape[-1] > 3 or (people[..., 2:] < 0).any()
    flat = (np.delete(array[..., :4], 2, -1) if has_depth else array).astype(np.float32)
    if len(people) and np.median(np.abs(people[..., :2])) < 1.5:  # or they are in pixels already
        flat[..., 0] = np.where(flat[..., 0] == -1, -1, flat[..., 0] * aspect)
    return flat


def _require_scores(joints: np.ndarray) -> None:
    """The third value may be z. Scores run from 0 to about 1, or are COCO's flags 0, 1 and 2."""
    scores = joints[:, 2]
    if np.isin(scores, (0, 1, 2)).all():
        return
    is_centred = np.mean(joints[:, :2] < 0) > 0.1  # as places in a room are, and places in a picture seldom
    highest = _HIGHEST_RAW_SCORE if np.median(joints[:, :2]) > _LEAST_PIXELS else _HIGHEST_SCORE
    if np.mean((scores < 0) | (scores > (1 if is_centred else highest))) > 0.1:
        raise SkeletonsIn3DError(f"their third value runs from {scores.min():.3g} to {scores.max():.3g}, not 0 to 1")


def _require_openposes_order(joints: np.ndarray) -> None:
    """Kinect has 25 joints too. Its pelvis and left foot lie where BODY_25 has the nose and an eye."""
    nose_to_eye, neck_to_hip = (
        np.linalg.norm(joints[:, :, a, :2] - joints[:, :, b, :2], axis=-1) for a, b in ((0, 14), (1, 8))
    )
    if np.sum(nose_to_eye > 1.5 * neck_to_hip) > 0.7 * np.isfinite(nose_to_eye + neck_to_hip).sum():
        raise SkeletonsIn3DError("their 25 joints are in Kinect's order, and not in OpenPose's")
