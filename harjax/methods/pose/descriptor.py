"""The two kinds of `[features]` that are made from tracks. Whatever is undefined, for want of a joint, is 0."""

import numpy as np

from harjax.errors import require_positive
from harjax.methods.pose.tracking import ACTORS, Tracks, track
from harjax.pipeline.cache import Description
from harjax.pipeline.kinds import register_features
from harjax.pipeline.stages import Features, Spec
from harjax.video.clips import Clip
from harjax.video.skeleton import HIPS, JOINTS, LEFT, NECK, RIGHT

_OTHERS = [joint for joint in range(JOINTS) if joint != NECK]
_USUAL_TORSO = 0.45  # half frame heights, for people whose hips are never seen
_PAIR_VALUES = 4


class PoseFeatures(Features):
    """Follows the two actors through a clip's skeletons, and describes their tracks."""

    has_mirror = True

    def output_spec(self, given: Spec) -> Spec:
        if given.stream != "keypoints":
            raise ValueError("is made from skeletons, so set encoder.kind=pose")
        return given

    def describe(self, clip: Clip, given: Spec) -> Description:
        tracks = track(clip.read(range(len(clip))))
        return Description(self.of_tracks(tracks), self.of_tracks(tracks.mirrored()))

    def of_tracks(self, tracks: Tracks) -> np.ndarray:
        raise NotImplementedError


@register_features("pose_descriptor")
class PoseDescriptor(PoseFeatures):
    """One row for a whole clip: the paper's gradients, and if `extended` the postures and the distance too."""

    version = 1

    parts: int = 4  # of the clip, in time
    extended: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "parts")

    def output_spec(self, given: Spec) -> Spec:
        super().output_spec(given)
        if given.steps != 1:
            raise ValueError("is one row for a whole clip, so window.frames must be 1")
        return given.features(len(self.groups), column_groups=tuple(self.groups.tolist()))

    @property
    def groups(self) -> np.ndarray:
        """For each value, a number for its actor and joint. What concerns both actors comes last."""
        joints = np.arange(ACTORS * len(_OTHERS))
        of_part = [np.tile(joints.repeat(4), 2)]
        if self.extended:
            of_part += [np.tile(joints.repeat(2), 2), np.full(_PAIR_VALUES, len(joints))]
        return np.tile(np.concatenate(of_part), self.parts)

    def of_tracks(self, tracks: Tracks) -> np.ndarray:
        places, gradients = _as_seen_by_each_other(tracks) if self.extended else (tracks.places, tracks.gradients)
        # The paper's 68 values for an actor: 17 joints, at two consecutive frames.
        steps = np.pad(gradients[:-1, :, _OTHERS], ((0, 2), (0, 0), (0, 0), (0, 0)))
        paired = np.concatenate([steps[:-1], steps[1:]], axis=-1)[: max(1, len(places) - 2)]
        by_part = [[*_moments(part)] for part in np.array_split(paired, self.parts)]
        if self.extended:
            for values, part in zip(by_part, np.array_split(places, self.parts), strict=True):
                values += [*_moments(_about_neck(part)), _pair_values(part)]
        return np.concatenate([value.ravel() for values in by_part for value in values], dtype=np.float32)[None]


@register_features("tracks")
class TrackFeatures(PoseFeatures):
    """A row a frame: each actor's posture and gradients, the distance between the actors, and their number."""

    version = 1

    def output_spec(self, given: Spec) -> Spec:
        super().output_spec(given)
        return given.features(ACTORS * 2 * (len(_OTHERS) + JOINTS) + 2)

    def of_tracks(self, tracks: Tracks) -> np.ndarray:
        places, gradients = _as_seen_by_each_other(tracks)
        columns = [_about_neck(places), gradients, _distance(places), _present(places)]
        return np.nan_to_num(np.hstack([column.reshape(len(places), -1) for column in columns], dtype=np.float32))


def _as_seen_by_each_other(tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Places and gradients in torso lengths, with the leading and the trailing limb in place of the right and the left.

    Seen from the side, a network often mistakes left for right, and which foot kicks is no matter.
    """
    torsos = np.linalg.norm(tracks.places[:, :, HIPS] - tracks.places[:, :, [NECK]], axis=-1)
    torso = np.median(torsos[torsos > 0]) if (torsos > 0).any() else _USUAL_TORSO
    both = np.concatenate([tracks.places, tracks.gradients], axis=-1) / torso
    middles = np.ma.masked_invalid(tracks.places[..., 0]).mean(2)
    towards = np.where((middles[:, ::-1] - middles).filled([1, -1]) >= 0, 1, -1)[..., None, None]
    right, left = both[:, :, RIGHT], both[:, :, LEFT]
    right, left = np.where(np.isnan(right[..., :1]), left, right), np.where(np.isnan(left[..., :1]), right, left)
    right_leads = towards * (right - left)[..., :1] >= 0
    both[:, :, RIGHT], both[:, :, LEFT] = np.where(right_leads, right, left), np.where(right_leads, left, right)
    return both[..., :2], both[..., 2:]


def _about_neck(places: np.ndarray) -> np.ndarray:
    return places[:, :, _OTHERS] - places[:, :, [NECK]]


def _distance(places: np.ndarray) -> np.ndarray:
    return np.abs(places[:, 0, NECK, 0] - places[:, 1, NECK, 0])


def _present(places: np.ndarray) -> np.ndarray:
    return np.isfinite(places).any((2, 3)).sum(1)


def _pair_values(places: np.ndarray) -> np.ndarray:
    distances = _distance(places)
    known = distances[np.isfinite(distances)] if np.isfinite(distances).any() else np.zeros(1)
    return np.array([known.mean(), known.min(), known.max(), _present(places).sum() / max(1, len(places))])


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation over time, of what is known."""
    count = np.maximum(np.isfinite(values).sum(0), 1)
    mean = np.nansum(values, axis=0) / count
    return mean, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / count)
